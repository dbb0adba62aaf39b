"""Moving archived events and their counts to the tenant that theirs was merged into."""

from collections.abc import Sequence

from sendtrail.infra.database import Database, advisory_lock, transaction


def move_events(db: Database, event_ids: Sequence[str], target: str) -> list[str]:
    """Return the ids of their emails."""
    query = "UPDATE sendtrail.archive SET tenant = %s WHERE event_id = ANY(%s) RETURNING email_id"
    with transaction(db):
        return list({id_ for (id_,) in db.execute(query, [target, list(event_ids)]) if id_})


def move_counts(db: Database, tenant: str, target: str) -> None:
    """Move them whole, since they include events that the archive no longer has."""
    with transaction(db):
        advisory_lock(db, "counts")
        query = "UPDATE sendtrail.new_counts SET tenant = %s WHERE tenant = %s"
        db.execute(query, [target, tenant])
        db.execute(
            """
            WITH moved AS (
                DELETE FROM sendtrail.counts
                WHERE grain = ANY(ARRAY(SELECT grain FROM sendtrail.grains))
                  AND NOT of_all AND tenant = %s
                RETURNING *)
            INSERT INTO sendtrail.counts AS known
            SELECT grain, of_all, %s, period, type, seconds, events FROM moved
            ON CONFLICT (grain, of_all, tenant, period, type, seconds)
            DO UPDATE SET events = known.events + excluded.events
            """,
            [tenant, target],
        )
