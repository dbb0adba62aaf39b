"""The editor of a journey. Whatever is refused, the page comes back with all that was typed."""

import json
from contextlib import suppress
from typing import Any

import msgspec

from sendtrail.domain.journeys.store import LOCK_REASONS
from sendtrail.errors import RefusedError, SendtrailError
from sendtrail.operations import journey_previews, journeys, partials
from sendtrail.operations.journeys import JourneyDetail
from sendtrail.operations.paging import all_rows
from sendtrail_console.context import Page, Redirect, RequestContext, Routes, url
from sendtrail_console.differences import differences
from sendtrail_console.journey_form import (
    OF_A_TRANSLATION,
    Form,
    form_of,
    journey_in,
    labelled_texts,
    merged,
    new_step,
    read_sample,
    spell_sample,
    typed_form,
)

routes = Routes()


class _Removed(msgspec.Struct):
    """A step or a translation, which the form carries until it is saved, so that it can return."""

    step: int
    translation: int | None
    fields: dict[str, str]
    translations: list[dict[str, str]] = []


@routes.view("/journey")
def open_editor(context: RequestContext) -> Page:
    stored = _stored(context, journey_id) if (journey_id := context.text("id")) else None
    form = form_of(stored.definition if stored else None)
    return _editor(context, form, version=stored.version if stored else "", is_unsaved=False)


@routes.view("/journey", "POST")
def edit(context: RequestContext) -> Page:
    """Show the form again, with a new preview or a part more or less. Nothing is saved."""
    form, removed = typed_form(context.fields), _removed(context)
    steps = form["steps"]
    with suppress(IndexError, ValueError):  # A button of ours names what is there.
        match (context.text("do") or "").split():
            case ["add"]:
                steps.append(new_step(steps[-1]["delay"]) if steps else new_step())
            case ["translate", step]:
                steps[int(step)]["translations"].append(dict.fromkeys(OF_A_TRANSLATION, ""))
            case ["remove", step]:
                translations = (fields := steps.pop(int(step))).pop("translations")
                removed.append(_Removed(int(step), None, fields, translations))
            case ["remove", step, index]:
                fields = steps[int(step)]["translations"].pop(int(index))
                removed.append(_Removed(int(step), int(index), fields))
            case ["undo"]:
                _put_back(steps, removed.pop())
            case ["merge"]:
                return _merge(context, form)
    return _editor(context, form, removed=removed)


@routes.view("/journey/preview", "POST")
def preview(context: RequestContext) -> Page:
    form = typed_form(context.fields)
    return Page("journey_preview.html", {"form": form, **_preview(context, form)})


@routes.view("/journey/test", "POST")
def send_test(context: RequestContext) -> Page:
    form = typed_form(context.fields)
    try:
        fields = _trial(context, form) | {"to": context.required("to")}
        request = journey_previews.SendTestEmail.parse(
            fields | {"step": _shown_step(context, form)}
        )
        queued = journey_previews.send_test_email(context, request)
    except SendtrailError as error:
        return _refused(context, form, error, asking="test")
    return _editor(context, form, test=queued)


@routes.view("/journey/save", "POST")
def save(context: RequestContext) -> Page | Redirect:
    form, version = typed_form(context.fields), _version(context)
    try:
        journey = journey_in(form)
        stored = _stored(context, journey.id) if version else None
        archives = stored and stored.status != "archived" == journey.status
        if stored and archives and stored.version == version and not context.text("archive"):
            return _editor(context, form, asking="archive")
        request = journeys.ApplyJourney.parse(journey.as_written() | {"version": version})
        saved = journeys.apply_journey(context, request)
    except SendtrailError as error:
        return _refused(context, form, error)
    return context.after_change(url("/journey", id=saved.id))


def _editor(context: RequestContext, form: Form, status: int = 200, **given: Any) -> Page:
    values: dict[str, Any] = {"version": _version(context), "removed": _removed(context)}
    values |= {"is_unsaved": True, "asking": None, "test": None, "conflict": None} | given
    stored = _stored(context, form["id"]) if values["version"] else None
    if (
        stored and stored.locked_by
    ):  # The field cannot be edited, so it must hold what can be saved.
        form["trigger_key"] = stored.trigger_key
    shared = all_rows(partials.list_partials, context, partials.ListPartials.parse({}))
    values |= _preview(context, form) | {
        "form": form,
        "stored": stored,
        "lock": stored and stored.locked_by and LOCK_REASONS[stored.locked_by],
        "layouts": sorted({partial.id for partial in shared if partial.is_layout}),
        "removed_text": msgspec.json.encode(values["removed"]).decode(),
    }
    return Page("journey.html", values, status)


