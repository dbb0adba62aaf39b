"""Templates as people and their tools write them."""

import re
import time

import psutil
import pytest

from sendtrail.domain.journeys import render_process
from sendtrail.domain.journeys.journey import Journey, parse_journey
from sendtrail.domain.journeys.library import Library
from sendtrail.domain.journeys.rendering import (
    check_within_bounds,
    render_in_place,
    render_within_bounds,
)
from sendtrail.domain.journeys.senders import finish_mailbox
from sendtrail.errors import RefusedError, SendtrailError

CSS = "<style>@media (max-width:480px){#hero{width:100%}}</style>"
DOUBLING = "{% set a0 = a %}" + "".join(
    "{% set NEW %}{{ OLD }}{{ OLD }}{% endset %}".replace("NEW", f"a{n + 1}").replace(
        "OLD", f"a{n}"
    )
    for n in range(30)
)


def rendered(source, **variables):
    """As a send does it."""
    check_within_bounds("html", source)
    templates = [{"html": source}]
    size = len(str(variables))
    [parts] = render_in_place(templates, variables, size) or render_within_bounds(
        templates, variables
    )
    return parts["html"]


def journey(**fields):
    step = {"subject": "Hi", "text": "Hi"}
    return {"id": "j", "trigger_key": "j", "from": "a@acme.example", "steps": [step]} | fields


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (CSS + "<p>{{ code }}</p>{# note #}<p>Acme</p>", CSS + "<p>7</p><p>Acme</p>"),
        (CSS + CSS + "{#note#}{#- {#a{}} -#} {{ code }}", CSS + CSS + "7"),
        ("a{#{{ code }}#}b{#old {{ code }} #}c", "abc"),
        ("{% raw %}{#a{{ &quot; }}{% endraw %}{{ '{#b' }}", "{#a{{ &quot; }}{#b"),
        ("{{ name | default(&quot;Tom &amp; it's&quot;) }}", "Tom &amp; it&#39;s"),
        ("{{ name | default(&#x27;there&#x27;) }} &quot;", "there &quot;"),
        ("{% if code &gt; 1 %}{{ <!-- -->code<!-- --> }}{% endif %}", "7"),
        ("{{ name | default('&quot;') }}", "&amp;quot;"),
    ],
)
def test_what_a_minifier_or_react_made_is_read_as_it_was_meant(source, expected):
    assert rendered(source, code=7) == expected


def test_a_stray_character_is_named_with_its_line_and_cure():
    with pytest.raises(ValueError, match=r"line 2: unexpected char '“'\. .*straight quotes"):
        rendered(CSS + "\n{{ name | default(“there”) }}")


@pytest.mark.parametrize("variables", [{}, {"a": None}])
def test_an_absent_value_can_be_tested_but_not_printed(variables):
    tests = ["a", "a == 'pro'", "a > 0", "a.b.c", "'x' in a", "a in ['x']", "a | length"]
    for test in [*tests, "a | lower == 'x'", "a | int > 1", "a * 2 + 1 > 0", "not a != 'pro'"]:
        assert rendered(f"{{% if {test} %}}yes{{% else %}}no{{% endif %}}", **variables) == "no"
    assert rendered("{% for x in a %}{% else %}{{ a.b | d('-') }}{% endfor %}", **variables) == "-"
    printed = ["a", "a.b", "a | upper", "a | join", "a | e", "a + 1", "a ~ ''", "'%r' | format(a)"]
    for expression in [*printed, "[a] | join", "a | first", "a | truncate(9)", "a | urlencode"]:
        with pytest.raises(RefusedError, match="needs a variable: 'a' is"):
            rendered(f"{{{{ {expression} }}}}", **variables)


