"""Events that leave the archive, for their age or for a person's sake, and stay out."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from sendtrail.domain.archive import store
from sendtrail.domain.archive.queries import Filter, Position, position_of, scan
from sendtrail.domain.erasure.redaction import addresses_in, leave_erased_out, without
from sendtrail.domain.events.model import Event
from sendtrail.infra.database import Database, advisory_lock, delete_oldest, transaction
from sendtrail.infra.kafka.raw import RawEvent

_AT_ONCE = 10_000
# Resend can deliver an event again for 30 days.
_IDS_KEPT = timedelta(days=45)
_MOST_READ, _MOST_MENTIONS = 20_000, 300  # in one step of an erasure


class Mentions(NamedTuple):
    event_ids: list[str]
    read: int  # up to `next`
    next: Position | None


def prune(db: Database, now: datetime, retention: timedelta) -> None:
    with transaction(db):
        db.execute(
            """
            WITH pruned AS (
                DELETE FROM sendtrail.archive WHERE ctid = ANY(ARRAY(
                    SELECT ctid FROM sendtrail.archive WHERE received_at < %s
                    ORDER BY received_at LIMIT %s FOR UPDATE SKIP LOCKED))
                RETURNING event_id, received_at),
            notes AS (
                DELETE FROM sendtrail.strays
                WHERE event_id = ANY(ARRAY(SELECT event_id FROM pruned)))
            INSERT INTO sendtrail.forgotten SELECT * FROM pruned WHERE received_at >= %s
            ON CONFLICT DO NOTHING
            """,
            [now - retention, _AT_ONCE, now - _IDS_KEPT],
        )
    delete_oldest(db, "forgotten", now - _IDS_KEPT)


def prune_activity(db: Database, now: datetime, retention: timedelta) -> None:
    """Who changed what is kept, but not whose address it was."""
    query = r"""
        UPDATE sendtrail.activity SET outcome = regexp_replace(outcome, '\S*@\S*[^\s.,]', '…', 'g')
        WHERE at < %s AND outcome ~ '@\S*[^\s.,]'
    """
    db.execute(query, [now - retention])


def keep_erased_out(
    db: Database, events: list[Event | RawEvent], last_erasure: datetime
) -> list[Event | RawEvent]:
    """Return what may be stored of new events. Some tell of the time before an erasure."""
    left = leave_erased_out(db, events, last_erasure)
    _forget(db, [_id_of(event) for event, kept in zip(events, left, strict=True) if not kept])
    return list(filter(None, left))


def mentioning(db: Database, chosen: Filter) -> Mentions:
    """Read on through the archive for a moment, for the filter's `may_mention`."""
    rows = list(scan(db, _MOST_MENTIONS, chosen, _MOST_READ, with_bodies=False))
    candidates = _read(db, [row["event_id"] for row in rows if row["matches"]])
    found = [_id_of(event) for event in candidates if chosen.may_mention in addresses_in(event)]
    read = rows[-1]["number"] if rows else 0
    has_more = read == _MOST_READ or len(rows) == _MOST_MENTIONS
    return Mentions(found, read, position_of(rows[-1]) if has_more else None)


def extent(db: Database) -> tuple[int, datetime | None]:
    """Return about how many events there are, and a time before which all were received."""
    [[count, until]] = db.execute("""
        SELECT greatest(reltuples::bigint, (
                   SELECT count(*) FROM (SELECT FROM sendtrail.archive LIMIT 100000) AS first)),
               (SELECT max(received_at) + interval '1 microsecond' FROM sendtrail.archive)
        FROM pg_class WHERE oid = 'sendtrail.archive'::regclass
    """)
    return count, until


def erase(db: Database, address: str, event_ids: Sequence[str]) -> tuple[int, int]:
    """Return how many events were removed, and how many that others share were redacted."""
    removed = redacted = 0
    for event_id in event_ids:
        with transaction(db):
            # Two erasures at once could each write the other's address back into a shared event.
            advisory_lock(db, "erasure")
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
        db.execute("DELETE FROM sendtrail.strays WHERE event_id = ANY(%b)", [event_ids])


def _id_of(event: Event | RawEvent) -> str:
    return event.event_id if isinstance(event, RawEvent) else event.raw.event_id
