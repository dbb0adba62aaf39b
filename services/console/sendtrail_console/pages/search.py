"""The search box, the list of events, and the pages of an address, an email and an event."""

import json
from contextlib import suppress
from functools import partial

import msgspec

from sendtrail.domain.addresses.searching import read_search
from sendtrail.operations import search as searching
from sendtrail.operations.events import EventId, ListEvents, count_events, get_event, list_events
from sendtrail.operations.history import GetAddressHistory, get_address_history
from sendtrail.operations.paging import Total
from sendtrail.operations.search import Hit, ListAddresses
from sendtrail.operations.timeline import EmailId, get_email
from sendtrail_console import filters
from sendtrail_console.context import PAGE_ROWS, Page, Redirect, RequestContext, Routes, url
from sendtrail_console.paging import pager

routes = Routes()


@routes.view("/search")
def search(context: RequestContext) -> Page | Redirect:
    if not (text := context.text("q")):
        return Redirect("/events")
    if after := context.text("after"):
        page = searching.list_addresses(context, ListAddresses.parse({"q": text, "after": after}))
        hits, cursor = [Hit("address", known.address) for known in page.data], page.next
    else:
        found = searching.search(context, searching.Search.parse({"q": text}))
        hits, cursor = found.hits, found.next
        if len(hits) == 1:
            return Redirect(_place_of(hits[0], text))
    addresses = [hit.id for hit in hits if hit.kind == "address"]
    values = {
        "q": text,
        "addresses": addresses,
        "named": [(hit, _place_of(hit, text)) for hit in hits if hit.kind != "address"],
        "pager": pager(context, len(addresses), cursor),
    }
    return Page("search.html", values, 200 if hits else 404)


@routes.view("/events")
def events(context: RequestContext) -> Page:
    more = {"search": context.text("q"), "created_since": context.text("created_since")}
    page = list_events(context, request := ListEvents.parse(_filters(context) | more))
    total = partial(count_events, context, request)
    values = {
        "events": page.data,
        "pager": pager(context, len(page.data), page.next, total),
        "created_since": request.created_since,
    }
    return Page("events.html", values | _choices(context))


@routes.view("/address")
def address(context: RequestContext) -> Page | Redirect:
    request = GetAddressHistory.parse(_filters(context) | {"address": context.text("address")})
    found = get_address_history(context, request)
    is_whole = read_search(request.address).address == found.address
    if not (is_whole or found.mail or found.suppression or context.text("q")):
        return Redirect(url("/search", q=request.address))
    # Its total leaves out what lies beyond the events that were read.
    total = Total(found.total, more=bool(found.older_than))
    place = pager(context, len(found.mail), found.next, lambda: total)
    return Page("address.html", {"history": found, "pager": place} | _choices(context))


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
    return {
        **{name: context.text(name) for name in ("type", "subject", "after")},
        **filters.period(context),
        "tenant": filters.tenant(context),
        "tags": filters.words(context, "tag"),
        "limit": PAGE_ROWS,
    }


def _choices(context: RequestContext) -> dict[str, object]:
    return {"tenants": filters.tenant_names(context), "types": filters.EVENT_TYPES}


def _place_of(hit: Hit, typed: str) -> str:
    """`q` keeps what was typed in the search box."""
    if hit.kind == "address":
        return url("/address", address=hit.id, q=typed)
    if hit.kind == "message":
        return url("/email", message=hit.id, q=typed)
    return url("/email" if hit.email_id else "/event", id=hit.email_id or hit.id, q=typed)
