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
from sendtrail_console.context import (
    PAGE_ROWS,
    MissingError,
    Page,
    Redirect,
    RequestContext,
    Routes,
    one_page,
    url,
)

routes = Routes()

# No index serves a tag or a subject, so one page looks through only so many events.
_SCANNED_FOR_A_TAG, _SCANNED_FOR_A_SUBJECT = 50_000, 5000


@routes.view("/search")
def search(context: RequestContext) -> Page | Redirect:
    if not (text := context.text("q")):
        return Redirect("/events")
    hits = resolve(context.db, text)
    if len(hits) == 1:
        return Redirect(_place_of(context, hits[0]))
    links = [(hit, _place_of(context, hit)) for hit in hits]
    return Page("search.html", {"q": text, "hits": links}, 200 if hits else 404)


@routes.view("/events")
def events(context: RequestContext) -> Page:
    chosen, subject = _filter(context), context.text("subject") or ""
    if before := context.time("before"):
        chosen = replace(chosen, before=(before, context.text("id") or ""))
    reached = None
    if text := context.text("q"):
        chosen = narrowed_to(context.db, chosen, text)
    elif subject or chosen.tags:
        most = _SCANNED_FOR_A_SUBJECT if subject else _SCANNED_FOR_A_TAG
        reached = queries.time_of_nth(context.db, chosen, most)
        chosen = replace(chosen, since=reached or chosen.since)
    find = find_masked_events if context.masked else find_events
    rows, last = one_page(lambda most: find(context.db, most, chosen, subject))
    older = last and context.link(before=last["received_at"], id=last["event_id"])
    further = None if last or not reached else context.link(before=reached, id=None)
    return Page(
        "events.html", {"events": rows, "older": older, "further": further, "reached": reached}
    )


@routes.view("/address")
def address(context: RequestContext) -> Page:
    chosen = replace(_filter(context), address=normal_address(context.required("address")))
    start = context.number("start") or 0
    subject, rows = context.text("subject") or "", slice(start, start + PAGE_ROWS)
    found = history(context.db, chosen, subject, rows, masked=context.masked)
    older = found.older_than and context.link(until=found.older_than, start=None)
    if found.total > start + PAGE_ROWS:
        older = context.link(start=start + PAGE_ROWS)
    return Page("address.html", {"history": found, "older": older})


@routes.view("/email")
def email(context: RequestContext) -> Page:
    email_id, message_id = context.text("id"), context.text("message")
    found = timeline(context.db, email_id=email_id, message_id=message_id, masked=context.masked)
    if not found:
        raise MissingError("The archive and the message log have no such email.")
    message = found.message or {}
    variables = json.dumps(message.get("variables"), indent=2, ensure_ascii=False)
    return Page("email.html", {"timeline": found, "variables": variables})


@routes.view("/event")
def event(context: RequestContext) -> Page:
    if not (found := queries.find_event(context.db, context.required("id"))):
        raise MissingError("The archive has no such event.")
    body = found.pop("body")
    with suppress(RecursionError, ValueError):
        body = body if context.text("exact") or not found["type"] else msgspec.json.format(body)
    shown = body.decode(errors="backslashreplace") if context.person.is_admin else None
    return Page("event.html", {"event": found, "body": shown})


def _filter(context: RequestContext) -> Filter:
    tags = parse_tags((context.text("tag") or "").replace(",", " ").split())
    return Filter(
        context.text("tenant"),
        full_type(context.text("type")),
        tags,
        context.time("since"),
        context.time("until"),
    )


def _place_of(context: RequestContext, hit: Hit) -> str:
    if hit.kind == "address":
        return url("/address", address=hit.id)
    if hit.kind == "message":
        return url("/email", message=hit.id)
    email_id = (
        hit.id
        if hit.kind == "email"
        else (queries.find_event(context.db, hit.id) or {}).get("email_id")
    )
    return url("/email", id=email_id) if email_id else url("/event", id=hit.id)
