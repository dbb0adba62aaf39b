"""Recording lag and open gaps every few seconds, for the overview's charts."""

from collections import Counter
from functools import partial
from typing import get_args

import structlog

from sendtrail.domain.gaps.store import Kind, count_by_tenant
from sendtrail.domain.health import readings
from sendtrail.domain.health.status import read_consumers
from sendtrail.domain.tenants.reach import ALL_TENANTS, Reach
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
        self._prune = PeriodicTask(partial(readings.delete_old, db), 600)

    def turn(self) -> float:
        values = Counter[tuple[Reach, str]]({(ALL_TENANTS, kind): 0 for kind in get_args(Kind)})
        for (tenant, kind), count in count_by_tenant(self._db).items():
            values[ALL_TENANTS, kind] += count
            if tenant:
                values[tenant, kind] += count
        try:
            for consumer in read_consumers(self._db, self._cluster, self._settings):
                values[ALL_TENANTS, consumer.name] = consumer.lag
        except SendtrailError as error:
            log.error("lag_unread", error=str(error))
        readings.record(self._db, values)
        self._prune()
        return _APART_SECONDS

    def close(self) -> None:
        pass
