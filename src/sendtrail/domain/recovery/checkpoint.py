"""The store of how far Resend's list has been checked. A page is leased, so replicas take turns."""

from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from typing import cast

from sendtrail.infra.database import Database


@dataclass
class Scan:
    webhook_id: str
    lease: datetime
    floor: datetime
    checked_until: datetime
    began_at: datetime
    keeping_up: bool
    last_head: str | None
    head: str | None
    reaches: datetime | None
    cursor: str | None


def begin_at(db: Database, floor: datetime) -> None:
    """Start on a webhook's list, whose events count from `floor`."""
    since = db.execute("DELETE FROM sendtrail.checkpoint RETURNING since").fetchone() or [floor]
    query = "INSERT INTO sendtrail.checkpoint (since, floor, checked_until) VALUES (%s, %s, %s)"
    db.execute(query, [since[0], floor, floor])


def checked_until(db: Database) -> datetime:
    [[moment]] = db.execute("SELECT checked_until FROM sendtrail.checkpoint")
    return cast(datetime, moment)


def bounds(db: Database) -> tuple[datetime, datetime]:
    """Return when the proof begins, and from when the present webhook's events count."""
    [[since, floor]] = db.execute("SELECT since, floor FROM sendtrail.checkpoint")
    return since, floor


def take_page(db: Database) -> Scan | None:
    """Lease the next page if it is due. With no cursor it is the first of a new scan."""
    row = db.execute("""
        UPDATE sendtrail.checkpoint
        SET due_at = now() + interval '30 seconds', leased = true,
            began_at = CASE WHEN cursor IS NULL THEN now() ELSE began_at END
        WHERE due_at <= now()
        RETURNING (SELECT id FROM sendtrail.webhook), due_at, floor, checked_until, began_at,
                  keeping_up, last_head, head, reaches, cursor
    """).fetchone()
    return Scan(*row) if row else None


def hand_back(db: Database, scan: Scan, pause: timedelta = timedelta()) -> None:
    """Store how far the scan has come, unless its lease has passed to another."""
    db.execute(
        """
        UPDATE sendtrail.checkpoint
        SET due_at = now() + %(pause)s, leased = false, keeping_up = %(keeping_up)s,
            last_head = %(last_head)s, head = %(head)s, reaches = %(reaches)s, cursor = %(cursor)s
        WHERE due_at = %(lease)s
        """,
        asdict(scan) | {"pause": pause},
    )


def finish(db: Database, scan: Scan, pause: timedelta) -> None:
    db.execute(
        """
        UPDATE sendtrail.checkpoint
        SET due_at = now() + %(pause)s, leased = false, keeping_up = %(keeping_up)s,
            checked_until = greatest(checked_until, %(reaches)s), last_began_at = began_at,
            last_head = %(head)s, head = NULL, reaches = NULL, cursor = NULL
        WHERE due_at = %(lease)s
        """,
        asdict(scan) | {"pause": pause},
    )


def hurry(db: Database, apart: timedelta = timedelta()) -> None:
    """Bring the next scan forward, but keep it this far from the last."""
    db.execute(
        """
        UPDATE sendtrail.checkpoint SET due_at = coalesce(last_began_at + %(apart)s, now())
        WHERE NOT leased AND due_at > coalesce(last_began_at + %(apart)s, now())
        """,
        {"apart": apart},
    )


def resume(db: Database) -> None:
    """Go on at once with a scan that was put off."""
    query = "UPDATE sendtrail.checkpoint SET due_at = now() WHERE NOT leased AND cursor IS NOT NULL"
    db.execute(query)


def has_scanned_since(db: Database, moment: datetime) -> bool:
    query = "SELECT FROM sendtrail.checkpoint WHERE last_began_at >= %s"
    return db.execute(query, [moment]).rowcount > 0
