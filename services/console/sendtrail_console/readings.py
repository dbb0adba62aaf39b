"""The store of how lag and gaps have stood over time. It is filled while a console runs."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import get_args

import structlog

from sendtrail.domain.gaps.store import Kind, count_by_tenant
from sendtrail.domain.health.status import read_consumers
from sendtrail.errors import SendtrailError
from sendtrail.infra.database import Database
from sendtrail.infra.kafka.cluster import Cluster
from sendtrail.infra.periodic import PeriodicTask
from sendtrail.infra.settings import Settings

log = structlog.get_logger()

_APART_SECONDS = 10


class Sampler:
    def __init__(self, db: Database, settings: Settings) -> None:
        self._db = db
        self._settings = settings
        self._cluster = Cluster(settings)
        self._prune = PeriodicTask(self._delete_old, 600)

    def turn(self) -> float:
        values = Counter({("", kind): 0 for kind in get_args(Kind)})
        for (tenant, kind), count in count_by_tenant(self._db).items():
            values.update(dict.fromkeys([("", kind), (tenant or "", kind)], count))
        values.update(dict(self._lags()))
        self._db.execute(
            """
            INSERT INTO sendtrail.readings AS known
            SELECT grain, tenant, date_trunc(grain, now(), 'UTC'), name, value
            FROM unnest(%s::text[], %s::text[], %s::bigint[]) AS taken (tenant, name, value),
                 sendtrail.grains
            ORDER BY 1, 2, 4
            ON CONFLICT (grain, tenant, period, name) DO UPDATE SET value = excluded.value
            WHERE known.value < excluded.value
            """,
            [*map(list, zip(*values, strict=True)), list(values.values())],
        )
        self._prune()
        return _APART_SECONDS

    def close(self) -> None:
        pass

    def _lags(self) -> Iterator[tuple[tuple[str, str], int]]:
        try:
            for consumer in read_consumers(self._db, self._cluster, self._settings):
                yield ("", consumer.name), consumer.lag
        except SendtrailError as error:
            log.error("lag_unread", error=str(error))

    def _delete_old(self) -> None:
        self._db.execute("""
            DELETE FROM sendtrail.readings USING sendtrail.grains
            WHERE readings.grain = grains.grain
              AND period < greatest(kept_since, now() - interval '45 days')
        """)


def read_readings(
    db: Database, grain: str, tenant: str | None, since: datetime
) -> dict[tuple[datetime, str], int]:
    query = """
        SELECT period, name, value FROM sendtrail.readings
        WHERE grain = %s AND tenant = %s AND period >= %s
    """
    rows = db.execute(query, [grain, tenant or "", since])
    return {(period, name): value for period, name, value in rows}
