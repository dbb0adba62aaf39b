"""What is waiting to be sent, and why."""

from dataclasses import dataclass
from datetime import timedelta

from sendtrail.domain.sending import caps, holds, messages
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.infra.database import Database, transaction

COUNTED = ("due", holds.PAUSED, holds.UNVERIFIED, caps.CAPPED, "sending", "unknown")


@dataclass(frozen=True)
class Backlog:
    due: int
    paused: int
    domain_not_verified: int
    hourly_cap: int
    sending: int
    unknown: int
    longest_wait: timedelta
    stoppage: holds.Breaker | None
    pauses: list[holds.Pause]


def read_backlog(db: Database) -> Backlog:
    with transaction(db):
        rows = db.execute(f"""
            SELECT CASE WHEN state = 'held' THEN reason ELSE state END,
                   count(*), now() - min(due_at)
            FROM sendtrail.outgoing WHERE state IN ('held', 'sending', 'unknown') GROUP BY 1
            UNION ALL
            SELECT 'due', count(*), now() - min(due_at) FROM {messages.QUEUE_NAMES}, LATERAL (
                SELECT due_at FROM sendtrail.outgoing
                WHERE state = 'queued' AND journey_id = journeys.id AND due_at <= now()
                OFFSET 0) AS due
        """).fetchall()
    counts = {name: count for name, count, _ in rows}
    waits = [wait for name, _, wait in rows if wait and name in ("due", "sending")]
    return Backlog(
        **{name: counts.get(name, 0) for name in COUNTED},
        longest_wait=max(waits, default=timedelta()),
        # With nothing to send, there is no probe that could tell of its end.
        stoppage=holds.read_breaker(db) if waits else None,
        pauses=holds.list_pauses(db, ALL_TENANTS),
    )
