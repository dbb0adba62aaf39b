"""The search box, the list of events, and the pages of an address, an email and an event."""

import json
from contextlib import suppress

import msgspec

from sendtrail.operations import search as searching
from sendtrail.operations.events import EventId, ListEvents, get_event, list_events
from sendtrail.operations.history import GetAddressHistory, get_address_history
from sendtrail.operations.timeline import EmailId, get_email
from sendtrail_console.context import PAGE_ROWS, Page, Redirect, RequestContext, Routes, url

routes = Routes()


@routes.view("/search")
def search(context: RequestContext) -> Page | Redirect:
    if not (text := context.text("q")):
        return Redirect("/events")
    hits = searching.search(context, searching.Search.parse({"q": text})).hits
    if len(hits) == 1:
        return Redirect(_place_of(hits[0]))
    links = [(hit, _place_of(hit)) for hit in hits]
    return Page("search.html", {"q": text, "hits": links}, 200 if hits else 404)


@routes.view("/events")
def events(context: RequestContext) -> Page:
    page = list_events(context, ListEvents.parse(_filters(context) | {"search": context.text("q")}))
    older = page.next and context.link(after=page.next)
    values = {"events": page.data, "older": older, "is_full": len(page.data) == PAGE_ROWS}
    return Page("events.html", values)


@routes.view("/address")
def address(context: RequestContext) -> Page:
    request = GetAddressHistory.parse(_filters(context) | {"address": context.text("address")})
    found = get_address_history(context, request)
    older = found.next and context.link(after=found.next)
    return Page("address.html", {"history": found, "older": older})


@routes.view("/email")
def email(context: RequestContext) -> Page:
    found = get_email(context, EmailId.parse({"id": context.text("id") or context.text("message")}))
    variables = json.dumps(found.message and found.message.variables, indent=2, ensure_ascii=False)
    return Page("email.html", {"timeline": found, "variables": variables})


@routes.view("/event")
def event(context: RequestContext) -> Page:
    found = get_event(context, EventId.parse({"id": context.text("id")}))
    if (body := found.raw_body()) and found.type and not context.text("exact"):
        with suppress(RecursionError, ValueError):
            body = msgspec.json.format(body)
    shown = None if body is None else body.decode(errors="backslashreplace")
    return Page("event.html", {"event": found, "body": shown})


def _filters(context: RequestContext) -> dict[str, object]:
    names = ("tenant", "type", "subject", "since", "until", "after")
    tags = (context.text("tag") or "").replace(",", " ").split()
    return {**{name: context.text(name) for name in names}, "tags": tags, "limit": PAGE_ROWS}


def _place_of(hit: searching.Hit) -> str:
    if hit.kind == "address":
        return url("/address", address=hit.id)
    if hit.kind == "message":
        return url("/email", message=hit.id)
    return url("/email", id=hit.email_id) if hit.email_id else url("/event", id=hit.id)
