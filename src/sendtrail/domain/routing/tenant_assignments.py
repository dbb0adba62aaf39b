"""The store of tenants that the router found for events, on their way to the archive."""

from collections.abc import Mapping

from sendtrail.infra.database import Database


def offer(db: Database, tenants_by_event: Mapping[str, str]) -> None:
    if tenants_by_event:
        db.execute(
            """
            INSERT INTO sendtrail.fills
            SELECT * FROM unnest(%s::text[], %s::text[]) ORDER BY 1 ON CONFLICT DO NOTHING
            """,
            [list(tenants_by_event), list(tenants_by_event.values())],
        )


def take_archived(db: Database, limit: int) -> dict[str, str]:
    """Remove and return fills whose events have reached the archive."""
    taken = db.execute(
        """
        DELETE FROM sendtrail.fills WHERE event_id = ANY(ARRAY(
            SELECT event_id FROM sendtrail.fills
            WHERE (SELECT true FROM sendtrail.known_events WHERE event_id = fills.event_id LIMIT 1)
            LIMIT %s FOR UPDATE SKIP LOCKED))
        RETURNING event_id, tenant
        """,
        [limit],
    )
    return dict(taken.fetchall())
