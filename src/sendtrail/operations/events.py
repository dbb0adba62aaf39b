"""Listing, showing and exporting archived events."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from sendtrail.domain.addresses.normalizing import normal_address
from sendtrail.domain.archive import queries
from sendtrail.domain.archive.model import (
    ArchivedEvent,
    EventWithBinaryBody,
    EventWithBody,
    subject_in,
    with_body,
    without_body,
)
from sendtrail.domain.archive.queries import Filter, position_of
from sendtrail.infra.database import Row
from sendtrail.operations.caller import Caller, Context, no_such
from sendtrail.operations.masking import mask, mask_tags
from sendtrail.operations.operation import Request, Time, query
from sendtrail.operations.paging import Page, PageRequest, Total, cursor_of
from sendtrail.operations.search import Name, narrowed_to, parse_tags
from sendtrail.resend.event_types import full_type

# No index serves a tag or a subject, so a page ends early when it reaches one of these limits.
_MOST_READ = 20_000
_MOST_SECONDS = 1.0
_MOST_BYTES = 16 * 2**20
_MOST_COUNTED = 10_000


def _in_utc(moment: datetime) -> datetime:
    if not 1900 <= moment.year < 9999:
        raise ValueError("its year is not between 1900 and 9998")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


Moment = Annotated[Time, AfterValidator(_in_utc)]
type FullEvent = EventWithBody | EventWithBinaryBody


class EventFilters(Request):
    tenant: Name | None = None
    type: Name | None = None
    """Such as `email.bounced`, or `bounced`, in any letter case."""
    tags: list[Name] = Field([], max_length=50)
    """Each as `name=value`. All must match."""
    subject: Name = ""
    """Any part of the subject, in any letter case."""
    since: Moment | None = None
    """Received at or after this time. It can also be an age, such as `2h`."""
    until: Moment | None = None
    """Received before this time."""

    def filter_for(self, caller: Caller) -> Filter:
        kind, tags = self.type and full_type(self.type), parse_tags(self.tags)
        return Filter(caller.narrow(self.tenant), kind, tags, self.since, self.until)


class CountEvents(EventFilters):
    recipient: Name | None = None
    email_id: Name | None = None
    search: Name | None = None
    """An address, its start or its domain; an email, event or message id; or an idempotency key."""
    created_since: Moment | None = None
    """Created at Resend at or after this time. Rates and counts date an event in this way."""
    created_until: Moment | None = None
    """Created at Resend before this time."""

    def chosen(self, context: Context) -> Filter:
        chosen = replace(
            self.filter_for(context.caller),
            address=None if self.recipient is None else normal_address(self.recipient),
            email_ids=None if self.email_id is None else [self.email_id],
            created_since=self.created_since,
            created_until=self.created_until,
        )
        return chosen if self.search is None else narrowed_to(context, chosen, self.search)


class ListEvents(CountEvents, PageRequest):
    pass


class EventId(Request):
    id: Name
    """The webhook's `svix-id`."""


@query("events:read", for_tenants=True)
def list_events(context: Context, request: ListEvents) -> Page[ArchivedEvent]:
    """List archived events, the last received first.

    A page can be short or empty and still have a `next`. Only a null `next` ends the list.
    """
    return _page(context, request, without_body, oldest_first=False)


@query("events:read", for_tenants=True)
def count_events(context: Context, request: CountEvents) -> Total:
    """Count the events that match. It stops at 10,000, or sooner if no index serves a filter."""
    if request.subject:
        from_start = {"after": None, "limit": _MOST_COUNTED}
        listed = ListEvents.parse(dict(request)).model_copy(update=from_start)
        page = _page(context, listed, lambda row, subject: None, oldest_first=False)
        return Total(len(page.data), more=bool(page.next))
    count, read = queries.count_events(context.db, request.chosen(context), _MOST_COUNTED)
    return Total(count, more=read == _MOST_COUNTED)


@query("events:read", for_tenants=True)
def export_events(context: Context, request: ListEvents) -> Page[FullEvent]:
    """List archived events with their bodies, the first received first.

    A page can be short or empty and still have a `next`. Only a null `next` ends the list.
    """
    return _page(context, request, with_body, oldest_first=True)


@query("events:read", for_tenants=True)
def get_event(context: Context, request: EventId) -> FullEvent:
    """Return an event with its body, which is in `body_base64` if it is not UTF-8."""
    chosen = Filter(context.caller.reach, event_id=request.id.strip())
    for row in queries.list_events(context.db, 1, chosen):
        return with_body(row, _hide_and_describe(context.caller, row))
    raise no_such("event", request.id)


def visible_subject(caller: Caller, subject: str | None) -> str | None:
    """A search matches this, or a viewer could guess a code digit by digit."""
    return mask(subject) if caller.masked else subject


def has_subject(subject: str | None, part: str) -> bool:
    return part.strip().casefold() in (subject or "").casefold()


def _hide_and_describe(caller: Caller, row: Row) -> str | None:
    """Return the subject, and take out of a viewer's row whatever can hold a code or a link."""
    subject = visible_subject(caller, subject_in(row["body"]))
    if caller.masked:
        row["body"], row["tags"] = None, mask_tags(row["tags"])
    return subject


def _page[Event](
    context: Context,
    request: ListEvents,
    build: Callable[[Row, str | None], Event],
    *,
    oldest_first: bool,
) -> Page[Event]:
    after = request.last_key(tuple[datetime, str])
    chosen = replace(request.chosen(context), after=after, oldest_first=oldest_first)
    part, limit = request.subject, request.limit
    deadline = time.monotonic() + min(_MOST_SECONDS, context.time_limit / 4)
    most_read = _MOST_READ if part or chosen.unindexed() else limit + 1
    rows = queries.scan(context.db, most_read if part else limit + 1, chosen, most_read)
    events, size, last = list[Event](), 0, dict[str, Any]()
    with closing(rows):
        for row in rows:
            if len(events) == limit or size > _MOST_BYTES or (last and time.monotonic() > deadline):
                break
            last, length = row, len(row["body"])
            subject = _hide_and_describe(context.caller, row)
            if row["matches"] and (not part or has_subject(subject, part)):
                events.append(build(row, subject))
                size += length
        else:
            if last.get("number") != most_read:
                return Page(events, None)
    return Page(events, cursor_of(position_of(last)))
