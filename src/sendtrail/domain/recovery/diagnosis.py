"""Asking Resend about emails whose gap remains, and about scheduled ones that someone looks at.

The view `diagnosed_gaps` reads the answers.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

import msgspec

from sendtrail.infra.database import Database, advisory_lock, transaction
from sendtrail.infra.text import storable
from sendtrail.resend.client import Resend, ResendError

_MOST_SCHEDULED = 50  # for one look
_CANCELED_KEPT = timedelta(days=400)


@dataclass(frozen=True)
class Answer:
    canceled_by: datetime | None  # when Resend said that it was canceled
    is_awaited: bool  # Resend is about to be asked for the first time.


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
                    SELECT email_id FROM sendtrail.inquiries WHERE (kept_until > now()) IS NOT TRUE
                    EXCEPT SELECT email_id FROM open
                    -- A dismissal that is undone soon keeps its diagnoses.
                    EXCEPT SELECT email_id FROM sendtrail.deliveries
                    WHERE dismissed_at > now() - interval '10 minutes'))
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


def follow_scheduled(db: Database, email_ids: list[str]) -> dict[str, Answer]:
    """Return what is known of these scheduled emails, and have the reconciler ask for an hour.

    Resend sends no event when one is canceled. To ask about all would use up the rate limit.
    """
    if not email_ids:
        return {}
    follow = """
        INSERT INTO sendtrail.inquiries AS known (email_id, due_at, kept_until)
        SELECT id, now(), now() + interval '1 hour' FROM unnest(%s::text[]) AS id
        ON CONFLICT (email_id) DO UPDATE SET kept_until = excluded.kept_until,
            due_at = least(known.due_at, now() + interval '10 seconds')
        WHERE known.last_event IS DISTINCT FROM 'canceled'
    """
    read = """
        SELECT email_id, CASE last_event WHEN 'canceled' THEN coalesce(answered_at, noticed_at) END,
               last_event IS NULL AND noticed_at > now() - interval '1 minute'
        FROM sendtrail.inquiries WHERE email_id = ANY(%s)
    """
    with transaction(db):
        advisory_lock(db, "inquiries")
        db.execute(follow, [email_ids[:_MOST_SCHEDULED]])
        return {email_id: Answer(*known) for email_id, *known in db.execute(read, [email_ids])}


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
        INSERT INTO sendtrail.inquiries AS known (email_id, due_at, last_event, answered_at)
        VALUES (%s, now(), %s, now())
        ON CONFLICT (email_id) DO UPDATE SET last_event = excluded.last_event, answered_at = now()
        WHERE known.last_event IS DISTINCT FROM excluded.last_event
        """,
        [email_id, last_event],
    )
    if last_event == "canceled":  # That is final, and Resend forgets the email in time.
        query = """
            UPDATE sendtrail.inquiries SET due_at = 'infinity', kept_until = now() + %s
            WHERE email_id = %s AND kept_until IS NOT NULL
        """
        db.execute(query, [_CANCELED_KEPT, email_id])
