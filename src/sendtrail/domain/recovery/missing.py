"""The store of events that Resend lists and the archive lacks.

A row is due by the archiver's watermark, not by the clock. So an event is judged, and a replay
given up on, only once the archiver has stored everything that came before.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sendtrail.infra.backoff import Backoff
from sendtrail.infra.database import Database, transaction
from sendtrail.infra.text import storable
from sendtrail.resend.webhooks import Listed

_WATERMARK = "(SELECT watermark FROM sendtrail.watermarks WHERE consumer = 'archiver')"
# Not a join, which might read the whole archive.
_SOURCE = "(SELECT source FROM sendtrail.known_events WHERE event_id = missing.event_id LIMIT 1)"
_IS_DUE = f"due_at < {_WATERMARK} AND {_SOURCE} IS NULL"


@dataclass(frozen=True)
class Missing:
    event_id: str
    webhook_id: str
    created_at: datetime
    tries: int  # before this one
    replayed: bool


@dataclass(frozen=True)
class Tally:
    retrying: int
    to_fetch: int
    oldest: datetime | None  # of all, judged or not
    last_due: datetime | None


def archived_sources(db: Database, events: Sequence[Listed]) -> dict[str, str]:
    query = "SELECT event_id, source FROM sendtrail.known_events WHERE event_id = ANY(%s)"
    with transaction(db):
        return dict(db.execute(query, [[storable(event.id) for event in events]]).fetchall())


def note(db: Database, webhook_id: str, events: Sequence[Listed], patience: timedelta) -> None:
    """Remember events. One that Resend is still trying gets some time to come by itself."""
    if not events:
        return
    by_id = sorted({event.id: event for event in events}.values(), key=lambda event: event.id)
    db.execute(
        """
        INSERT INTO sendtrail.missing AS known (event_id, webhook_id, status, created_at, due_at)
        SELECT id, %s, status, created_at,
               CASE WHEN status IN ('success', 'failed') THEN now()
                    ELSE greatest(now(), least(created_at, now()) + %s) END
        FROM unnest(%s::text[], %s::text[], %s::timestamptz[]) AS listed (id, status, created_at)
        ON CONFLICT (event_id) DO UPDATE
        SET status = excluded.status, due_at = greatest(known.due_at, now())
        WHERE known.status <> excluded.status
        """,
        [
            *(webhook_id, patience),
            *([event.id for event in by_id], [event.status for event in by_id]),
            [event.created_at for event in by_id],
        ],
    )


def any_due(db: Database) -> bool:
    with transaction(db):
        return db.execute(f"SELECT FROM sendtrail.missing WHERE {_IS_DUE} LIMIT 1").rowcount > 0


def any_tried_in_vain(db: Database) -> bool:
    query = f"SELECT FROM sendtrail.missing WHERE urgency = 0 AND {_SOURCE} IS NULL LIMIT 1"
    with transaction(db):
        return db.execute(query).rowcount > 0


def take_due(db: Database, patience: timedelta) -> Missing | None:
    """Take the most urgent event for a try, and put its next one off, for longer each time."""
    pause = Backoff(patience.total_seconds(), 3600).sql("tries")
    query = f"""
        UPDATE sendtrail.missing
        SET tries = tries + 1, due_at = now() + {pause}
        WHERE event_id = (
            SELECT event_id FROM sendtrail.missing WHERE {_IS_DUE}
            ORDER BY urgency, created_at LIMIT 1 FOR UPDATE SKIP LOCKED)
        RETURNING event_id, webhook_id, created_at, tries - 1, replayed
    """
    with transaction(db):
        row = db.execute(query).fetchone()
    return Missing(*row) if row else None


def mark_replayed(db: Database, event: Missing) -> None:
    db.execute("UPDATE sendtrail.missing SET replayed = true WHERE event_id = %s", [event.event_id])


def forget(db: Database, event: Missing) -> None:
    db.execute("DELETE FROM sendtrail.missing WHERE event_id = %s", [event.event_id])


def sweep(db: Database) -> list[tuple[str, bool, int]]:
    """Forget those that have arrived. Count them by source and by whether they were replayed."""
    query = f"""
        WITH arrived AS (
            DELETE FROM sendtrail.missing WHERE ctid = ANY(ARRAY(
                SELECT ctid FROM sendtrail.missing WHERE {_SOURCE} IS NOT NULL
                FOR UPDATE SKIP LOCKED))
            RETURNING {_SOURCE} AS source, replayed)
        SELECT source, replayed, count(*) FROM arrived GROUP BY source, replayed
    """
    with transaction(db):
        return db.execute(query).fetchall()


def count(db: Database, *, listed_before: datetime | None = None, most: int | None = None) -> int:
    query = """
        SELECT count(*) FROM (
            SELECT FROM sendtrail.missing WHERE listed_at < coalesce(%s, now()) LIMIT %s) AS listed
    """
    [[number]] = db.execute(query, [listed_before, most])
    return int(number)


def tally(db: Database) -> Tally:
    # Resend's last try comes after 27 h 35 min, or up to a fifth later.
    query = f"""
        SELECT count(*) FILTER (WHERE judged AND retrying),
               count(*) FILTER (WHERE judged AND NOT retrying),
               min(created_at), max(due_at) FILTER (WHERE judged)
        FROM (SELECT created_at, due_at, listed_at < {_WATERMARK} AS judged,
                     status IN ('pending', 'attempting')
                     AND created_at > now() - interval '34 hours' AS retrying
              FROM sendtrail.missing WHERE {_SOURCE} IS NULL) AS lacking
    """
    with transaction(db):
        [row] = db.execute(query)
    return Tally(*row)
