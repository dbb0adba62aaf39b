"""The pusher's metrics. None has a label for a tenant or an endpoint."""

from collections.abc import Sequence

from prometheus_client import Counter, Gauge, Histogram

from sendtrail.domain.push.attempts import NewAttempt

LAG = Gauge(
    "sendtrail_pusher_lag_seconds",
    "For how long the pusher has lacked Kafka, Postgres or CPU. No endpoint's failure counts.",
)
ENDPOINTS = Gauge("sendtrail_pusher_endpoints", "Endpoints that this replica holds.", ["state"])
DISABLED = Counter("sendtrail_pusher_disabled", "Endpoints that it has disabled.", ["reason"])
_ATTEMPTS = Counter("sendtrail_pusher_attempts", "Requests to endpoints.", ["result"])
_SUCCEEDED, _FAILED = _ATTEMPTS.labels("succeeded"), _ATTEMPTS.labels("failed")
_SECONDS = Histogram(
    "sendtrail_pusher_attempt_seconds",
    "How long a request took.",
    buckets=(0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 15),
)
for _reason in ("gone", "failing"):
    DISABLED.labels(_reason)


def count_attempts(attempts: Sequence[NewAttempt]) -> None:
    succeeded = sum(attempt.succeeded for attempt in attempts)
    _SUCCEEDED.inc(succeeded)
    _FAILED.inc(len(attempts) - succeeded)
    for attempt in attempts:
        _SECONDS.observe(attempt.duration_ms / 1000)
