"""The list of journeys, and their editor."""

import json
from contextlib import suppress
from itertools import count, takewhile
from typing import Any

from sendtrail.domain.journeys.journey import Journey, parse_journey
from sendtrail.domain.journeys.store import LOCK_REASONS
from sendtrail.errors import SendtrailError
from sendtrail.infra.encoding import as_dict
from sendtrail.operations import journey_previews, journeys
from sendtrail.operations.paging import all_rows
from sendtrail.operations.search import parse_tags
from sendtrail_console.context import Page, Redirect, RequestContext, Routes, url

routes = Routes()

_PLAIN = ("id", "trigger_key", "name", "status", "tenant", "from", "reply_to", "expires_after")
_OF_A_STEP = ("delay", "subject", "html", "text")
_NEW_STEP = dict.fromkeys(_OF_A_STEP, "") | {"delay": "0s"}

Form = dict[str, Any]  # every field as it is typed, with a list of the steps' fields


@routes.view("/journeys")
def listing(context: RequestContext) -> Page:
    rows = all_rows(journeys.list_journeys, context, journeys.ListJourneys.parse({}))
    return Page("journeys.html", {"journeys": list(rows)})


@routes.view("/journey")
def editor(context: RequestContext) -> Page:
    if not (journey_id := context.text("id")):
        return _editor(context, _form_of({"steps": [_NEW_STEP]}, version=""), complain=False)
    stored = _stored(context, journey_id)
    return _editor(context, _form_of(stored.definition.as_written(), stored.version))


@routes.view("/journey", "POST")
def edit(context: RequestContext) -> Page:
    """Show the form again, with a new preview or a step more or less."""
    form = _typed(context)
    if (removed := context.number("remove_step")) is not None:
        del form["steps"][removed : removed + 1]
    if adding := context.text("add_step"):
        form["steps"].append(_NEW_STEP | {"delay": [_NEW_STEP, *form["steps"]][-1]["delay"]})
    return _editor(context, form, complain=not adding)


@routes.view("/journey/save", "POST")
def save(context: RequestContext) -> Page | Redirect:
    form = _typed(context)
    try:
        fields = _journey_in(form).as_written() | {"version": form["version"]}
        saved = journeys.apply_journey(context, journeys.ApplyJourney.parse(fields))
    except SendtrailError as error:
        return _editor(context, form, error=str(error))
    return context.after_change(url("/journey", id=saved.id))


def _editor(
    context: RequestContext, form: Form, *, error: str | None = None, complain: bool = True
) -> Page:
    previews, preview_error = [], None
    try:
        fields = {"journey": _journey_in(form), "variables": _sample(form["sample"])}
        preview = journey_previews.preview_journey(
            context, journey_previews.PreviewJourney.parse(fields)
        )
        form["sample"] = json.dumps(preview.variables, indent=2)
        previews = [{n: part for n, part in as_dict(s).items() if part} for s in preview.steps]
    except SendtrailError as fault:
        preview_error = str(fault) if complain else None
    locked_by = _stored(context, form["id"]).locked_by if form["version"] else None
    values = {"form": form, "previews": previews, "preview_error": preview_error, "error": error}
    lock = locked_by and LOCK_REASONS[locked_by]
    return Page("journey.html", values | {"lock": lock}, 400 if error else 200)


def _stored(context: RequestContext, journey_id: str) -> journeys.JourneyDetail:
    return journeys.get_journey(context, journeys.JourneyId.parse({"id": journey_id}))


def _sample(typed: str) -> dict[str, Any]:
    with suppress(RecursionError, ValueError):
        if isinstance(given := json.loads(typed.strip() or "{}"), dict):
            return given
    raise SendtrailError('The sample variables must be a JSON object, such as {"name": "Ida"}.')


def _form_of(written: dict[str, Any], version: str) -> Form:
    senders = (
        " | ".join(filter(None, [tenant, sender["from"], sender.get("reply_to")]))
        for tenant, sender in written.get("senders", {}).items()
    )
    return {name: written.get(name, "") for name in _PLAIN} | {
        "tags": " ".join(f"{name}={value}" for name, value in written.get("tags", {}).items()),
        "senders": "\n".join(senders),
        "steps": [_NEW_STEP | step for step in written["steps"]],
        "sample": "",
        "version": version,
    }


def _typed(context: RequestContext) -> Form:
    fields = context.fields
    numbers = takewhile(lambda number: f"subject_{number}" in fields, count())
    steps = [{name: fields.get(f"{name}_{n}", "") for name in _OF_A_STEP} for n in numbers]
    others = (*_PLAIN, "tags", "senders", "sample", "version")
    return {name: context.text(name) or "" for name in others} | {"steps": steps}


def _journey_in(form: Form) -> Journey:
    senders = {}
    for line in filter(str.strip, form["senders"].splitlines()):
        tenant, *addresses = (part.strip() for part in line.split("|", 2))
        senders[tenant] = dict(zip(("from", "reply_to"), addresses, strict=False))
    fields = {name: form[name] for name in _PLAIN if form[name]} | {
        "tags": parse_tags(form["tags"].replace(",", " ").split()),
        "senders": senders,
        "steps": [{name: text for name, text in step.items() if text} for step in form["steps"]],
    }
    return parse_journey(fields, where="")
