"""Finding a suppression's tenant, which is that of the email that caused it."""

from collections.abc import Sequence
from datetime import datetime

from sendtrail.domain.events.model import Event
from sendtrail.infra.database import Database, delete_oldest


def is_cause(event: Event) -> bool:
    return event.type in ("email.bounced", "email.complained") and bool(
        event.tenant and event.email_id
    )


def note(db: Database, events: Sequence[Event]) -> None:
    if events:
        db.execute(
            """
            INSERT INTO sendtrail.causes
            SELECT * FROM unnest(%s::text[], %s::text[], %s::timestamptz[]) ORDER BY 1, 2
            ON CONFLICT DO NOTHING
            """,
            [
                [event.email_id for event in events],
                [event.tenant for event in events],
                [event.raw.received_at for event in events],
            ],
        )


def tenants_of(db: Database, email_ids: Sequence[str]) -> dict[str, str]:
    """Return the tenant of each email that is known to have exactly one."""
    if not email_ids:
        return {}
    known = db.execute(
        """
        SELECT email_id, min(tenant) FROM (
            SELECT email_id, tenant FROM sendtrail.causes
            UNION ALL SELECT email_id, tenant FROM sendtrail.events
        ) AS known
        WHERE email_id = ANY(%s) GROUP BY email_id HAVING min(tenant) = max(tenant)
        """,
        [list(email_ids)],
    )
    return dict(known.fetchall())


def prune(db: Database, received_before: datetime) -> None:
    delete_oldest(db, "causes", received_before)
