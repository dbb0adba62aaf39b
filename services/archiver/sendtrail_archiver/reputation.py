"""Metrics for the tenants that are over a limit. The others have no series."""

import shlex
from collections.abc import Iterator

from prometheus_client.metrics_core import GaugeMetricFamily
from prometheus_client.registry import Collector

from sendtrail.domain.reputation.standings import Measure, Standing, offenders, read_ranking
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.infra.database import Database
from sendtrail.infra.settings import Settings

_MOST_TENANTS = 50
_NAMES: dict[Measure, str] = {
    "bounces": "sendtrail_tenant_bounce_rate",
    "complaints": "sendtrail_tenant_complaint_rate",
}


class Offenders(Collector):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._found: list[Standing] | None = None

    def measure(self, db: Database) -> None:
        self._found = offenders(read_ranking(db, self._settings, ALL_TENANTS))

    def collect(self) -> Iterator[GaugeMetricFamily]:
        if (found := self._found) is None:
            return
        yield GaugeMetricFamily("sendtrail_tenants_offending", "Tenants over a limit.", len(found))
        for measure, name in _NAMES.items():
            family = GaugeMetricFamily(name, "While over the limit.", labels=["tenant", "window"])
            for standing in found[:_MOST_TENANTS]:
                # The alert puts it into a command, and a tag can hold any text.
                tenant = shlex.quote(standing.tenant) if standing.tenant else ""
                for window, rates in standing.windows.items():
                    if measure in rates.over_limit:
                        family.add_metric([tenant, window], rates.rate_of(measure))
            yield family
