"""The search box, the list of events, and the pages of an address, an email and an event."""

import json
from contextlib import suppress
from dataclasses import replace

import msgspec

from sendtrail.domain.archive import queries
from sendtrail.domain.archive.queries import Filter
from sendtrail.infra.text import normal_address
from sendtrail.operations.masking import find_masked_events
from sendtrail.operations.search import (
    Hit,
    find_events,
    full_type,
    narrowed_to,
    parse_tags,
    resolve,
)
from sendtrail.operations.timeline import history, timeline
from sendtrail_console.context import PAGE_ROWS
from sendtrail_console.context import MissingError
from sendtrail_console.context import Page
from sendtrail_console.context import Redirect
from sendtrail_console.context import Routes
from sendtrail_console.context import Visit
from sendtrail_console.context import one_page
from sendtrail_console.context import url

routes = Routes()

# No index serves a tag or a subject, so one page looks through only so many events.
_SCANNED_FOR_A_TAG, _SCANNED_FOR_A_SUBJECT = 50_000, 5000


@routes.view("/search")
def search(visit: Visit) -> Page | Redirect:
    if not (text := visit.text("q")):
        return Redirect("/events")
    hits = resolve(visit.db, text)
    if len(hits) == 1:
        return Redirect(_place_of(visit, hits[0]))
    links = [(hit, _place_of(visit, hit)) for hit in hits]
    return Page("search.html", {"q": text, "hits": links}, 200 if hits else 404)


@routes.view("/events")
def events(visit: Visit) -> Page:
    chosen, subject = _filter(visit), visit.text("subject") or ""
    if before := visit.time("before"):
        chosen = replace(chosen, before=(before, visit.text("id") or ""))
    reached = None
    if text := visit.text("q"):
        chosen = narrowed_to(visit.db, chosen, text)
    elif subject or chosen.tags:
        most = _SCANNED_FOR_A_SUBJECT if subject else _SCANNED_FOR_A_TAG
        reached = queries.time_of_nth(visit.db, chosen, most)
        chosen = replace(chosen, since=reached or chosen.since)
    find = find_masked_events if visit.masked else find_events
    rows, last = one_page(lambda most: find(visit.db, most, chosen, subject))
    older = last and visit.link(before=last["received_at"], id=last["event_id"])
    further = None if last or not reached else visit.link(before=reached, id=None)
    return Page(
        "events.html", {"events": rows, "older": older, "further": further, "reached": reached}
    )


@routes.view("/address")
def address(visit: Visit) -> Page:
    chosen = replace(_filter(visit), address=normal_address(visit.required("address")))
    start = visit.number("start") or 0
    subject, rows = visit.text("subject") or "", slice(start, start + PAGE_ROWS)
    found = history(visit.db, chosen, subject, rows, masked=visit.masked)
    older = found.older_than and visit.link(until=found.older_than, start=None)
    if found.total > start + PAGE_ROWS:
        older = visit.link(start=start + PAGE_ROWS)
    return Page("address.html", {"history": found, "older": older})


@routes.view("/email")
def email(visit: Visit) -> Page:
    email_id, message_id = visit.text("id"), visit.text("message")
    found = timeline(visit.db, email_id=email_id, message_id=message_id, masked=visit.masked)
    if not found:
        raise MissingError("The archive and the message log have no such email.")
    message = found.message or {}
    variables = json.dumps(message.get("variables"), indent=2, ensure_ascii=False)
    return Page("email.html", {"timeline": found, "variables": variables})


@routes.view("/event")
def event(visit: Visit) -> Page:
    if not (found := queries.find_event(visit.db, visit.required("id"))):
        raise MissingError("The archive has no such event.")
    body = found.pop("body")
    with suppress(RecursionError, ValueError):
        body = body if visit.text("exact") or not found["type"] else msgspec.json.format(body)
    shown = body.decode(errors="backslashreplace") if visit.person.is_admin else None
    return Page("event.html", {"event": found, "body": shown})


def _filter(visit: Visit) -> Filter:
    tags = parse_tags((visit.text("tag") or "").replace(",", " ").split())
    return Filter(
        visit.text("tenant"),
        full_type(visit.text("type")),
        tags,
        visit.time("since"),
        visit.time("until"),
    )


def _place_of(visit: Visit, hit: Hit) -> str:
    if hit.kind == "address":
        return url("/address", address=hit.id)
    if hit.kind == "message":
        return url("/email", message=hit.id)
    email_id = (
        hit.id
        if hit.kind == "email"
        else (queries.find_event(visit.db, hit.id) or {}).get("email_id")
    )
    return url("/email", id=email_id) if email_id else url("/event", id=hit.id)
