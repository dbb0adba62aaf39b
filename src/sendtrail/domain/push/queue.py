"""The store of the events that wait apart from an endpoint's position.

An event gets a row only when it fails, or when somebody asks for it. It is deleted on success.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import msgspec

from sendtrail.domain.push.archived import LATE_ARRIVAL, with_bodies
from sendtrail.domain.push.model import Delivery
from sendtrail.infra.database import Database, fill_in_matching

FailureState = Literal["retrying", "failed"]
Turn = Literal["urgent", "due", "probe", "in order"]

NOT_ARCHIVED = "The archive no longer has this event."
_TURNS: dict[Turn, str] = {
    "urgent": "urgent ORDER BY id",
    "due": "due_at <= now() AND NOT urgent ORDER BY due_at",
    "probe": "due_at IS NOT NULL AND NOT urgent AND (not_before > now()) IS NOT TRUE "
    "ORDER BY due_at",
    "in order": "due_at IS NOT NULL AND NOT urgent ORDER BY id",
}
_START_AFRESH = "due_at = now(), not_before = NULL, first_failed_at = NULL"


@dataclass(frozen=True)
class Failure:
    id: int
    event_id: str
    type: str
    state: FailureState
    attempts: int
    first_failed_at: datetime | None
    next_attempt_at: datetime | None  # at the latest, unless the endpoint is down or disabled
    last_error: str | None


class Retry(msgspec.Struct, frozen=True):
    endpoint_id: str
    event_id: str
    type: str
    received_at: datetime
    attempts: int
    first_failed_at: datetime
    due_at: datetime | None  # None if it is now listed as failed
    not_before: datetime | None
    last_error: str


def add(
    db: Database, endpoint_id: str, deliveries: Sequence[Delivery], *, urgent: bool = False
) -> None:
    """Queue events that somebody asks for."""
    query = f"""
        INSERT INTO sendtrail.push_queue AS stored
            (endpoint_id, urgent, due_at, event_id, type, received_at, test_body)
        SELECT %s, %s, now(), *
        FROM unnest(%s::text[], %s::text[], %s::timestamptz[], %s::bytea[])
        ON CONFLICT (event_id, endpoint_id)
        DO UPDATE SET {_START_AFRESH}, urgent = stored.urgent OR excluded.urgent
    """
    rows = [(d.event_id, d.type, d.received_at, d.body or None) for d in deliveries]
    if rows:
        db.execute(query, [endpoint_id, urgent, *map(list, zip(*rows, strict=True))])


def count_urgent(db: Database, endpoint_id: str) -> int:
    query = "SELECT count(*) FROM sendtrail.push_queue WHERE endpoint_id = %s AND urgent"
    [[count]] = db.execute(query, [endpoint_id])
    return int(count)


def retry_all(db: Database, endpoint_id: str) -> int:
    """Make due each event that has failed, however often. Return how many there are."""
    query = f"""
        UPDATE sendtrail.push_queue SET {_START_AFRESH}
        WHERE endpoint_id = %s AND last_error IS NOT NULL
    """
    return db.execute(query, [endpoint_id]).rowcount


def retry_after_enabling(db: Database, endpoint_id: str, failing_since: datetime | None) -> None:
    query = f"""
        UPDATE sendtrail.push_queue SET {_START_AFRESH}
        WHERE endpoint_id = %s AND (due_at IS NOT NULL OR first_failed_at >= %s)
    """
    db.execute(query, [endpoint_id, failing_since])


def retry_after_outage(db: Database, endpoint_id: str, failing_since: datetime) -> None:
    """Make due what first failed in this outage. An event that always fails is older next time."""
    query = """
        UPDATE sendtrail.push_queue SET due_at = greatest(now(), not_before)
        WHERE endpoint_id = %s AND first_failed_at >= %s
    """
    db.execute(query, [endpoint_id, failing_since])


def note_failures(db: Database, retries: Sequence[Retry]) -> None:
    later = "attempts, first_failed_at, due_at, not_before, last_error"
    columns = f"endpoint_id, event_id, type, received_at, {later}"
    query = f"""
        INSERT INTO sendtrail.push_queue ({columns})
        SELECT {columns} FROM jsonb_populate_recordset(NULL::sendtrail.push_queue, %s::jsonb)
        ON CONFLICT (event_id, endpoint_id) DO UPDATE
        SET ({later}) = (excluded.{later.replace(", ", ", excluded.")}), urgent = false
    """
    db.execute(query, [msgspec.json.encode(retries).decode()])


def remove(db: Database, keys: Sequence[tuple[str, str]]) -> None:
    """Each key is an endpoint's id and an event's."""
    query = """
        DELETE FROM sendtrail.push_queue
        WHERE (endpoint_id, event_id) IN (SELECT * FROM unnest(%s::text[], %s::text[]))
    """
    db.execute(query, [[key[0] for key in keys], [key[1] for key in keys]])


def remove_erased(db: Database, event_ids: Sequence[str]) -> None:
    query = """
        DELETE FROM sendtrail.push_queue WHERE event_id IN (
            SELECT event_id FROM sendtrail.forgotten WHERE event_id = ANY(%s))
    """
    db.execute(query, [list(event_ids)])


def waiting(db: Database) -> dict[str, bool]:
    """Return the endpoints that have events to retry, and whether any of them is due."""
    # It skips from one endpoint to the next in the index, however many rows each has.
    first = "SELECT endpoint_id, due_at FROM sendtrail.push_queue WHERE due_at IS NOT NULL"
    query = f"""
        WITH RECURSIVE found AS (
            ({first} ORDER BY 1, 2 LIMIT 1)
            UNION ALL
            SELECT next.* FROM found, LATERAL (
                {first} AND endpoint_id > found.endpoint_id ORDER BY 1, 2 LIMIT 1) AS next)
        SELECT endpoint_id, due_at <= now() FROM found
    """
    return dict(db.execute(query).fetchall())


def with_urgent(db: Database) -> set[str]:
    query = "SELECT DISTINCT endpoint_id FROM sendtrail.push_queue WHERE urgent"
    return {endpoint_id for (endpoint_id,) in db.execute(query)}


def load(
    db: Database, endpoint_id: str, turn: Turn, most: int, room: int, held: Collection[str]
) -> list[Delivery]:
    """Return the next events with their bodies, but none of `held`. The last may exceed `room`.

    One that the archiver has yet to store waits. One that has left the archive is listed as failed.
    """
    query = f"""
        SELECT event_id, type, received_at, attempts, first_failed_at, test_body, coalesce(
            length(test_body),
            (SELECT length(body) FROM sendtrail.events WHERE event_id = push_queue.event_id))
        FROM sendtrail.push_queue
        WHERE endpoint_id = %s AND event_id <> ALL(%s) AND {_TURNS[turn]} LIMIT %s
    """
    found, missing = list[Delivery](), list[str]()
    rows = db.execute(query, [endpoint_id, list(held), most]).fetchall()
    for event_id, type_, received_at, attempts, first_failed_at, test_body, size in rows:
        if size is None:
            missing.append(event_id)
        elif room > 0 and not (missing and turn == "in order"):
            room -= size
            origin: Literal["test", "queue"] = "test" if test_body else "queue"
            delivery = Delivery(event_id, type_, received_at, test_body or b"", origin)
            delivery.attempts, delivery.first_failed_at = attempts, first_failed_at
            found.append(delivery)
    if missing:
        _give_up_if_gone(db, endpoint_id, missing)
    return with_bodies(db, found)


def _give_up_if_gone(db: Database, endpoint_id: str, event_ids: list[str]) -> None:
    query = """
        UPDATE sendtrail.push_queue SET due_at = NULL, urgent = false, last_error = %s
        WHERE endpoint_id = %s AND event_id = ANY(%s)
          AND NOT EXISTS (SELECT FROM sendtrail.events WHERE event_id = push_queue.event_id)
          AND (EXISTS (SELECT FROM sendtrail.forgotten WHERE event_id = push_queue.event_id)
               OR received_at + %s < (
                   SELECT watermark FROM sendtrail.watermarks WHERE consumer = 'archiver'))
    """
    db.execute(query, [NOT_ARCHIVED, endpoint_id, event_ids, LATE_ARRIVAL])


def list_failures(
    db: Database, limit: int, endpoint_id: str, state: FailureState | None, before: int | None
) -> list[Failure]:
    query = """
        SELECT id, event_id, type, CASE WHEN due_at IS NULL THEN 'failed' ELSE 'retrying' END,
               attempts, first_failed_at, due_at, last_error
        FROM sendtrail.push_queue WHERE last_error IS NOT NULL AND {matching}
        ORDER BY id DESC LIMIT %s
    """
    conditions = {
        "endpoint_id = %s": endpoint_id,
        "(due_at IS NULL) = %s": state and state == "failed",
        "id < %s": before,
    }
    statement, values = fill_in_matching(query, conditions)
    return [Failure(*row) for row in db.execute(statement, [*values, limit])]
