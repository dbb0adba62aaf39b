"""Gaps, and events that reached no tenant."""

from dataclasses import replace
from datetime import timedelta
from typing import get_args

from sendtrail.domain.gaps import store
from sendtrail.domain.recovery import checkpoint, diagnosis
from sendtrail.domain.recovery.completeness import read_completeness
from sendtrail.errors import SendtrailError
from sendtrail.infra.consuming.positions import is_stale, read_watermark
from sendtrail_console.context import Done, Page, RequestContext, Routes, one_page, url

routes = Routes()

_FILTERS = ("tenant", "kind", "diagnosis")
_DIAGNOSES = get_args(store.Diagnosis)
# A send's own event may be older than the wait that we know of.
_LOOK_BACK = timedelta(hours=1)


@routes.view("/gaps")
def gaps(context: RequestContext) -> Page:
    chosen, watermark = _filter(context), read_watermark(context.db, "gap-monitor")
    at = context.time("after")
    page = replace(
        chosen, after=(at, context.text("id") or "", context.text("to") or "") if at else None
    )
    rows, last = one_page(lambda most: store.list_gaps(context.db, most, page))
    values = {
        "gaps": rows,
        "total": sum(store.count_gaps(context.db, chosen).values()),
        "later": last
        and context.link(after=last["since"], id=last["email_id"], to=last["recipient"]),
        "filters": {name: context.text(name) or "" for name in _FILTERS},
        "kinds": get_args(store.Kind),
        "diagnoses": _DIAGNOSES,
        "watermark": watermark,
        "stale": is_stale(watermark),
    }
    return Page("gaps.html", values)


@routes.change("/gaps/recover", "Recover gaps")
def recover(context: RequestContext) -> Done:
    db, chosen = context.db, _filter(context)
    if cause := read_completeness(db).detail:
        raise SendtrailError(cause)
    if not (oldest := list(store.list_gaps(db, 1000, chosen))):
        raise SendtrailError("The gap has closed meanwhile.")
    checkpoint.check_again(db, since := oldest[0]["since"] - _LOOK_BACK)
    diagnosis.ask_soon(db, [gap["email_id"] for gap in oldest])
    return Done(
        f"Resend's list is being checked again from {since:%Y-%m-%d %H:%M} UTC.", _back(context)
    )


@routes.change("/gaps/dismiss", "Dismiss gaps")
def dismiss(context: RequestContext) -> Done:
    chosen = replace(_filter(context), opened_before=context.time("opened_before"))
    which = " ".join(filter(None, map(context.text, ("email_id", *_FILTERS))))
    dismissed = store.dismiss_gaps(context.db, chosen)
    return Done(f"Gaps dismissed: {dismissed:,} ({which or 'all'}).", _back(context))


def _filter(context: RequestContext) -> store.Filter:
    email_id = context.text("email_id")
    return store.Filter(
        context.caller.narrow(context.text("tenant")),
        context.choice("kind", get_args(store.Kind)),
        context.choice("diagnosis", _DIAGNOSES),
        [email_id] if email_id else None,
        recipient=context.fields.get("recipient"),
    )


def _back(context: RequestContext) -> str:
    return url("/gaps", **{name: context.text(name) for name in _FILTERS})
