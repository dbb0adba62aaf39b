"""Asking Resend about emails whose gap remains. The view `diagnosed_gaps` reads the answers."""

from datetime import timedelta

import msgspec

from sendtrail.infra.database import Database, advisory_lock, transaction
from sendtrail.infra.text import storable
from sendtrail.resend.client import Resend, ResendError


class _Email(msgspec.Struct):
    last_event: str | None = None


def notice_gaps(db: Database, first_wait: timedelta) -> int:
    """Keep one inquiry for each email with an open gap. Return how many are new."""
    with transaction(db):
        advisory_lock(db, "inquiries")
        return db.execute(
            """
            WITH open AS MATERIALIZED (SELECT DISTINCT email_id FROM sendtrail.gaps),
            closed AS (
                DELETE FROM sendtrail.inquiries WHERE email_id IN (
                    SELECT email_id FROM sendtrail.inquiries EXCEPT SELECT email_id FROM open))
            INSERT INTO sendtrail.inquiries (email_id, due_at)
            SELECT email_id, now() + %s FROM open ON CONFLICT DO NOTHING
            """,
            [first_wait],
        ).rowcount


def ask_soon(db: Database, email_ids: list[str]) -> None:
    with transaction(db):
        advisory_lock(db, "inquiries")
        query = "UPDATE sendtrail.inquiries SET due_at = now() WHERE email_id = ANY(%s)"
        db.execute(query, [email_ids])


def ask_next(db: Database, resend: Resend, shortest_wait: timedelta) -> bool:
    """Ask about the email whose turn it is. The longer a gap lasts, the rarer its turns."""
    due = db.execute(
        """
        UPDATE sendtrail.inquiries SET due_at = now() + greatest(%s, now() - noticed_at)
        WHERE email_id = (SELECT email_id FROM sendtrail.inquiries WHERE due_at <= now()
                          ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED)
        RETURNING email_id
        """,
        [shortest_wait],
    ).fetchone()
    if due:
        ask(db, resend, due[0])
    return bool(due)


def ask(db: Database, resend: Resend, email_id: str) -> None:
    try:
        last_event = storable(resend.get(_Email, "emails", email_id).last_event or "unknown")
    except ResendError as error:
        if not (error.is_not_found or error.status == 422):  # 422: not an id that it could have
            raise
        last_event = "not_found"
    db.execute(
        """
        INSERT INTO sendtrail.inquiries (email_id, due_at, last_event) VALUES (%s, now(), %s)
        ON CONFLICT (email_id) DO UPDATE SET last_event = excluded.last_event
        """,
        [email_id, last_event],
    )
