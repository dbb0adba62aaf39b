"""Journeys and lists of addresses, as people write and save them."""

import re

import pytest

from sendtrail.domain.journeys.files import read_toml
from sendtrail.domain.journeys.journey import Journey
from sendtrail.domain.journeys.templates import check_template, render, template_variables
from sendtrail.domain.suppressions.address_file import read_addresses
from sendtrail.errors import RefusedError, SendtrailError

JOURNEY = """
id = "password-reset"
trigger_key = "password_reset"
name = "Password reset"
status = "draft"
from = "Acme <hello@acme.example>"
expires_after = "1h"

[[steps]]
delay = "0s"
subject = "Reset your password, {{ name }}"
html = '<a href="{{ action_url }}">Reset it</a>'
"""


def saved(tmp_path, content):
    path = tmp_path / "file"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def test_a_trigger_key_locks_once_it_has_been_live_or_had_a_message(shared, tmp_path):
    def apply(*changes):
        text = JOURNEY
        for old, new in changes:
            text = text.replace(old, new)
        return shared.deployment.run("journeys", "apply", saved(tmp_path, text))

    assert b"action_url, name" in apply(("password_reset", "pasword_reset")).stdout
    assert apply().returncode == 0
    shared.send(shared.new_key("test"), trigger_key="password_reset")
    assert b"since it has had a message" in apply(("password_reset", "other")).stderr
    assert apply(("Password reset", "Another name")).returncode == 0
    assert b"has the trigger key" in apply(("password-reset", "second")).stderr
    names = [journey["name"] for journey in shared.deployment.report("journeys", "list")]
    assert "Another name" in names

    once_live = shared.journey(shared.journey(), status="draft")
    with pytest.raises(SendtrailError, match="since it has been active"):
        shared.journey(once_live, trigger_key="other")


def test_a_journey_reads_the_same_from_windows_and_in_capitals(tmp_path):
    clean = read_toml(Journey, saved(tmp_path, JOURNEY))
    typed = JOURNEY.replace("draft", "Draft").replace("from =", "From =").replace("\n", "\r\n")
    assert read_toml(Journey, saved(tmp_path, "\ufeff" + typed)) == clean


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("subject", "subjet", "step 1 subjet: there is no such field"),
        ('"1h"', "60", "expires_after: '60' is not a duration"),
        ("{{ name }}", "{{ name", "step 1 subject: line 1"),
        ("action_url }}", "action_url | safe }}", "no filter `safe`"),
        ("action_url }}", "action_url | urlize }}", "no filter `urlize`"),
        ("Reset it", "{% autoescape false %}{% endautoescape %}", "cannot be turned off"),
        ("Reset it", '{% include "/etc/passwd" %}', "cannot load another"),
        ("action_url }}", "action_url.upper() }}", "step 1 html: line 1: methods such as"),
        ("Acme <hello@acme.example>", "Acme", "is not an address"),
        ('id = "password-reset"', "", "id: it is missing"),
        ("[[steps]]", "[[steps]", "is not TOML"),
    ],
)
def test_a_faulty_journey_names_its_fault(tmp_path, old, new, cause):
    with pytest.raises(SendtrailError, match=re.escape(cause)):
        read_toml(Journey, saved(tmp_path, JOURNEY.replace(old, new)))


def rendered(part, source, **variables):
    check_template(part, source)
    return render(part, source, template_variables(variables))


def test_variables_stay_text():
    markup = "\"><script>{{ 7 * 7 }}'"
    assert rendered("html", "{{ a }}", a=markup) == "&#34;&gt;&lt;script&gt;{{ 7 * 7 }}&#39;"
    assert rendered("text", "{{ a }}", a=markup) == markup
    assert rendered("subject", "Hi {{ a }}", a="x\r\nBcc: y\u2028z") == "Hi x Bcc: y z"
    lines = "{% for item in order.items %}{{ item.n * 2 }}{% endfor %}{% if note %}!{% endif %}"
    assert rendered("text", lines, order={"items": [{"n": 1}, {"n": 2}]}, note=None) == "24"
    assert rendered("text", "{% if a is not none %}{{ a }}{% endif %}", a=None) == ""
    assert (
        rendered("text", "{% for k, v in a | items %}{{ k }}{{ v }}{% endfor %}", a={"b": 1})
        == "b1"
    )
    assert rendered("text", "{{ a | default('-') }}{{ b | default('-') }}", a=None) == "--"