def _refused(context: RequestContext, form: Form, error: SendtrailError, **given: Any) -> Page:
    if getattr(error, "field", None) == "version":
        stored = _stored(context, form["id"])
        newest = journeys.ListVersions.parse({"id": stored.id, "limit": 1})
        saved_by = [v.saved_by for v in journeys.list_journey_versions(context, newest).data]
        conflict = {"changes": _changes(stored, form), "saved_by": next(iter(saved_by), None)}
        return _editor(context, form, 409, conflict=conflict)
    context.forms.refuse(error, context.fields)
    return _editor(context, form, getattr(error, "status", 503), **given)


def _merge(context: RequestContext, form: Form) -> Page:
    stored, named = _stored(context, form["id"]), {"id": form["id"]}
    listed = all_rows(journeys.list_journey_versions, context, journeys.ListVersions.parse(named))
    for each in listed:
        if each.version == context.text("version"):
            request = journeys.VersionNumber.parse(named | {"number": each.number})
            base = journeys.get_journey_version(context, request).definition
            form = merged(form_of(base), form, form_of(stored.definition))
            conflict = {"changes": _changes(stored, form), "is_merged": True}
            return _editor(context, form, version=stored.version, conflict=conflict, removed=[])
    message = "The version that you opened is no longer kept, so the two cannot be merged."
    return _refused(context, form, RefusedError("conflict", message))


def _changes(stored: JourneyDetail, form: Form) -> dict[str, list[str]]:
    return differences(labelled_texts(form_of(stored.definition)), labelled_texts(form))


def _preview(context: RequestContext, form: Form) -> dict[str, Any]:
    """It also completes the form's sample variables."""
    values: dict[str, Any] = {"step": _shown_step(context, form), "preview": None}
    values |= {"preview_fault": None, "made_up": context.text("made_up") or ""}
    try:
        request = journey_previews.PreviewJourney.parse(_trial(context, form))
        values["preview"] = rendered = journey_previews.preview_journey(context, request)
        form["sample"] = spell_sample(rendered.variables)
        values["made_up"] = json.dumps(rendered.made_up)
    except SendtrailError as fault:
        values["preview_fault"] = str(fault)
    return values


def _trial(context: RequestContext, form: Form) -> dict[str, Any]:
    """What is still blank keeps the journey from being saved, but not from being tried."""
    steps = [
        step
        | {"delay": "", "subject": step["subject"] or "(no subject)"}
        | {"text": step["text"] or ("" if step["html"] else " ")}
        | {"translations": [t for t in step["translations"] if t["locale"] and _has_text(t)]}
        for step in form["steps"]
    ]
    # What was made up for the last preview is made anew, so half-typed names do not pile up.
    made_up = read_sample(context.text("made_up") or "")
    sample = {n: v for n, v in read_sample(form["sample"]).items() if made_up.get(n, ...) != v}
    draft = form | {"id": form["id"] or "draft", "trigger_key": "draft", "steps": steps}
    draft |= {"tags": "", "expires_after": "", "sample": spell_sample(sample)}
    chosen = {name: context.text(f"preview_{name}") for name in ("locale", "tenant")}
    return chosen | {"journey": journey_in(draft).as_written()}


def _has_text(translation: Form) -> bool:
    return any(translation[part] for part in ("subject", "html", "text"))


def _shown_step(context: RequestContext, form: Form) -> int:
    return min(context.number("preview_step") or 1, len(form["steps"])) or 1


def _version(context: RequestContext) -> str:
    """The one that the form builds on, or the one that the person has chosen to replace."""
    return context.text("replace") or context.text("version") or ""


def _removed(context: RequestContext) -> list[_Removed]:
    try:
        return msgspec.json.decode(context.text("removed") or "[]", type=list[_Removed])
    except msgspec.MsgspecError:
        return []


def _put_back(steps: list[Form], removed: _Removed) -> None:
    blank = dict.fromkeys(OF_A_TRANSLATION, "")
    if removed.translation is None:
        translations = [blank | each for each in removed.translations]
        steps.insert(removed.step, new_step() | removed.fields | {"translations": translations})
    else:
        steps[removed.step]["translations"].insert(removed.translation, blank | removed.fields)


def _stored(context: RequestContext, journey_id: str) -> JourneyDetail:
    return journeys.get_journey(context, journeys.JourneyId.parse({"id": journey_id}))
