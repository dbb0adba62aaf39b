"""What happened to an email, and to the mail for an address."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from sendtrail.domain.archive.queries import Filter, list_events
from sendtrail.domain.events.model import data_in
from sendtrail.domain.gaps import store as gap_store
from sendtrail.domain.recovery.completeness import Completeness, read_completeness
from sendtrail.domain.sending import log
from sendtrail.domain.suppressions import store as suppressions
from sendtrail.infra.database import Database, Row
from sendtrail.infra.text import storable
from sendtrail.operations.masking import find_masked_events, host_only, mask, mask_links
from sendtrail.operations.search import find_events, has_subject

MOST_EVENTS = 1000
_MOST_OF_AN_ADDRESS = 3000
_ALL = slice(None)
# What sums an email up, the least telling first.
_SENT = ("scheduled", "sent", "delivery_delayed", "delivered", "opened", "clicked")
_OUTCOMES = [f"email.{name}" for name in (*_SENT, "suppressed", "failed", "bounced", "complained")]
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
    message: Row | None
    gaps: list[Row]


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
    total: int  # of which `mail` may be a part
    older_than: datetime | None  # There is more before this.
    suppression: Row | None
    completeness: Completeness


def timeline(
    db: Database,
    *,
    email_id: str | None = None,
    message_id: str | None = None,
    masked: bool = False,
) -> Timeline | None:
    if email_id:
        ours = list(log.list_messages(db, 1, log.Filter(email_id=email_id)))
        message_id = ours[0]["id"] if ours else None
    message = log.find_message(db, message_id) if message_id else None
    email_id = email_id or (message or {}).get("email_id")
    of_email = Filter(email_ids=[email_id] if email_id else [])
    events = list(find_events(db, MOST_EVENTS, of_email, oldest_first=True))
    if not (events or message):
        return None
    entries = sorted(map(_entry, events), key=lambda entry: (entry.at, _rank(entry.what)))
    outcomes = {
        r: e.what for e in sorted(entries, key=lambda e: _rank(e.what)) for r in e.recipients
    }
    known: dict[str, Any] = {"tags": {}}
    if message:
        entries = _steps(message) + entries
        outcomes = outcomes or {message["recipient"]: message["state"]}
        known = message | (message["email"] or {}) | known
    if events:
        known = events[0] | {"from": data_in(events[0]["body"]).get("from")}
    gaps = list(gap_store.list_gaps(db, 200, gap_store.Filter(email_ids=of_email.email_ids)))
    found = Timeline(
        *(email_id, known.get("subject"), _text(known.get("from")), known["tenant"], known["tags"]),
        *(outcomes, entries, message, gaps),
    )
    return _masked(found) if masked else found


def history(
    db: Database, chosen: Filter, subject: str = "", rows: slice = _ALL, *, masked: bool = False
) -> History:
    """Sum up the latest events and messages of the filter's address, the newest first."""
    address = chosen.address
    assert address is not None
    find = find_masked_events if masked else find_events
    events = list(find(db, _MOST_OF_AN_ADDRESS, chosen, subject))
    sent = log.Filter(tenant=chosen.tenant, to=address, since=chosen.since, until=chosen.until)
    is_for_events = chosen.type or chosen.tags
    messages = [] if is_for_events else log.list_with_subjects(db, _MOST_OF_AN_ADDRESS, sent)
    if masked:
        messages = [message | {"subject": mask(message["subject"])} for message in messages]
    cuts = [
        found[-1][time] + timedelta(microseconds=1)  # Others may have the very same time.
        for found, time in [(events, "received_at"), (messages, "created_at")]
        if len(found) == _MOST_OF_AN_ADDRESS
    ]
    messages = [message for message in messages if has_subject(message["subject"], subject)]
    mail = sorted(_lines(events, messages), key=lambda line: line.at, reverse=True)
    _sum_up(db, address, shown := mail[rows])
    suppression = next(iter(list(suppressions.list_suppressions(db, 1, address=address))), None)
    older_than = max(cuts, default=None)
    return History(address, shown, len(mail), older_than, suppression, read_completeness(db))


def _masked(found: Timeline) -> Timeline:
    subject = mask(found.subject)

    def masked_detail(detail: str) -> str:
        """A mail server's refusal can quote the subject or a link."""
        return mask_links(detail.replace(found.subject or "", subject or ""))

    entries = [
        replace(e, link=e.link and host_only(e.link), detail=e.detail and masked_detail(e.detail))
        for e in found.entries
    ]
    message = found.message and found.message | {"email": None, "variables": None}
    return replace(found, subject=subject, entries=entries, message=message)


def _lines(events: list[Row], messages: list[Row]) -> list[Mail]:
    mail: dict[str, Mail] = {}
    for event in events:
        at, email_id = event["created_at"] or event["received_at"], event["email_id"]
        first = Mail(at, event["type"], event["subject"], event["tenant"], email_id)
        line = mail.setdefault(email_id or event["event_id"], first)
        line.at, line.event_id = min(line.at, at), None if email_id else event["event_id"]
        line.subject = line.subject or event["subject"]
    for message in messages:
        if known := mail.get(message["email_id"]):
            known.message_id = message["id"]
        else:
            mail[message["id"]] = Mail(
                *(message["created_at"], message["state"], message["subject"], message["tenant"]),
                *(message["email_id"], message["id"], None, message["mode"], message["reason"]),
            )
    return list(mail.values())


def _sum_up(db: Database, address: str, mail: list[Mail]) -> None:
    """Give each email its outcome by all its events, also those that the filters left out."""
    by_email = {line.email_id: line for line in mail if line.email_id}
    for event in list_events(db, None, Filter(email_ids=list(by_email))):
        if address in event["recipients"]:
            line = by_email[event["email_id"]]
            line.types = sorted({*line.types, event["type"]}, key=_rank)
            line.outcome = line.types[-1]


def _steps(message: Row) -> list[Entry]:
    to, journey = [message["recipient"]], f"journey {message['journey_id']}, step {message['step']}"
    steps = [Entry(message["created_at"], "requested", to, journey)]
    if message["accepted_at"]:
        steps.append(Entry(message["accepted_at"], "accepted", to, "by Resend"))
    else:
        at = message["ended_at"] or message["due_at"]
        steps.append(Entry(at, message["state"], to, message["reason"]))
    return steps


def _entry(event: Row) -> Entry:
    data = data_in(event["body"])
    details = [
        text
        for name, fields in _DETAILS.items()
        if isinstance(data.get(name), dict)
        for text in map(_text, map(data[name].get, fields))
        if text
    ]
    click = data.get("click")
    return Entry(
        *(event["created_at"] or event["received_at"], event["type"], event["recipients"]),
        " · ".join(details) or None,
        _text(click.get("link")) if isinstance(click, dict) else None,
        *(event["event_id"], event["source"]),
    )


def _rank(event_type: str) -> int:
    return _OUTCOMES.index(event_type) if event_type in _OUTCOMES else -1


def _text(value: object) -> str | None:
    return storable(value, 2000) if isinstance(value, str) else None
