"""What happened to the mail for an address."""

from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Annotated

import msgspec
from pydantic import Field

from sendtrail.domain.addresses.normalizing import normal_address
from sendtrail.domain.archive.model import subject_in
from sendtrail.domain.archive.queries import Filter, list_events, scan
from sendtrail.domain.recovery.completeness import Completeness, read_completeness
from sendtrail.domain.sending import queries as log
from sendtrail.domain.suppressions.store import Suppression, find_suppression
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.operations.caller import Context
from sendtrail.operations.events import EventFilters, has_subject, visible_subject
from sendtrail.operations.operation import query
from sendtrail.operations.paging import PageRequest, cursor_of
from sendtrail.operations.search import Name
from sendtrail.operations.timeline import rank

_AT_ONCE = 3000  # events, and as many messages
_MOST_READ = 50_000
MOST_LINES = 2 * _AT_ONCE
_Cursor = tuple[datetime, Annotated[int, msgspec.Meta(ge=0, le=MOST_LINES)]]


class GetAddressHistory(EventFilters, PageRequest):
    address: Annotated[Name, Field(min_length=1)]
    limit: int = Field(50, ge=1, le=MOST_LINES)


@dataclass
class Mail:
    """One line of an address's history: an email, a message that is none, or other news."""

    at: datetime
    outcome: str
    subject: str | None
    tenant: str | None
    email_id: str | None = None
    message_id: str | None = None
    event_id: str | None = None
    mode: str | None = None
    reason: str | None = None
    types: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class History:
    address: str
    mail: list[Mail]
    total: int  # back to `older_than`, of which `mail` may be a part
    older_than: datetime | None  # There is more before this.
    suppression: Suppression | None
    completeness: Completeness | None  # None for a caller that is bound to a tenant
    next: str | None


@query("events:read", for_tenants=True)
def get_address_history(context: Context, request: GetAddressHistory) -> History:
    """List an address's mail with each email's outcome, the newest first, and its suppression.

    A key that is bound to a tenant sees only a suppression that the tenant's own mail caused.
    """
    db, reach, address = context.db, context.caller.reach, normal_address(request.address)
    until, start = request.last_key(_Cursor) or (request.until, 0)  # type: ignore[arg-type]
    chosen = replace(request.filter_for(context.caller), address=address, until=until)
    asked_at = datetime.now(UTC)
    lines: dict[str, Mail] = {}
    cuts = [add(context, chosen, request.subject, lines) for add in (_add_events, _add_messages)]
    # Others may have the very same time.
    older_than = max((cut + timedelta(microseconds=1) for cut in cuts if cut), default=None)
    mail, end = sorted(lines.values(), key=lambda m: m.at, reverse=True), start + request.limit
    _sum_up(context, address, shown := mail[start:end])
    following = (until or asked_at, end) if end < len(mail) else older_than and (older_than, 0)
    return History(
        *(address, shown, len(mail), older_than, find_suppression(db, reach, address)),
        read_completeness(db) if reach is ALL_TENANTS else None,
        cursor_of(following) if following else None,
    )


def _add_events(
    context: Context, chosen: Filter, part: str, lines: dict[str, Mail]
) -> datetime | None:
    """Return the time at which it stopped, if there may be more."""
    added = 0
    with closing(scan(context.db, _MOST_READ, chosen, _MOST_READ)) as events:
        for event in events:
            subject = visible_subject(context.caller, subject_in(event["body"]))
            received_at: datetime = event["received_at"]
            if event["matches"] and has_subject(subject, part):
                at, email_id = event["created_at"] or received_at, event["email_id"]
                first = Mail(at, event["type"], subject, event["tenant"], email_id)
                line = lines.setdefault(email_id or event["event_id"], first)
                line.at, line.event_id = min(line.at, at), None if email_id else event["event_id"]
                line.subject = line.subject or subject
                added += 1
            if added == _AT_ONCE or event["number"] == _MOST_READ:
                return received_at
    return None


def _add_messages(
    context: Context, chosen: Filter, part: str, lines: dict[str, Mail]
) -> datetime | None:
    if chosen.type or chosen.tags:
        return None
    db, caller = context.db, context.caller
    sent = log.Filter(
        chosen.reach, to=chosen.address, mode=caller.mode, since=chosen.since, until=chosen.until
    )
    messages = list(log.list_messages(db, _AT_ONCE, sent))
    # A subject is part of the contents, which no key gets of a live message.
    subjects = {} if caller.mode == "live" else log.subjects_of(db, [m.id for m in messages])
    for m in messages:
        subject = visible_subject(caller, subjects.get(m.id))
        if known := lines.get(m.email_id or ""):
            known.message_id = m.id
        elif has_subject(subject, part):
            lines[m.id] = Mail(
                m.created_at, m.state, subject, m.tenant, m.email_id, m.id, None, m.mode, m.reason
            )
    return messages[-1].created_at if len(messages) == _AT_ONCE else None


def _sum_up(context: Context, address: str, mail: list[Mail]) -> None:
    """Give each email its outcome by all its events, also those that the filters left out."""
    by_email = {line.email_id: line for line in mail if line.email_id}
    chosen = Filter(context.caller.reach, email_ids=list(by_email))
    for event in list_events(context.db, None, chosen, with_bodies=False):
        if address in event["recipients"]:
            line = by_email[event["email_id"]]
            line.types = sorted({*line.types, event["type"]}, key=rank)
            line.outcome = line.types[-1]
