"""The store of what holds mail back: an operator's pauses, and a stoppage at Resend."""

from typing import Literal, get_args

from sendtrail.database import Database, Row, select_matching
from sendtrail_sender import messages

Scope = Literal["all", "tenant", "journey"]
Stoppage = Literal["key_refused", "quota", "unavailable"]
STOPPAGES: tuple[Stoppage, ...] = get_args(Stoppage)
PAUSED, UNVERIFIED = "paused", "domain_not_verified"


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


def list_pauses(db: Database) -> list[Row]:
    return list(select_matching(db, "SELECT * FROM sendtrail.pauses ORDER BY since", {}, None))


def read_stoppage(db: Database) -> Row | None:
    query = "SELECT cause, detail, since FROM sendtrail.stoppage"
    return next(iter(list(select_matching(db, query, {}, 1))), None)


def note_stoppage(db: Database, cause: Stoppage, detail: str) -> None:
    db.execute(
        """
        INSERT INTO sendtrail.stoppage (cause, detail, probe_at)
        VALUES (%s, %s, now() + interval '0.25 seconds')
        ON CONFLICT (only_row) DO UPDATE SET cause = excluded.cause, detail = excluded.detail
        """,
        [cause, detail],
    )


def end_stoppage(db: Database) -> None:
    db.execute("DELETE FROM sendtrail.stoppage")


def is_probe_time(db: Database) -> bool | None:
    """Return None if there is no stoppage."""
    row = db.execute("SELECT probe_at <= now() FROM sendtrail.stoppage").fetchone()
    return bool(row[0]) if row else None


def note_probe(db: Database) -> None:
    db.execute("""
        UPDATE sendtrail.stoppage SET probes = probes + 1,
            probe_at = now() + least(0.5 * 2 ^ least(probes, 10), 15) * interval '1 second'
    """)
