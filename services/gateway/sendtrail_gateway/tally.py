"""The workers' metrics, in shared memory.

Each worker writes its own row and the main process adds the rows up. A worker that replaces a dead
one carries on in the same row, so no counter jumps back.
"""

import ctypes
import time
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate
from multiprocessing.sharedctypes import RawArray

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from sendtrail_gateway.outcomes import Outcome

_BOUNDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0)
_FIRST_BUCKET = len(Outcome)
_SECONDS = _FIRST_BUCKET + len(_BOUNDS) + 1
_EVICTIONS, _HEARTBEAT, _ROW_LENGTH = range(_SECONDS + 1, _SECONDS + 4)


class Tally:
    def __init__(self) -> None:
        self.row = RawArray(ctypes.c_double, _ROW_LENGTH)

    def count(self, outcome: Outcome) -> None:
        self.row[outcome.index] += 1

    def time_acknowledgement(self, seconds: float) -> None:
        self.row[_FIRST_BUCKET + bisect_left(_BOUNDS, seconds)] += 1
        self.row[_SECONDS] += seconds

    def count_eviction(self) -> None:
        self.row[_EVICTIONS] += 1

    def beat(self) -> None:
        self.row[_HEARTBEAT] = time.time()

    def beat_after(self, moment: float) -> bool:
        return bool(self.row[_HEARTBEAT] > moment)


class TallyCollector(Collector):
    def __init__(self, tallies: Sequence[Tally]) -> None:
        self._tallies = tallies

    def collect(self) -> Iterator[Metric]:
        totals = [sum(column) for column in zip(*(t.row for t in self._tallies), strict=True)]
        requests = CounterMetricFamily(
            "sendtrail_gateway_requests", "Requests, by how they ended.", labels=["outcome"]
        )
        for outcome in Outcome:
            requests.add_metric([outcome.name.lower()], totals[outcome.index])
        yield requests
        bounds = [*map(str, _BOUNDS), "+Inf"]
        yield HistogramMetricFamily(
            "sendtrail_gateway_acknowledgement_seconds",
            "Time that Kafka took to acknowledge an accepted event.",
            buckets=list(zip(bounds, accumulate(totals[_FIRST_BUCKET:_SECONDS]), strict=True)),
            sum_value=totals[_SECONDS],
        )
        yield CounterMetricFamily(
            "sendtrail_gateway_evicted_connections",
            "Idle or slow connections closed to make room.",
            totals[_EVICTIONS],
        )
        yield GaugeMetricFamily("sendtrail_gateway_workers", "Workers.", len(self._tallies))
