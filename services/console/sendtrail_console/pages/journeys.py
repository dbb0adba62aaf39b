"""The list of journeys, and their editor."""

import json
from contextlib import suppress
from itertools import count, takewhile
from typing import Any

from sendtrail.domain.journeys.journey import Journey, parse_journey
from sendtrail.domain.journeys.rendering import render_within_bounds
from sendtrail.domain.journeys.store import LOCK_REASONS, Stored, apply_journey, stored_journeys
from sendtrail.domain.journeys.templates import Parts
from sendtrail.errors import RefusedError, SendtrailError
from sendtrail.operations.search import parse_tags
from sendtrail_console.context import Done, MissingError, Page, RequestContext, Routes, url

routes = Routes()

_PLAIN = ("id", "trigger_key", "name", "status", "tenant", "from", "reply_to", "expires_after")
_OF_A_STEP = ("delay", "subject", "html", "text")
_NEW_STEP = dict.fromkeys(_OF_A_STEP, "") | {"delay": "0s"}

Form = dict[str, Any]  # every field as it is typed, with a list of the steps' fields


@routes.view("/journeys")
def journeys(context: RequestContext) -> Page:
    return Page("journeys.html", {"journeys": list(stored_journeys(context.db).values())})


@routes.view("/journey")
def editor(context: RequestContext) -> Page:
    if not (journey_id := context.text("id")):
        return _editor(context, _form_of({"steps": [_NEW_STEP]}, version=""), complain=False)
    if not (stored := stored_journeys(context.db, journey_id).get(journey_id)):
        raise MissingError("There is no such journey.")
    return _editor(context, _form_of(stored.journey.as_written(), _version(stored)))


@routes.view("/journey", "POST")
def edit(context: RequestContext) -> Page:
    """Show the form again, with a new preview or a step more or less."""
    form = _typed(context)
    if (removed := context.number("remove_step")) is not None:
        del form["steps"][removed : removed + 1]
    if adding := context.text("add_step"):
        form["steps"].append(_NEW_STEP | {"delay": [_NEW_STEP, *form["steps"]][-1]["delay"]})
    return _editor(context, form, complain=not adding)


@routes.change("/journey/save", "Save a journey")
def save(context: RequestContext) -> Done:
    form = _typed(context)
    try:
        journey = _journey_in(form)
        now = stored_journeys(context.db, journey.id).get(journey.id)
        if (_version(now) if now else "") != form["version"]:
            cause = "was changed since you opened it" if form["version"] else "exists already"
            raise SendtrailError(f"The journey {journey.id} {cause}.")
        _, stopped = apply_journey(context.db, context.settings, journey)
    except SendtrailError as error:
        return Done(f"Refused: {error}", _editor(context, form, error=str(error)))
    ending = f" Messages canceled: {stopped:,}." if stopped else ""
    return Done(
        f"Saved {journey.id}, which is {journey.status}.{ending}", url("/journey", id=journey.id)
    )


def _editor(
    context: RequestContext, form: Form, *, error: str | None = None, complain: bool = True
) -> Page:
    previews, preview_error = list[Parts](), None
    try:
        journey = _journey_in(form)
        form["sample"] = _sample(journey, form["sample"])
        variables = json.loads(form["sample"])
        previews = render_within_bounds(journey.templates_for(None), variables)[1:]
    except (RefusedError, SendtrailError) as fault:
        preview_error = str(fault) if complain else None
    stored = stored_journeys(context.db, form["id"]).get(form["id"]) if form["version"] else None
    values = {"form": form, "previews": previews, "preview_error": preview_error, "error": error}
    lock = LOCK_REASONS[stored.locked_by] if stored and stored.locked_by else None
    return Page("journey.html", values | {"lock": lock}, 400 if error else 200)


def _sample(journey: Journey, typed: str) -> str:
    """Return the sample variables, with one made up for each that they lack."""
    with suppress(RecursionError, ValueError):
        if isinstance(given := json.loads(typed.strip() or "{}"), dict):
            return json.dumps({name: f"[{name}]" for name in journey.variables()} | given, indent=2)
    raise SendtrailError('The sample variables must be a JSON object, such as {"name": "Ida"}.')


def _version(stored: Stored) -> str:
    return str(stored.updated_at.timestamp())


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
