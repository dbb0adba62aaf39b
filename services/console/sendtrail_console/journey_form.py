"""A journey as the editor's form has it, and comparing and merging two such forms."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count, takewhile
from typing import Any

from sendtrail.domain.journeys.fields import FaultsError, Location
from sendtrail.domain.journeys.journey import Journey, parse_journey
from sendtrail.errors import RefusedError
from sendtrail.operations.search import parse_tags

type Form = dict[str, Any]  # each field as it is typed, with lists of steps and translations

_PLAIN = (
    "id",
    "trigger_key",
    "name",
    "status",
    "tenant",
    "from",
    "reply_to",
    "layout",
    "expires_after",
)
_OF_A_STEP = ("delay", "layout", "subject", "html", "text")
OF_A_TRANSLATION = ("locale", "subject", "html", "text")
_SEPARATOR = re.compile(r"\|(?![^{}]*\}\})")  # Inside a placeholder, a bar is a filter's.


def new_step(delay: str = "0s") -> Form:
    return dict.fromkeys(_OF_A_STEP, "") | {"delay": delay, "translations": []}


def form_of(journey: Journey | None) -> Form:
    written: Form = journey.as_written() if journey else {"status": "draft", "steps": [{}]}
    senders = (
        " | ".join(filter(None, [tenant, sender["from"], sender.get("reply_to")]))
        for tenant, sender in written.get("senders", {}).items()
    )
    steps = [
        new_step()
        | {name: step[name] for name in _OF_A_STEP if name in step}
        | {"translations": translations_of(step)}
        for step in written["steps"]
    ]
    form: Form = _with_plain_breaks(
        {name: written.get(name, "") for name in _PLAIN}
        | {"tags": " ".join(f"{name}={value}" for name, value in written.get("tags", {}).items())}
        | {"senders": "\n".join(senders), "sample": spell_sample(written.get("sample"))}
        | {"steps": steps}
    )
    return form


def translations_of(written: Mapping[str, Any]) -> list[Form]:
    return [
        dict.fromkeys(OF_A_TRANSLATION, "") | parts | {"locale": locale}
        for locale, parts in written.get("locales", {}).items()
    ]


def typed_form(fields: Mapping[str, str]) -> Form:
    steps = [
        step | {"translations": typed_rows(fields, OF_A_TRANSLATION, "locale", f"_{index}")}
        for index, step in enumerate(typed_rows(fields, _OF_A_STEP, "subject"))
    ]
    others = (*_PLAIN, "tags", "senders", "sample")
    return {name: fields.get(name, "").strip() for name in others} | {"steps": steps}


def typed_rows(
    fields: Mapping[str, str], names: Sequence[str], key: str, within: str = ""
) -> list[Form]:
    """Read the fields `NAME_0`, `NAME_1` and so on, for as long as there is one named `key`."""
    indexes = takewhile(lambda index: f"{key}{within}_{index}" in fields, count())
    return [{name: fields.get(f"{name}{within}_{i}", "") for name in names} for i in indexes]


def journey_in(form: Form) -> Journey:
    """Raise a refusal whose `field` is the form's own name for the first one at fault."""
    senders = {}
    for line in filter(str.strip, form["senders"].splitlines()):
        tenant, *addresses = (part.strip() for part in _SEPARATOR.split(line, 2))
        senders[tenant] = dict(zip(("from", "reply_to"), addresses, strict=False))
    steps = [
        {name: step[name] for name in _OF_A_STEP if step[name]}
        | {"locales": locales_in(step["translations"], f"_{index}")}
        for index, step in enumerate(form["steps"])
    ]
    fields = {name: form[name] for name in _PLAIN if form[name]} | {
        "tags": parse_tags(form["tags"].replace(",", " ").split()),
        "senders": senders,
        "sample": read_sample(form["sample"]),
        "steps": steps,
    }
    try:
        return parse_journey(fields, where="")
    except FaultsError as error:
        error.field = _field_at(next(iter(error.faults)), form)
        raise


def locales_in(translations: Sequence[Form], within: str = "") -> dict[str, Form]:
    """One that is left wholly empty counts as none."""
    locales: dict[str, Form] = {}
    for index, translation in enumerate(translations):
        locale = translation["locale"].strip()
        parts = {name: text for name, text in translation.items() if text and name != "locale"}
        if locale in locales or (parts and not locale):
            message = "Each translation needs a locale of its own, such as de or pt-BR."
            raise RefusedError("invalid_request", message, field=f"locale{within}_{index}")
        if locale:
            locales[locale] = parts
    return locales


def read_sample(typed: str) -> dict[str, Any]:
    cause = 'They must be a JSON object, such as {"name": "Ida"}.'
    try:
        if isinstance(given := json.loads(typed or "{}"), dict):
            return given
    except json.JSONDecodeError as error:
        cause = f"Line {error.lineno} is not JSON: {error.msg}."
    except RecursionError, ValueError:
        pass
    raise RefusedError("invalid_request", f"Sample variables: {cause}", field="sample")


def spell_sample(sample: Mapping[str, Any] | None) -> str:
    return json.dumps(sample, indent=2, ensure_ascii=False) if sample else ""


def labelled_texts(form: Form, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield each field under a name that says where it is, such as `step 2 (de) html`."""
    for name, value in form.items():
        if name == "steps":
            for number, step in enumerate(value, 1):
                yield from labelled_texts(step, f"step {number} ")
        elif name == "translations":
            for translation in value:
                yield from labelled_texts(translation, f"{prefix}({translation['locale']}) ")
        elif name != "locale":
            yield prefix + name.replace("_", " "), value


def merged(base: Any, mine: Any, theirs: Any) -> Any:
    """Take what only they changed since the base. Where both changed a field, mine stays."""
    if mine == base:
        return theirs
    if isinstance(mine, dict):
        return {name: merged(base[name], mine[name], theirs[name]) for name in mine}
    if isinstance(mine, list) and len(base) == min(len(mine), len(theirs)):
        added = [*mine[len(base) :], *theirs[len(base) :]]
        return [*map(merged, base, mine, theirs, strict=False), *added]
    return mine


def _with_plain_breaks(value: Any) -> Any:
    """As they come back from a browser, so that a file from Windows does not seem edited."""
    if isinstance(value, dict):
        return {name: _with_plain_breaks(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_plain_breaks, value))
    return value.replace("\r\n", "\n")


def _field_at(location: Location, form: Form) -> str | None:
    match location:
        case ("steps", int(step), "locales", *rest):
            typed = [each["locale"].strip().lower() for each in form["steps"][step]["translations"]]
            with suppress(ValueError, IndexError):
                index = [locale.replace("_", "-") for locale in typed].index(rest[0])
                return f"{rest[1] if rest[1:] else 'locale'}_{step}_{index}"
            return f"locale_{step}_{len(typed) - 1}"
        case ("steps", int(step), *rest):
            return f"{rest[0] if rest else 'html'}_{step}"
    return str(location[0]) if location else None
