"""Layouts, partials, locales, files and samples, with no server."""

import re
import shutil
from pathlib import Path

import pytest

from sendtrail.domain.journeys.fields import Sender, parse_table
from sendtrail.domain.journeys.files import read_toml
from sendtrail.domain.journeys.journey import Journey, parse_journey
from sendtrail.domain.journeys.library import Library
from sendtrail.domain.journeys.locales import normal_locale
from sendtrail.domain.journeys.partials import Partial
from sendtrail.domain.journeys.samples import completed, make_sample
from sendtrail.domain.journeys.templates import parse, render_all
from sendtrail.errors import RefusedError, SendtrailError

BUILT = Path(__file__).with_name("built")
TOML = """
id = "j"
trigger_key = "j"
[sample]
day = 2027-01-31
[[steps]]
subject = "Hi"
html_file = "mail.html"
"""


def journey(*steps, **fields):
    steps = [{"subject": "Hi"} | step for step in steps]
    return parse_journey({"id": "j", "trigger_key": "j", "steps": steps} | fields)


def library(*partials):
    return Library(parse_table(Partial, fields, "") for fields in partials)


def rendered(shared, written, tenant=None, locale=None, **variables):
    templates = shared.templates_for(written, tenant, locale and normal_locale(locale))
    return render_all(templates, variables)[1:]


@pytest.mark.parametrize("name", ["mjml", "mjml-minified", "react-email", "react-email-pretty"])
def test_what_mjml_and_react_email_built_comes_out_as_it_went_in(name, tmp_path):
    shutil.copy(BUILT / f"{name}.html", tmp_path / "mail.html")
    (tmp_path / "j.toml").write_text(TOML)
    source = (tmp_path / "mail.html").read_text()
    values = {"name": "Ida", "action_url": "/o", "item.name": "Tea"}
    expected = re.sub(r"\{\{ (.*?) \}\}", lambda tag: values.get(tag[1], "12.50"), source)
    expected = re.sub(r"\{% .*? %\}", "", expected)
    variables = values | {"order": {"total": 12.5, "items": [{"name": "Tea", "price": 12.5}]}}
    as_step = read_toml(Journey, tmp_path / "j.toml")
    assert as_step.sample == {"day": "2027-01-31"}
    assert rendered(Library(), as_step, **variables)[0]["html"] == expected

    shared = library({"id": "brand", "html": source.replace("</body>", "{{ content }}</body>")})
    [email] = rendered(shared, journey({"html": "<hr>"}, layout="brand"), **variables)
    assert email["html"] == expected.replace("</body>", "<hr></body>")


def test_a_layout_wraps_each_step_and_partials_nest():
    shared = library(
        {"id": "brand", "html": '<main>{{ content }}</main>\n{%- include "footer" -%}\n!'},
        {"id": "footer", "html": "<p>{{ name }}{% include &quot;legal&quot; %}</p>"},
        {"id": "legal", "html": " ©", "text": "(c)"},
        {"id": "legal", "tenant": "acme", "html": " Acme", "text": "Acme"},
    )
    first = {"html": "{{ content }}{# {% include 'no' %} #}", "text": "{% include 'legal' %}"}
    written = journey(first, {"html": "bare", "layout": "none"}, layout="brand")
    one, two = rendered(shared, written, name="<Ida>", content="{{ 7 }}")
    assert one["html"] == "<main>{{ 7 }}</main><p>&lt;Ida&gt; ©</p>!"
    assert (one["text"], two["html"]) == ("(c)", "bare")
    assert rendered(shared, written, "acme", name="", content="")[0]["text"] == "Acme"
    assert rendered(shared, written, "globex", name="", content="")[0]["text"] == "(c)"
    assert shared.variables(written) == ["content", "name"]


@pytest.mark.parametrize(
    ("locale", "expected"),
    [
        (None, {"subject": "Hi", "html": "en/Bye", "text": "en"}),
        ("sv-SE", {"subject": "Hi", "html": "en/Bye", "text": "en"}),
        ("DE", {"subject": "Hallo", "html": "de/Tschüss"}),
        ("de_CH.UTF-8", {"subject": "Hallo", "html": "de/Tschüss"}),
        ("de-AT", {"subject": "Servus", "html": "de/Tschüss"}),
    ],
)
def test_a_locale_falls_back_to_its_language_and_then_to_the_step(locale, expected):
    layout = {"html": "{{ content }}/Bye", "locales": {"de": {"html": "{{ content }}/Tschüss"}}}
    locales = {"de": {"subject": "Hallo", "html": "de"}, "de_AT": {"subject": "Servus"}}
    written = journey({"html": "en", "text": "en", "locales": locales}, layout="brand")
    assert rendered(library({"id": "brand"} | layout), written, locale=locale) == [expected]


