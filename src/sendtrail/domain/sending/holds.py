"""The store of what holds mail back: an operator's pauses, and a circuit breaker."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, get_args

from sendtrail.domain.sending import messages, obstacles
from sendtrail.domain.tenants.reach import Reach, tenant_of
from sendtrail.infra.backoff import Backoff
from sendtrail.infra.database import Database, fill_in_matching, transaction

PauseScope = Literal["all", "tenant", "journey"]
BreakerCause = Literal["key_refused", "quota", "unavailable"]
BREAKER_CAUSES: tuple[BreakerCause, ...] = get_args(BreakerCause)
PAUSED, UNVERIFIED, EARLIER_STEP = "paused", "domain_not_verified", "earlier_step"
_PROBE_BACKOFF = Backoff(0.5, 15)
_FIRST_PAUSE = timedelta(seconds=0.25)


@dataclass(frozen=True)
class Pause:
    scope: PauseScope
    name: str
    since: datetime
    by_tenant: str | None  # None if an operator made it


@dataclass(frozen=True)
class Breaker:
    cause: BreakerCause
    detail: str
    since: datetime


def pause(db: Database, scope: PauseScope, name: str = "", *, by_tenant: str | None = None) -> None:
    """An operator's pause takes over a tenant's own, and never the other way round."""
    query = """
        INSERT INTO sendtrail.pauses (scope, name, by_tenant) VALUES (%s, %s, %s)
        ON CONFLICT (scope, name) DO UPDATE SET by_tenant = NULL WHERE excluded.by_tenant IS NULL
    """
    with messages.changing(db):
        db.execute(query, [scope, name, by_tenant])


def resume(
    db: Database, scope: PauseScope, name: str = "", *, by_tenant: str | None = None
) -> bool:
    """Return whether a pause was ended. A tenant can end only its own."""
    query = "DELETE FROM sendtrail.pauses WHERE {matching}"
    conditions = {"scope = %s": scope, "name = %s": name, "by_tenant = %s": by_tenant}
    with messages.changing(db):
        if was_paused := db.execute(*fill_in_matching(query, conditions)).rowcount > 0:
            messages.release(db, PAUSED)
    return was_paused


def release_steps(db: Database) -> None:
    """Queue again the steps that waited for Resend's answer to an earlier one."""
    query = f"""
        SELECT id FROM sendtrail.outgoing AS later WHERE state = 'held' AND reason = %s
        AND (SELECT state FROM ({obstacles.earlier_step_of("later.id")}) AS earlier)
            IS DISTINCT FROM 'sending'
    """
    with transaction(db):
        ids = [message_id for (message_id,) in db.execute(query, [EARLIER_STEP])]
    if ids:
        with messages.changing(db):
            messages.move(db, ids, ["held"], "queued")


def list_pauses(db: Database, reach: Reach) -> list[Pause]:
    query = """
        SELECT scope, name, since,
            CASE WHEN by_tenant = coalesce(%(tenant)s, by_tenant) THEN by_tenant END
        FROM sendtrail.pauses
        WHERE %(tenant)s::text IS NULL OR (scope, name) IN (('all', ''), ('tenant', %(tenant)s))
           OR scope = 'journey' AND name IN (
               SELECT id FROM sendtrail.journeys WHERE tenant = %(tenant)s)
        ORDER BY since
    """
    return [Pause(*row) for row in db.execute(query, {"tenant": tenant_of(reach)})]


def read_breaker(db: Database) -> Breaker | None:
    row = db.execute("SELECT cause, detail, since FROM sendtrail.stoppage").fetchone()
    return Breaker(*row) if row else None


def open_breaker(
    db: Database, cause: BreakerCause, detail: str, pause: timedelta = _FIRST_PAUSE
) -> None:
    db.execute(
        """
        INSERT INTO sendtrail.stoppage (cause, detail, probe_at) VALUES (%s, %s, now() + %s)
        ON CONFLICT (only_row) DO UPDATE SET cause = excluded.cause, detail = excluded.detail
        """,
        [cause, detail, pause],
    )


def close_breaker(db: Database) -> None:
    # Resend may accept mail and only then fail it for the quota, so an earlier try proves nothing.
    db.execute("DELETE FROM sendtrail.stoppage WHERE cause <> 'quota' OR probes > 0")


def must_wait(db: Database) -> bool:
    return db.execute("SELECT FROM sendtrail.stoppage WHERE probe_at > now()").rowcount > 0


def take_probe(db: Database) -> int | None:
    """Return the probe's number, or None if the breaker is closed."""
    row = db.execute(f"""
        UPDATE sendtrail.stoppage SET probes = probes + 1,
            probe_at = now() + {_PROBE_BACKOFF.sql("probes")}
        RETURNING probes
    """).fetchone()
    return int(row[0]) if row else None
