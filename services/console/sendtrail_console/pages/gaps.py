"""Gaps, and events that reached no tenant."""

from dataclasses import replace
from datetime import timedelta
from typing import get_args

from sendtrail.domain.gaps import store
from sendtrail.domain.recovery import checkpoint, diagnosis
from sendtrail.domain.recovery.completeness import read_completeness
from sendtrail.domain.routing.unrouted_events import list_unrouted
from sendtrail.errors import SendtrailError
from sendtrail.infra.consuming.positions import is_stale, read_watermark
from sendtrail_console.context import Done
from sendtrail_console.context import Page
from sendtrail_console.context import Routes
from sendtrail_console.context import Visit
from sendtrail_console.context import one_page
from sendtrail_console.context import url

routes = Routes()

_FILTERS = ("tenant", "kind", "diagnosis")
_DIAGNOSES = ("event_lost", "mail_stuck", "canceled", "not_found", "unclear")
# A send's own event may be older than the wait that we know of.
_LOOK_BACK = timedelta(hours=1)


@routes.view("/gaps")
def gaps(visit: Visit) -> Page:
    chosen, watermark = _filter(visit), read_watermark(visit.db, "gap-monitor")
    at = visit.time("after")
    page = replace(
        chosen, after=(at, visit.text("id") or "", visit.text("to") or "") if at else None
    )
    rows, last = one_page(lambda most: store.list_gaps(visit.db, most, page))
    values = {
        "gaps": rows,
        "total": sum(store.count_gaps(visit.db, chosen).values()),
        "later": last
        and visit.link(after=last["since"], id=last["email_id"], to=last["recipient"]),
        "filters": {name: visit.text(name) or "" for name in _FILTERS},
        "kinds": get_args(store.Kind),
        "diagnoses": _DIAGNOSES,
        "watermark": watermark,
        "stale": is_stale(watermark),
    }
    return Page("gaps.html", values)


@routes.change("/gaps/recover", "Recover gaps")
def recover(visit: Visit) -> Done:
    db, chosen = visit.db, _filter(visit)
    if cause := read_completeness(db).detail:
        raise SendtrailError(cause)
    if not (oldest := list(store.list_gaps(db, 1000, chosen))):
        raise SendtrailError("The gap has closed meanwhile.")
    checkpoint.check_again(db, since := oldest[0]["since"] - _LOOK_BACK)
    diagnosis.ask_soon(db, [gap["email_id"] for gap in oldest])
    return Done(
        f"Resend's list is being checked again from {since:%Y-%m-%d %H:%M} UTC.", _back(visit)
    )


@routes.change("/gaps/dismiss", "Dismiss gaps")
def dismiss(visit: Visit) -> Done:
    chosen = replace(_filter(visit), opened_before=visit.time("opened_before"))
    which = " ".join(filter(None, map(visit.text, ("email_id", *_FILTERS))))
    dismissed = store.dismiss_gaps(visit.db, chosen)
    return Done(f"Gaps dismissed: {dismissed:,} ({which or 'all'}).", _back(visit))


@routes.view("/unrouted")
def unrouted(visit: Visit) -> Page:
    dead = bool(visit.text("dead"))
    position, offset = visit.number("position"), visit.number("offset")
    before = None if position is None or offset is None else (position, offset)
    rows, last = one_page(lambda most: list_unrouted(visit.db, most, dead=dead, before=before))
    older = last and visit.link(position=last["position_id"], offset=last["record_offset"])
    return Page("unrouted.html", {"events": rows, "dead": dead, "older": older})


def _filter(visit: Visit) -> store.Filter:
    email_id = visit.text("email_id")
    return store.Filter(
        visit.text("tenant"),
        visit.choice("kind", get_args(store.Kind)),
        visit.choice("diagnosis", _DIAGNOSES),
        [email_id] if email_id else None,
        recipient=visit.fields.get("recipient"),
    )


def _back(visit: Visit) -> str:
    return url("/gaps", **{name: visit.text(name) for name in _FILTERS})
