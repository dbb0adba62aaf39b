from prometheus_client import CollectorRegistry, Counter

COUNTERS = CollectorRegistry()
LISTED = Counter("sendtrail_reconciler_listed", "Listed events checked.", registry=COUNTERS)
_OUTCOMES = Counter(
    "sendtrail_reconciler_outcomes", "What became of lost events.", ["outcome"], registry=COUNTERS
)
OUTCOMES = {name: _OUTCOMES.labels(name) for name in ("replayed", "fetched", "expired")}
