"""Events that leave the archive, for their age or for a person's sake, and stay out."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from sendtrail.database import Database, delete_oldest, fill_in_matching, transaction
from sendtrail.erasures import erased_among
from sendtrail.events import Event
from sendtrail.raw import RawEvent
from sendtrail_archiver import store
from sendtrail_archiver.redaction import addresses_in, without

_AT_ONCE = 10_000
# Resend can deliver an event again for 30 days.
_IDS_KEPT = timedelta(days=45)


def prune(db: Database, now: datetime, retention: timedelta) -> None:
    with transaction(db):
        db.execute(
            """
            WITH pruned AS (
                DELETE FROM sendtrail.archive WHERE ctid = ANY(ARRAY(
                    SELECT ctid FROM sendtrail.archive WHERE received_at < %s
                    ORDER BY received_at LIMIT %s FOR UPDATE SKIP LOCKED))
                RETURNING event_id, received_at)
            INSERT INTO sendtrail.forgotten SELECT * FROM pruned WHERE received_at >= %s
            ON CONFLICT DO NOTHING
            """,
            [now - retention, _AT_ONCE, now - _IDS_KEPT],
        )
    delete_oldest(db, "forgotten", now - _IDS_KEPT)


def keep_erased_out(
    db: Database, events: list[Event | RawEvent], last_erasure: datetime
) -> list[Event | RawEvent]:
    """Return what may be stored of new events. Some tell of the time before an erasure."""
    suspects = {n: addresses_in(e) for n, e in enumerate(events) if _began_at(e) <= last_erasure}
    erased = erased_among(db, (address for found in suspects.values() for address in found))
    kept, forgotten = [], []
    for number, event in enumerate(events):
        left: Event | RawEvent | None = event
        for address in suspects.get(number, set()) & erased.keys():
            if left and _began_at(event) <= erased[address]:
                left = without(left, address)
        if left:
            kept.append(left)
        else:
            forgotten.append(_id_of(event))
    _forget(db, forgotten)
    return kept


def mentioning(db: Database, address: str, since: datetime | None = None) -> list[str]:
    """Return the ids of events that hold the address anywhere. This reads the whole archive."""
    # A body may spell the rest in several ways, so Postgres only narrows it down.
    pattern = "%".join(["", *re.findall(r"[a-z0-9.-]+", address), ""])
    conditions = {
        "lower(encode(body, 'escape')) LIKE %s": pattern,
        "received_at >= %s": since,
    }
    query = "SELECT event_id FROM sendtrail.archive WHERE {matching}"
    candidates = [event_id for (event_id,) in db.execute(*fill_in_matching(query, conditions))]
    return [_id_of(event) for event in _read(db, candidates) if address in addresses_in(event)]


def erase(db: Database, address: str, event_ids: Sequence[str]) -> tuple[int, int]:
    """Return how many events were removed, and how many that others share were redacted."""
    removed = redacted = 0
    for event_id in event_ids:
        with transaction(db):
            for event in store.read_back(db, [event_id]):
                db.execute("DELETE FROM sendtrail.archive WHERE event_id = %s", [event_id])
                if left := without(event, address):
                    store.add(db, [left])
                    redacted += 1
                else:
                    _forget(db, [event_id])
                    removed += 1
    return removed, redacted


def _read(db: Database, event_ids: Sequence[str]) -> Iterator[Event | RawEvent]:
    for start in range(0, len(event_ids), 100):
        yield from store.read_back(db, event_ids[start : start + 100])


def _forget(db: Database, event_ids: list[str]) -> None:
    if event_ids:
        query = "INSERT INTO sendtrail.forgotten SELECT unnest(%b::text[]) ON CONFLICT DO NOTHING"
        db.execute(query, [event_ids])


def _began_at(event: Event | RawEvent) -> datetime:
    if isinstance(event, RawEvent):
        return event.received_at
    if event.type.startswith("email."):
        return event.email_created_at
    return min(event.created_at or event.raw.received_at, event.raw.received_at)


def _id_of(event: Event | RawEvent) -> str:
    return event.event_id if isinstance(event, RawEvent) else event.raw.event_id
