"""The store of how lag and gaps have stood over time. It is filled while a console runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from sendtrail.domain.tenants.reach import Reach, tenant_of
from sendtrail.infra.database import Database


@dataclass(frozen=True)
class Reading:
    period: datetime
    name: str  # a kind of gap, or a consumer
    value: int  # the highest in the period


def record(db: Database, values: Mapping[tuple[Reach, str], int]) -> None:
    """Store the present values, each given by whose it is and its name."""
    tenants = [tenant_of(reach) or "" for reach, _ in values]
    db.execute(
        """
        INSERT INTO sendtrail.readings AS known
        SELECT grain, tenant, date_trunc(grain, now(), 'UTC'), name, value
        FROM unnest(%s::text[], %s::text[], %s::bigint[]) AS taken (tenant, name, value),
             sendtrail.grains
        ORDER BY 1, 2, 4
        ON CONFLICT (grain, tenant, period, name) DO UPDATE SET value = excluded.value
        WHERE known.value < excluded.value
        """,
        [tenants, [name for _, name in values], list(values.values())],
    )


def read(db: Database, grain: str, reach: Reach, since: datetime) -> list[Reading]:
    query = """
        SELECT period, name, value FROM sendtrail.readings
        WHERE grain = %s AND tenant = %s AND period >= %s
    """
    return [Reading(*row) for row in db.execute(query, [grain, tenant_of(reach) or "", since])]


def delete_old(db: Database) -> None:
    db.execute("""
        DELETE FROM sendtrail.readings USING sendtrail.grains
        WHERE readings.grain = grains.grain
          AND period < greatest(kept_since, now() - interval '45 days')
    """)
