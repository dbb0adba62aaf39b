"""The store of pushers, and of the progress of the endpoints that each one holds.

A pusher holds its endpoints for as long as it keeps renewing its one lease.
"""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

import msgspec
from psycopg.errors import LockNotAvailable
from psycopg.pq import TransactionStatus

from sendtrail.domain.push.endpoints import STATE
from sendtrail.domain.push.model import Health, Position
from sendtrail.infra.database import Database, database_time

LEASE = timedelta(seconds=10)
_LIVE = f"sendtrail.pushers WHERE seen_at > now() - interval '{LEASE.total_seconds()} seconds'"
_PATIENCE_SECONDS = 2
_LOCKING = """
    SELECT id FROM sendtrail.endpoints JOIN sendtrail.endpoint_progress ON endpoint_id = id
    WHERE id = ANY(%(ids)s) AND {} FOR SHARE OF endpoints {skip}
    FOR NO KEY UPDATE OF endpoint_progress {skip}
"""


@dataclass(frozen=True)
class PushStatus:
    pushers: int  # that are running
    lag_seconds: float  # of the one that is furthest behind
    endpoints: int  # that are enabled
    failing: int
    disabled: int


def renew(db: Database, pusher: str, applied_at: datetime | None, lag_seconds: float) -> list[str]:
    """Return the pushers that are running."""
    query = """
        INSERT INTO sendtrail.pushers VALUES (%s, clock_timestamp(), %s, %s)
        ON CONFLICT (id) DO UPDATE SET (seen_at, applied_at, lag_seconds)
            = (excluded.seen_at, excluded.applied_at, excluded.lag_seconds)
    """
    db.execute(query, [pusher, applied_at, lag_seconds])
    return [name for (name,) in db.execute(f"SELECT id FROM {_LIVE} ORDER BY id")]


def end(db: Database, prefix: str) -> None:
    """End the leases of the pushers whose id begins so, and forget those that have lapsed."""
    query = "DELETE FROM sendtrail.pushers WHERE starts_with(id, %s) OR seen_at < now() - %s"
    db.execute(query, [prefix, LEASE])


def begin(db: Database, endpoint_id: str, position: Position) -> None:
    query = "INSERT INTO sendtrail.endpoint_progress (endpoint_id, position) VALUES (%s, %s::jsonb)"
    db.execute(query, [endpoint_id, _json(position)])


def take(db: Database, pusher: str, ids: Collection[str]) -> dict[str, tuple[Position, Health]]:
    """Take those of the endpoints that no other running pusher holds, and nobody is changing."""
    is_free = f"coalesce(pusher, '') NOT IN (SELECT id FROM {_LIVE} AND id <> %(pusher)s)"
    query = f"""
        UPDATE sendtrail.endpoint_progress SET pusher = %(pusher)s
        WHERE endpoint_id = ANY(ARRAY({_LOCKING.format(is_free, skip="SKIP LOCKED")}))
        RETURNING endpoint_id, position::text, last_success_at, failing_since, last_error,
                  paused_until
    """
    rows = db.execute(query, {"pusher": pusher, "ids": list(ids)})
    return {
        endpoint_id: (msgspec.json.decode(position, type=Position), Health(*health))
        for endpoint_id, position, *health in rows
    }


def held_among(db: Database, pusher: str, ids: Collection[str]) -> set[str]:
    """Return those that the pusher still holds. None is changed before the transaction ends.

    An endpoint whose change takes long, such as its deletion with a large queue, is left out.
    Waiting for it would stop all the others.
    """

    def lock(skip: str) -> set[str]:
        query = _LOCKING.format("pusher = %(pusher)s", skip=skip)
        return {id_ for (id_,) in db.execute(query, {"pusher": pusher, "ids": list(ids)})}

    try:
        with db.transaction():
            db.execute(f"SET LOCAL lock_timeout = '{_PATIENCE_SECONDS}s'")
            held = lock("")
            db.execute("SET LOCAL lock_timeout = DEFAULT")
    except LockNotAvailable:
        held = lock("SKIP LOCKED")
    return held


def advance(db: Database, progress: Mapping[str, tuple[Position, Health]]) -> None:
    query = """
        UPDATE sendtrail.endpoint_progress AS stored
        SET (position, last_success_at, failing_since, last_error, paused_until) = (
            new.position, new.last_success_at, new.failing_since, new.last_error, new.paused_until)
        FROM jsonb_populate_recordset(NULL::sendtrail.endpoint_progress, %s::jsonb) AS new
        WHERE stored.endpoint_id = new.endpoint_id
    """
    rows = [
        {"endpoint_id": endpoint_id, "position": position, **vars(health)}
        for endpoint_id, (position, health) in progress.items()
    ]
    db.execute(query, [_json(rows)])


def release(db: Database, ids: Collection[str]) -> None:
    query = "UPDATE sendtrail.endpoint_progress SET pusher = NULL WHERE endpoint_id = ANY(%s)"
    db.execute(query, [list(ids)])


def release_all_but(db: Database, pusher: str, kept: Collection[str]) -> None:
    """Let go of endpoints that the pusher has dropped without a last report."""
    query = """
        UPDATE sendtrail.endpoint_progress SET pusher = NULL WHERE endpoint_id = ANY(ARRAY(
            SELECT endpoint_id FROM sendtrail.endpoint_progress
            WHERE pusher = %s AND endpoint_id NOT IN (SELECT unnest(%b::text[]))
            FOR NO KEY UPDATE SKIP LOCKED))
    """
    db.execute(query, [pusher, list(kept)])


def forget_failures(db: Database, endpoint_id: str) -> datetime | None:
    """Return since when the endpoint had been failing."""
    query = """
        UPDATE sendtrail.endpoint_progress AS new SET failing_since = NULL, paused_until = NULL
        FROM sendtrail.endpoint_progress AS old
        WHERE new.endpoint_id = %s AND old.endpoint_id = new.endpoint_id RETURNING old.failing_since
    """
    since: datetime | None = db.execute(query, [endpoint_id]).fetchall()[0][0]
    return since


def await_pushers(db: Database) -> None:
    """Give the pushers a moment to apply the changes that were just committed."""
    if db.info.transaction_status != TransactionStatus.IDLE:
        return  # They cannot see the change yet.
    changed_at, deadline = database_time(db), time.monotonic() + _PATIENCE_SECONDS
    query = f"SELECT 1 FROM {_LIVE} AND applied_at < %s"
    while db.execute(query, [changed_at]).fetchone() and time.monotonic() < deadline:
        time.sleep(0.05)


def read_status(db: Database) -> PushStatus:
    [running] = db.execute(f"SELECT count(*), coalesce(max(lag_seconds), 0) FROM {_LIVE}")
    query = f"""
        SELECT {STATE}, count(*)
        FROM sendtrail.endpoints JOIN sendtrail.endpoint_progress ON endpoint_id = id GROUP BY 1
    """
    counts: dict[str, int] = dict(db.execute(query).fetchall())
    active, failing, disabled = (counts.get(s, 0) for s in ("active", "failing", "disabled"))
    return PushStatus(running[0], running[1], active + failing, failing, disabled)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