@pytest.mark.parametrize(
    "source",
    [
        "{% for x in l %}{% for y in l %}{% endfor %}{% endfor %}",
        "{% for x in l if l | sort | unique | list | length < 0 %}{% endfor %}",
        "{% for x in l recursive %}{% if loop.depth < 4 %}{{ loop(l) }}{% endif %}{% endfor %}",
        "{% macro m(n) %}{% if n %}{{ m(n - 1) ~ m(n - 1) }}{% endif %}{% endmacro %}{{ m(50) }}",
        "{{ a | replace('x', a) | length }}",
        "{{ a | join(a) | length }}",
        "{{ '%2000000000d' | format(1) | length }}",
        "{% if '%2000000000d' is odd %}{% endif %}",
        "{{ 1 | round(-999999999) }}",
        "{% set a = a ~ a %}" * 30,
        "{% set l = l + l %}" * 30,
        "{% set n = 99 %}" + "{% set n = n * n %}" * 40,
        DOUBLING,
    ],
    ids=lambda source: source[:40],
)
def test_no_template_takes_our_time_or_memory(source):
    started, memory = time.process_time(), psutil.Process().memory_info().rss
    with pytest.raises(RefusedError) as refusal:
        rendered(source, a="x" * 30_000, l=list(range(7000)))
    assert refusal.value.code == "template_error"
    assert time.process_time() - started < 0.5
    assert psutil.Process().memory_info().rss - memory < 30e6
    assert render_within_bounds([{"text": "{{ a }}"}], {"a": 1}) == [{"text": "1"}]


def test_a_long_receipt_is_within_the_bound():
    row = "{% for i in items | sort(attribute='n') %}{{ '%.2f' | format(i.n) }},{% endfor %}"
    assert rendered(row, items=[{"n": n} for n in range(3000)]).endswith("2999.00,")


def test_the_parent_ends_a_child_that_its_own_limits_do_not_stop(monkeypatch):
    monkeypatch.setattr(render_process, "_MOST_BYTES", 1)  # in the parent only
    with pytest.raises(RefusedError, match="memory"):
        render_process.RenderProcess().render([{"text": "{{ 1 }}"}], {})


@pytest.mark.slow
def test_compiling_is_bounded_too():
    with pytest.raises(SendtrailError, match="It takes"):
        parse_journey(journey(steps=[{"subject": "Hi", "html": "{{ a.b }}" * 400_000}]))


def headers(header, written, **variables):
    checked = parse_journey(journey(**{header: written}))
    templates = Library().templates_for(checked, None)
    return finish_mailbox(header, written, render_in_place(templates, variables, 1)[0])


@pytest.mark.parametrize("written", ["{{ n }} <a@acme.example>", '"{{ n }}" <a@acme.example>'])
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Åsa & Bo", "Åsa & Bo "),
        ("Ek, Ida", '"Ek, Ida" '),
        ("x\r\nBcc: e@evil.example", '"x Bcc: e@evil.example" '),
        ('" <e@evil.example>, "\\', r'"\" <e@evil.example>, \"\\" '),
    ],
)
def test_a_display_name_stays_text(written, name, expected):
    assert headers("from", written, n=name) == expected + "<a@acme.example>"
    assert headers("from", written, n="") == "a@acme.example"


def test_a_variable_gives_one_address_and_no_other_domain():
    assert headers("reply_to", "{{ n }} <{{ a }}>", n="Bo", a="b@x.example") == "Bo <b@x.example>"
    assert headers("reply_to", "{{ a | default('') }}") is None
    assert headers("from", "re+{{ a }}@acme.example", a=7) == "re+7@acme.example"
    for value in ("a@x.example, b@x.example", "a@x.example>, <b@x.example", "a@x.example\nBcc: b"):
        for written in ("{{ a }}", "Bo <{{ a }}>"):
            with pytest.raises(RefusedError, match="`reply_to` cannot be used"):
                headers("reply_to", written, a=value)
    with pytest.raises(RefusedError, match="`from` cannot be used"):
        headers("from", "{{ a }}@acme.example", a="<e@evil.example>")
    for written in ("{{ a }}", "Acme <a@{{ a }}>", "a@{{ a }}.acme.example"):
        with pytest.raises(SendtrailError, match=re.escape("domain must be written out")):
            parse_journey(journey(**{"from": written}))


def test_a_stored_journey_opens_though_it_could_no_longer_be_written():
    fields = journey(**{"from": "é@acme.example"})
    with pytest.raises(SendtrailError, match="ASCII"):
        parse_journey(fields)
    assert Journey.model_validate(fields).address == "é@acme.example"
