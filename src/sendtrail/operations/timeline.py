"""What happened to an email."""

from dataclasses import dataclass, replace
from datetime import datetime

from sendtrail.domain.archive.model import subject_in
from sendtrail.domain.archive.queries import Filter, list_events
from sendtrail.domain.events.model import data_in
from sendtrail.domain.gaps import dismissals
from sendtrail.domain.gaps import store as gap_store
from sendtrail.domain.recovery.diagnosis import follow_scheduled
from sendtrail.domain.sending import queries as log
from sendtrail.domain.sending.outcomes import most_telling, rank, time_of
from sendtrail.infra.database import Row
from sendtrail.infra.text import storable
from sendtrail.operations.caller import Context, no_such
from sendtrail.operations.masking import host_only, mask, mask_links, mask_tags
from sendtrail.operations.messages import as_seen_in_detail
from sendtrail.operations.operation import Request, query
from sendtrail.operations.search import Name

_MOST_EVENTS = 1000
_DETAILS = {
    "bounce": ("type", "subType", "message"),
    "failed": ("reason",),
    "suppressed": ("message",),
}


@dataclass(frozen=True)
class Entry:
    at: datetime
    what: str  # an event's type, or a step of our own message
    recipients: list[str]
    detail: str | None = None
    link: str | None = None  # that was clicked
    event_id: str | None = None
    source: str | None = None


@dataclass(frozen=True)
class Timeline:
    email_id: str | None
    subject: str | None
    sender: str | None
    tenant: str | None
    tags: dict[str, str]
    outcomes: dict[str, str]  # by recipient
    entries: list[Entry]
    message: log.MessageDetail | None
    gaps: list[gap_store.Gap]
    asking_resend: bool  # whether this scheduled email was canceled. Ask again in a moment.


class EmailId(Request):
    id: Name
    """Resend's id of the email, or our id of the message."""


@query("events:read", for_tenants=True)
def get_email(context: Context, request: EmailId) -> Timeline:
    """Return an email's timeline, with its first 1,000 events, its message and its open gaps.

    An API key gets neither the contents nor the variables of a live message.
    """
    given = request.id.strip()
    for name in dict.fromkeys([given, given.lower()]):
        if found := _timeline(context, name):
            return _masked(found) if context.caller.masked else found
    raise no_such("email", request.id)


def _timeline(context: Context, name: str) -> Timeline | None:
    db, caller = context.db, context.caller
    sent = log.Filter(caller.reach, mode=caller.mode)
    stored = log.find_message(db, replace(sent, ids=[name])) or log.find_message(
        db, replace(sent, email_id=name)
    )
    email_id = stored.email_id if stored else name
    ids = [email_id] if email_id else []
    events = list_events(db, _MOST_EVENTS, Filter(caller.reach, email_ids=ids, oldest_first=True))
    if not (events or stored):
        return None
    entries = [*map(_entry, events)]
    outcomes = {
        address: most_telling([e for e in events if address in e["recipients"]])["type"]
        for address in dict.fromkeys(r for event in events for r in event["recipients"])
    }
    is_scheduled = bool(events) and most_telling(events)["type"] == "email.scheduled"
    answer = follow_scheduled(db, ids if is_scheduled else []).get(email_id or "")
    if answer and answer.canceled_by:
        outcomes = dict.fromkeys(outcomes, "canceled")
        detail = "at Resend, which said so at this time"
        entries.append(Entry(answer.canceled_by, "canceled", list(outcomes), detail))
    for (_, recipient), at in dismissals.times_of(db, caller.reach, ids).items():
        entries.append(Entry(at, "gap_dismissed", [recipient], "The missing event has not come."))
    entries.sort(key=lambda entry: (entry.at, rank(entry.what)))
    message, subject, sender, tenant, tags = None, None, None, None, {}
    if stored:
        message = as_seen_in_detail(db, caller, stored)
        entries = _steps(message) + entries
        outcomes = dict.fromkeys(message.recipients, message.state) | outcomes
        outcomes |= dict.fromkeys(message.left_out, "suppressed")
        # A viewer gets the subject masked, and a key only what it may see of the contents.
        email = (stored if caller.masked else message).email or {}
        subject, sender, tenant = email.get("subject"), email.get("from"), message.tenant
    if events:
        body, tenant, tags = events[0]["body"], events[0]["tenant"], events[0]["tags"]
        subject, sender = subject_in(body), data_in(body).get("from")
    gaps = list(gap_store.find_gaps(db, 200, gap_store.Filter(caller.reach, email_ids=ids)))
    return Timeline(
        *(email_id, subject, _text(sender), tenant, tags, outcomes, entries, message, gaps),
        asking_resend=bool(answer and answer.is_awaited),
    )


def _masked(found: Timeline) -> Timeline:
    entries = [
        replace(e, link=e.link and host_only(e.link), detail=masked_detail(e.detail, found.subject))
        for e in found.entries
    ]
    return replace(found, subject=mask(found.subject), tags=mask_tags(found.tags), entries=entries)


def masked_detail(detail: str | None, subject: str | None) -> str | None:
    """A mail server's refusal can quote the subject or a link."""
    return detail and mask_links(detail.replace(subject or "", mask(subject) or ""))


def _steps(message: log.Message) -> list[Entry]:
    journey = message.journey_id and f"journey {message.journey_id}, step {message.step}"
    steps = [Entry(message.created_at, "requested", message.recipients, journey)]
    to = [address for address in message.recipients if address not in message.left_out]
    if message.left_out:
        at = message.accepted_at or message.ended_at or message.due_at
        steps.append(Entry(at, "suppressed", message.left_out, "left out of the email"))
    if message.accepted_at:
        steps.append(Entry(message.accepted_at, "accepted", to, "by Resend"))
    else:
        steps.append(Entry(message.ended_at or message.due_at, message.state, to, message.reason))
    return steps


def detail_of(event: Row) -> str | None:
    """Return why an email bounced, failed or was suppressed."""
    data = data_in(event["body"])
    details = [
        text
        for name, fields in _DETAILS.items()
        if isinstance(data.get(name), dict)
        for text in map(_text, map(data[name].get, fields))
        if text
    ]
    return " · ".join(details) or None


def _entry(event: Row) -> Entry:
    click = data_in(event["body"]).get("click")
    return Entry(
        *(time_of(event), event["type"], event["recipients"], detail_of(event)),
        _text(click.get("link")) if isinstance(click, dict) else None,
        *(event["event_id"], event["source"]),
    )


def _text(value: object) -> str | None:
    return storable(value, 2000) if isinstance(value, str) else None
