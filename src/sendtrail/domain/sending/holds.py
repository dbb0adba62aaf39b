"""The store of what holds mail back: an operator's pauses, and a circuit breaker."""

from datetime import timedelta
from typing import Literal, get_args

from sendtrail.domain.sending import messages, obstacles
from sendtrail.infra.database import Database, Row, select_matching, transaction

Scope = Literal["all", "tenant", "journey"]
BreakerCause = Literal["key_refused", "quota", "unavailable"]
BREAKER_CAUSES: tuple[BreakerCause, ...] = get_args(BreakerCause)
PAUSED, UNVERIFIED, EARLIER_STEP = "paused", "domain_not_verified", "earlier_step"
_FIRST_PAUSE = timedelta(seconds=0.25)


def pause(db: Database, scope: Scope, name: str = "") -> None:
    with messages.changing(db):
        query = "INSERT INTO sendtrail.pauses (scope, name) VALUES (%s, %s) ON CONFLICT DO NOTHING"
        db.execute(query, [scope, name])


def resume(db: Database, scope: Scope, name: str = "") -> bool:
    """Return whether there was such a pause."""
    with messages.changing(db):
        query = "DELETE FROM sendtrail.pauses WHERE scope = %s AND name = %s"
        if was_paused := db.execute(query, [scope, name]).rowcount > 0:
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


def list_pauses(db: Database) -> list[Row]:
    return list(select_matching(db, "SELECT * FROM sendtrail.pauses ORDER BY since", {}, None))


def read_breaker(db: Database) -> Row | None:
    query = "SELECT cause, detail, since FROM sendtrail.stoppage"
    return next(iter(list(select_matching(db, query, {}, 1))), None)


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
    row = db.execute("""
        UPDATE sendtrail.stoppage SET probes = probes + 1,
            probe_at = now() + least(0.5 * 2 ^ least(probes, 10), 15) * interval '1 second'
        RETURNING probes
    """).fetchone()
    return int(row[0]) if row else None
