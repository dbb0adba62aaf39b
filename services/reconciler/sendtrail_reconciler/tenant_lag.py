"""Measuring how far behind tenants' consumers are, and telling Prometheus in few series."""

from collections import Counter
from collections.abc import Iterator

import structlog
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from sendtrail.domain.tenants import lag
from sendtrail.domain.tenants import store as tenants
from sendtrail.domain.tenants.groups import Group
from sendtrail.errors import SendtrailError
from sendtrail.infra.database import Database
from sendtrail.infra.kafka.topics import Topics
from sendtrail.infra.service import Sleep
from sendtrail.infra.settings import Settings

log = structlog.get_logger()

_APART_SECONDS = 30
_MOST_SERIES = 20


class LagSeries(Collector):
    def __init__(self) -> None:
        self.groups: dict[str, list[Group] | None] | None = None  # by tenant

    def collect(self) -> Iterator[GaugeMetricFamily]:
        if (groups := self.groups) is None:
            return
        lags = Counter({name: n for name, own in groups.items() if (n := lag.worst(own))})
        behind = GaugeMetricFamily(
            "sendtrail_tenant_lag",
            "Events that a tenant's slowest group has yet to read, for those furthest behind.",
            labels=["tenant"],
        )
        for name, events in lags.most_common(_MOST_SERIES):
            behind.add_metric([name], events)
        by_state = GaugeMetricFamily(
            "sendtrail_tenants", "Tenants, by how their consumers stand.", labels=["state"]
        )
        counts = Counter(map(_state, groups.values()))
        for state in ("caught_up", "behind", "no_consumer", "unknown"):
            by_state.add_metric([state], counts[state])
        yield from (behind, by_state)


class LagWorker:
    def __init__(self, db: Database, sleep: Sleep, settings: Settings, series: LagSeries) -> None:
        self._db = db
        self._sleep = sleep
        self._settings = settings
        self._series = series

    def turn(self) -> float:
        try:
            lag.measure(self._db, self._settings, _APART_SECONDS, self._sleep)
        except SendtrailError as error:
            log.warning("tenant_lag_unread", error=str(error))
        topic_of = Topics(self._settings).of_tenant
        topics = {
            t.name: topic_of(t.name) for t in tenants.find(self._db).values() if not t.removed
        }
        measured = lag.read(self._db, topics.values())
        self._series.groups = {
            name: measured.by_topic[topic] if measured else None for name, topic in topics.items()
        }
        return _APART_SECONDS / 6

    def close(self) -> None:
        self._series.groups = None


def _state(groups: list[Group] | None) -> str:
    if groups == []:
        return "no_consumer"
    return {None: "unknown", 0: "caught_up"}.get(lag.worst(groups), "behind")
