"""What happened to the mail for an address."""

from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Annotated

import msgspec
from pydantic import Field

from sendtrail.domain.addresses.normalizing import normal_address
from sendtrail.domain.archive.model import subject_in
from sendtrail.domain.archive.queries import Filter, list_events, scan
from sendtrail.domain.events.own import MESSAGE_PREFIX
from sendtrail.domain.events.tags import MESSAGE_TAG
from sendtrail.domain.gaps import dismissals
from sendtrail.domain.gaps import store as gap_store
from sendtrail.domain.recovery.completeness import Completeness, read_completeness
from sendtrail.domain.recovery.diagnosis import follow_scheduled
from sendtrail.domain.sending import queries as log
from sendtrail.domain.sending.outcomes import most_telling, rank
from sendtrail.domain.suppressions.store import Suppression, find_suppression
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.infra.database import Row
from sendtrail.operations.caller import Context
from sendtrail.operations.events import EventFilters, has_subject, visible_subject
from sendtrail.operations.operation import query
from sendtrail.operations.paging import PageRequest, cursor_of
from sendtrail.operations.search import Name
from sendtrail.operations.timeline import detail_of, masked_detail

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
    detail: str | None = None  # why it bounced or failed
    gap: gap_store.Gap | None = None  # that is open
    gap_dismissed_at: datetime | None = None
    asking_resend: bool = False  # whether this scheduled email was canceled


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
    emails = {line.email_id: line for line in mail[start:end] if line.email_id}
    _sum_up(context, address, emails)
    _add_gaps(context, address, emails)
    following = (until or asked_at, end) if end < len(mail) else older_than and (older_than, 0)
    return History(
        *(address, mail[start:end], len(mail), older_than, find_suppression(db, reach, address)),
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
                # Our own event of a message's end gives way to the message.
                is_own = (event["type"] or "").startswith(MESSAGE_PREFIX)
                about = event["tags"].get(MESSAGE_TAG) if is_own else email_id
                line = lines.setdefault(about or event["event_id"], first)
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
            state = "suppressed" if chosen.address in m.left_out else m.state
            lines[m.id] = Mail(
                m.created_at, state, subject, m.tenant, m.email_id, m.id, None, m.mode, m.reason
            )
    return messages[-1].created_at if len(messages) == _AT_ONCE else None


def _sum_up(context: Context, address: str, emails: dict[str, Mail]) -> None:
    """Give each email its outcome by all its events, also those that the filters left out."""
    db, caller, by_email = context.db, context.caller, defaultdict[str, list[Row]](list)
    for event in list_events(db, None, Filter(caller.reach, email_ids=list(emails))):
        if address in event["recipients"]:
            by_email[event["email_id"]].append(event)
    for email_id, events in by_email.items():
        line, telling = emails[email_id], most_telling(events)
        line.types = sorted({event["type"] for event in events}, key=rank)
        line.outcome = telling["type"]
        line.detail = next(filter(None, map(detail_of, [telling, *events])), None)
        if caller.masked:
            line.detail = masked_detail(line.detail, subject_in(telling["body"]))
    scheduled = [id_ for id_, line in emails.items() if line.outcome == "email.scheduled"]
    for email_id, answer in follow_scheduled(db, scheduled).items():
        emails[email_id].asking_resend = answer.is_awaited
        if answer.canceled_by:
            emails[email_id].outcome = "canceled"


def _add_gaps(context: Context, address: str, emails: dict[str, Mail]) -> None:
    db, reach = context.db, context.caller.reach
    chosen = gap_store.Filter(reach, email_ids=list(emails), recipient=address)
    for gap in list(gap_store.find_gaps(db, None, chosen)):
        emails[gap.email_id].gap = gap
    dismissed = dismissals.times_of(db, reach, list(emails))
    for email_id, line in emails.items():
        line.gap_dismissed_at = dismissed.get((email_id, address))
