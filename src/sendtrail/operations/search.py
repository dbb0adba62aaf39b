"""Finding what a person has typed, and the events that go with it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal

from sendtrail.domain.archive import queries
from sendtrail.domain.archive.queries import Filter
from sendtrail.domain.events.model import data_in
from sendtrail.domain.sending import log
from sendtrail.errors import SendtrailError
from sendtrail.infra.database import Database, Row
from sendtrail.infra.text import normal_address, storable

_MOST_MESSAGES = 100


@dataclass(frozen=True)
class Hit:
    kind: Literal["address", "email", "event", "message"]
    id: str
    message: Row | None = None


def resolve(db: Database, text: str) -> list[Hit]:
    """Take an address, an email id, an event id, a message id or an idempotency key."""
    if not (text := storable(text.strip(), 500)):
        return []
    by_key = log.Filter(idempotency_key=text)
    found = [
        m for f in (log.Filter([text]), by_key) for m in log.list_messages(db, _MOST_MESSAGES, f)
    ]
    hits = [Hit("message", message["id"], message) for message in found]
    if "@" in text:
        return [Hit("address", normal_address(text)), *hits]
    if queries.find_event(db, text):
        hits.append(Hit("event", text))
    for email_id in dict.fromkeys([text, text.lower()]):
        events = list(queries.list_events(db, 1, Filter(email_ids=[email_id])))
        if events or list(log.list_messages(db, 1, log.Filter(email_id=email_id))):
            hits.append(Hit("email", email_id))
    return hits


def narrowed_to(db: Database, chosen: Filter, text: str) -> Filter:
    """Add to a filter whatever the text names."""
    hits = resolve(db, text)
    for hit in hits:
        if hit.kind == "address" and len(hits) == 1:  # Otherwise it is an idempotency key too.
            return replace(chosen, address=hit.id)
        if hit.kind == "event":
            return replace(chosen, event_id=hit.id)
    ids = [
        hit.message["email_id"] if hit.message else hit.id for hit in hits if hit.kind != "address"
    ]
    return replace(
        chosen, email_ids=[id_ for id_ in ids if id_ in (chosen.email_ids or [id_]) and id_]
    )


def full_type(given: str | None) -> str | None:
    """Take `bounced` for `email.bounced`."""
    return f"email.{given.lower().replace(' ', '_')}" if given and "." not in given else given


def parse_tags(pairs: Iterable[str]) -> dict[str, str]:
    tags = {}
    for pair in pairs:
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not (name and equals):
            raise SendtrailError(f"{pair!r} is not a tag, such as category=receipt.")
        tags[storable(name)] = storable(value)
    return tags


def find_events(
    db: Database,
    limit: int | None,
    chosen: Filter,
    subject: str = "",
    *,
    oldest_first: bool = False,
) -> Iterator[Row]:
    """Yield events with their bodies and subjects. A subject is matched in part, in any case."""
    rows = queries.list_events(
        db, None if subject else limit, chosen, with_bodies=True, oldest_first=oldest_first
    )
    try:
        described = (row | {"subject": subject_in(data_in(row["body"]))} for row in rows)
        yield from islice((r for r in described if has_subject(r["subject"], subject)), limit)
    finally:
        rows.close()


def subject_in(data: dict[str, Any]) -> str | None:
    mail = nested if isinstance(nested := data.get("email"), dict) else data  # as in inbox events
    return storable(subject, 1000) if isinstance(subject := mail.get("subject"), str) else None


def has_subject(subject: str | None, part: str) -> bool:
    return part.strip().casefold() in (subject or "").casefold()
