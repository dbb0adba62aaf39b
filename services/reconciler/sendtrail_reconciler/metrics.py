from collections.abc import Iterator, Mapping
from typing import get_args

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from sendtrail.domain.recovery.completeness import Completeness, Obstacle
from sendtrail.domain.recovery.metrics import COUNTERS
from sendtrail.domain.recovery.webhook_check import WebhookCheck
from sendtrail.infra.disks import measure_disks
from sendtrail.infra.settings import Settings


class Readings(Collector):
    """Says nothing of what is not known yet, since a zero there would raise a false alarm."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.obstacle: Obstacle | None = None
        self.completeness: Completeness | None = None
        self.webhook: WebhookCheck | None = None

    def collect(self) -> Iterator[Metric]:
        yield from COUNTERS.collect()
        yield _labelled(
            "reconciler_obstacle",
            "1 for what keeps the reconciler from its work.",
            "cause",
            {cause: cause == self.obstacle for cause in get_args(Obstacle)},
        )
        disks = measure_disks(self._settings)
        free, sizes = {s: d.free for s, d in disks.items()}, {s: d.size for s, d in disks.items()}
        yield _labelled("disk_free_bytes", "Free space on the store's disk.", "store", free)
        yield _labelled("disk_size_bytes", "The size of the store's disk.", "store", sizes)
        if (state := self.completeness) and state.complete_until:
            yield _gauge(
                "archive_complete_timestamp_seconds",
                "The archive is proven complete up to this time.",
                state.complete_until.timestamp(),
            )
            yield _labelled(
                "reconciler_missing_events",
                "Events that Resend lists and the archive lacks.",
                "state",
                {"retrying": state.retrying, "to_fetch": state.to_fetch},
            )
            yield _gauge(
                "reconciler_keeping_up", "0 if events come faster than it checks.", state.keeping_up
            )
        if webhook := self.webhook:
            yield _gauge("webhook_enabled", "1 if Resend delivers to us.", webhook.enabled)
            yield _gauge("webhook_secret_held", "1 if we hold its secret.", webhook.secret_held)
            yield _gauge(
                "webhook_unsubscribed_types",
                "Lifecycle events that it does not subscribe to.",
                len(webhook.unsubscribed),
            )


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"sendtrail_{name}", meaning, value)


def _labelled(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"sendtrail_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