@pytest.mark.parametrize(
    ("html", "cause"),
    [
        ("\r\n\r\n{{ a }}", "Step 2 (de) html, line 3 needs a variable: 'a' is undefined"),
        ("{% include 'fine' %}{% include 'fine' %}\n{{ 1 / 0 }}", "html, line 2 cannot be"),
        ("\n{% include 'needy' %}", "Step 2 (de) html, partial needy, line 3 needs a variable"),
        ("{% if b %}\n\n{% endif %}", "Step 2 (de) html, layout brand, line 3 needs a variable"),
        ("\n{% include 'gone' %}", "Step 2 (de) html, line 2: there is no partial 'gone'"),
        ("{% include 'loop' %}", "partial loop, line 1: the partial 'loop' includes itself"),
        ("{% include 'words' %}", "the partial 'words' has no html"),
        ("{% include 'wide' %}" * 30, "it has over 500 partials"),
    ],
)
def test_an_error_names_the_step_the_part_and_the_line(html, cause):
    shared = library(
        {"id": "brand", "html": "\n{{ content }}\n{{ c }}"},
        {"id": "fine", "html": "1\n2\n3"},
        {"id": "needy", "html": "1\n2\n{{ a.b }}"},
        {"id": "loop", "html": "{% include 'loop' %}"},
        {"id": "words", "text": "Hi"},
        {"id": "wide", "html": "{% include 'fine' %}" * 30},
    )
    second = {"text": "Hi", "layout": "brand", "locales": {"de": {"html": html}}}
    with pytest.raises(RefusedError, match=re.escape(cause)):
        rendered(shared, journey({"text": "Hi"}, second), locale="de")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("mail.html", "bad.html", "step 1 html in bad.html: line 3: there is no filter `safe`"),
        ("mail.html", "gone.html", "step 1 html_file: there is no file"),
        ("mail.html", "../outside.html", "must be in this file's folder"),
        ("mail.html", "link.html", "must be in this file's folder"),
        ('"Hi"', '"Hi"\nhtml = "Hi"', "give `html` or `html_file`, not both"),
        ('.html"', '.html"\n[steps.locales.de_AT]\nhtml_file = "bad.html"', "(de-at) html in bad"),
        ('.html"', '.html"\n[steps.locales."?"]\nhtml = "Hi"', "'?' is not a locale"),
    ],
)
def test_a_faulty_file_is_named(tmp_path, old, new, cause):
    (folder := tmp_path / "emails").mkdir()
    for path in (folder / "mail.html", tmp_path / "outside.html"):
        path.write_text("Hi")
    (folder / "bad.html").write_text("\n{% include 'footer' %}\n{{ a | safe }}")
    (folder / "link.html").symlink_to(tmp_path / "outside.html")
    (folder / "j.toml").write_text(TOML.replace(old, new))
    with pytest.raises(SendtrailError, match=re.escape(cause)):
        read_toml(Journey, folder / "j.toml")


def test_only_the_command_reads_files():
    with pytest.raises(RefusedError, match="only the command reads files"):
        journey({"html_file": "mail.html"})


def test_what_is_said_of_the_one_tenant_decides_the_sender():
    shared = Library(senders={"acme": Sender.model_validate({"from": "t@acme.example"})})
    usual = {"from": "j@shop.example", "reply_to": "r@shop.example"}
    assert shared.sender_for(journey(**usual), "acme") == ("t@acme.example", "r@shop.example")
    assert shared.sender_for(journey(**usual), "globex")[0] == "j@shop.example"
    assert shared.sender_for(journey(**usual, tenant="acme"), "acme")[0] == "j@shop.example"
    assert shared.sender_for(journey(tenant="acme"), "acme")[0] == "t@acme.example"
    listed = journey(senders={"acme": {"from": "s@acme.example"}})
    assert shared.sender_for(listed, "acme") == ("s@acme.example", None)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("{{ user.team.name }} {{ user['reset_url'] }}", "[name] https://example.com/reset_url"),
        ("{% for i in o.items %}{{ i.name }}:{{ i.price * i.n }} {% endfor %}", "[name 1]:61.5 "),
        ("{% for r in rows %}{% for c in r %}{{ c }}{% endfor %}{% endfor %}", "[rows 1][rows 2]"),
        ("{{ '%.2f' | format(total) }} {{ n | round }} {{ m + 1 }}", "19.50 2 3"),
        ("{{ a | sum(attribute='n') }} {{ a | map(attribute='x.y') | join('+') }}", "7 [y 1]+[y"),
        ("{% if plan == 'pro' and trial and days > 1 %}yes{% endif %}", "yes"),
        ("{% for k, v in totals | items %}{{ k }}{{ v }}{% endfor %}", "first[first]"),
        ("{% set u = order.user %}{{ u.email }} {{ tags | length }}", "ida@example.com 2"),
        ("{% macro m(p) %}{{ p.n * 2 }}{% endmacro %}{{ m(item) }}", "4"),
        ("{{ a[0].b }} {{ (c | first).d }} {{ 'x' + e }} {{ f or 'g' }}", "[b 1] [d 1] x[e] [f]"),
        ("{% for i in a | sort(attribute='n') if i.on %}{{ loop.index }}{% endfor %}", "12"),
    ],
)
def test_a_made_up_sample_fits_how_the_variables_are_used(source, expected):
    [email] = render_all([{"text": source}], make_sample([parse(source)]))
    assert email["text"].startswith(expected)


def test_a_sample_keeps_what_was_given():
    made = {"a": {"b": 1, "c": 2}, "items": [{"n": 1, "m": 1}] * 2}
    given = {"a": {"b": None}, "items": [{"n": 5}], "other": "x"}
    assert completed(given, made) == given | {"a": {"b": None, "c": 2}, "items": [{"n": 5, "m": 1}]}