@pytest.mark.parametrize(
    "source",
    [
        "{{ a.__class__.__mro__ }}",
        "{{ cycler.__init__.__globals__ }}",
        "{{ a * 99999999999 }}",
        "{{ a.title }}",
        "{% set f = a.center %}{{ f(99999999999) }}",
        "{{ [a] }}",
        "{{ 9 ** 9 ** 9 }}",
        "{% for x in a %}{% for y in a %}{{ a }}{% endfor %}{% endfor %}",
    ],
)
def test_a_template_reaches_nothing_and_cannot_grow_without_end(source):
    with pytest.raises(RefusedError):
        rendered("html", source, a="x" * 10_000)


@pytest.mark.parametrize(
    "content",
    [
        "ida@example.com\nbo@example.com",
        "email\nida@example.com\n\nbo@example.com\n",
        "\ufeffName;E-Mail;Since\r\nIda;ida@example.com;1.2.2027\r\n;;\r\nBo; bo@example.com ;\r\n",
        "sep=;\nEmail Address;Note\nida@example.com;a, b\nbo@example.com;\n",
        'Bounces, by a@acme.example\n\nname,EMAIL\n"Ek, Ida",ida@example.com\nB,bo@example.com',
        "from\temail\nhi@acme.example\tida@example.com\nhi@acme.example\tbo@example.com\n",
        "Our list\nKunde|Adresse\nIda|ida@example.com\nBo|bo@example.com\n",
        "name,email\nÅsa,ida@example.com\nBo,bo@example.com\n".encode("cp1252"),
        "email\n\u200bida@example.com\nmailto:bo@example.com\xa0\n\u200b\n",
        "email\nida@example.com; bo@example.com\n",
        "email\nida@example.com bo@example.com\n",
        "email\nIda <ida@example.com>, Bo <bo@example.com>\n",
        "name,email\nEk,ida@example.com; bo@example.com\n",
        'name,email\nEk,"ida@example.com,\nbo@example.com"\n',
    ],
)
def test_a_list_of_addresses_is_read_however_it_was_saved(tmp_path, content):
    assert list(read_addresses(saved(tmp_path, content))) == ["ida@example.com", "bo@example.com"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("email\nida@example.com\nbo@example\n", "line 3: 'bo@example'"),
        ("name,email\nIda,ida@example.com\nbo@example.com\n", "line 3"),
        ("a,b\nida@example.com,bo@example.com\n", "--column"),
        ("email\nida@example.com\n".encode("utf-16"), "UTF-8"),
        ("ida@example.com\nemail\nbo@example.com\n", "line 1: an address stands above"),
        ("ida.example.com\nbo@example.com\n", "line 1: 'ida.example.com'"),
        ("Ida,ida(at)example.com\nBo,bo@example.com\n", "line 1"),
        ("ida@example\nemail\nbo@example.com\n", "line 1"),
        ("email\nida@example.com; bo@example\n", "line 2"),
        ("email;name\nida@example.com; bo@example.com;Ek\n", "line 2"),
        ("ida@example.com\nbo@example.com;cy@example.com\n", "line 2"),
        ("ida@example.com\n" * 300 + "bo@example.com,cy@example.com,x\n", "line 301"),
        ("email\ntwo@example\n", "--skip-invalid"),
        ("", "no email address"),
        ("email\n" + "ida@example.com\n" * 300 + '"bo@example.com\n', "line 302"),
    ],
)
def test_a_doubtful_list_is_refused(tmp_path, content, cause):
    with pytest.raises(SendtrailError, match=cause):
        list(read_addresses(saved(tmp_path, content)))


def test_an_import_is_written_through_to_resend(shared, tmp_path):
    rows = "".join(f"x;Person{n % 150}@Mail.example\n" for n in range(160))
    [done] = shared.deployment.report("suppressions", "import", saved(tmp_path, rows))
    assert done == {
        "address": None,
        "suppressed": True,
        "addresses": 150,
        "changed": 150,
        "written_to_resend": 150,
        "resend_error": None,
    }
    assert len(shared.resend.account.suppressed) == 150
    assert shared.outcome(shared.body(to="person149@mail.example")) == (202, "suppressed")
