"""The store of each journey's saved versions."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sendtrail.domain.journeys.journey import Journey
from sendtrail.domain.tenants.reach import Reach, tenant_of
from sendtrail.infra.database import Database, fill_in_matching

KEPT = 100  # of each journey


@dataclass(frozen=True)
class Version:
    number: int
    saved_at: datetime
    saved_by: str | None
    definition: Journey


def version_at(updated_at: datetime) -> str:
    """What a caller gives back, to have its change refused if another came first."""
    return str(updated_at.timestamp())


def record(db: Database, journey_id: str, saved_by: str | None) -> None:
    """Keep the journey as it is now stored."""
    db.execute(
        """
        WITH added AS (
            INSERT INTO sendtrail.journey_versions
            SELECT id, 1 + coalesce((SELECT max(number) FROM sendtrail.journey_versions
                                     WHERE journey_id = id), 0),
                   tenant, definition, updated_at, %(by)s
            FROM sendtrail.journeys WHERE id = %(id)s RETURNING number)
        DELETE FROM sendtrail.journey_versions
        WHERE journey_id = %(id)s AND number <= (SELECT number FROM added) - %(kept)s
        """,
        {"id": journey_id, "by": saved_by, "kept": KEPT},
    )


def select_versions(
    db: Database, limit: int, reach: Reach, journey_id: str, *, before: int | None = None
) -> list[Version]:
    """The newest first. A tenant gets none from a time when the journey was not its own."""
    query = """
        SELECT number, saved_at, saved_by, definition FROM sendtrail.journey_versions
        WHERE {matching} ORDER BY number DESC LIMIT %s
    """
    conditions = {"journey_id = %s": journey_id, "tenant = %s": tenant_of(reach)}
    statement, values = fill_in_matching(query, conditions | {"number < %s": before})
    return [
        Version(number, saved_at, saved_by, Journey.model_validate(fields))
        for number, saved_at, saved_by, fields in db.execute(statement, [*values, limit])
    ]


def delete_of_tenants(db: Database, tenants: Sequence[str]) -> None:
    db.execute("DELETE FROM sendtrail.journey_versions WHERE tenant = ANY(%s)", [list(tenants)])
