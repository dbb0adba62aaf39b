"""Finding a suppression's tenant, which is that of the email that caused it."""

from collections.abc import Sequence
from datetime import datetime

from sendtrail.domain.events.model import Event
from sendtrail.domain.tenants.tenancy import Tenancy, follow_merges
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


def tenants_of(db: Database, email_ids: Sequence[str], tenancy: Tenancy) -> dict[str, str | None]:
    """Return the tenant of each email that is known, or None unless it has exactly one."""
    if not email_ids:
        return {}
    known = db.execute(
        """
        SELECT email_id, array_remove(array_agg(DISTINCT tenant), NULL) FROM (
            SELECT email_id, tenant FROM sendtrail.causes
            UNION ALL SELECT email_id, tenant FROM sendtrail.events
        ) AS known
        WHERE email_id = ANY(%s) GROUP BY email_id
        """,
        [list(email_ids)],
    )
    found = {id_: {follow_merges(tenancy.merges, name) for name in names} for id_, names in known}
    return {id_: names.pop() if len(names) == 1 else None for id_, names in found.items()}


def is_only_tenant(db: Database, name: str) -> bool:
    query = """
        SELECT FROM sendtrail.tenants
        WHERE name <> %s AND name NOT IN (SELECT tenant FROM sendtrail.merges) LIMIT 1
    """
    return not db.execute(query, [name]).rowcount


def prune(db: Database, received_before: datetime) -> None:
    delete_oldest(db, "causes", received_before)
