from prometheus_client import CollectorRegistry, Counter, Gauge

from sendtrail.errors import SEND_STATUSES

# Of its own, so that a process that only borrows a store does not expose these.
REGISTRY = CollectorRegistry()


def _counters(name: str, meaning: str, label: str, values: str) -> dict[str, Counter]:
    family = Counter(f"sendtrail_sender_{name}", meaning, [label], registry=REGISTRY)
    return {value: family.labels(value) for value in values.split()}


REQUESTS = _counters(
    "requests",
    "Requests to the API.",
    "outcome",
    "queued duplicate suppressed read " + " ".join(SEND_STATUSES),
)
TRIES = _counters(
    "tries",
    "Batches handed to Resend.",
    "result",
    "accepted rate_limited still_running key_reused domain invalid key_refused quota unavailable",
)
_ENDED = _counters(
    "ended", "Messages that ended.", "state", "sent suppressed failed expired canceled"
)
MESSAGES = Gauge("sendtrail_sender_messages", "Unsettled messages.", ["state"], registry=REGISTRY)
LONGEST_WAIT = Gauge(
    "sendtrail_sender_longest_wait_seconds", "Of a message that is due.", registry=REGISTRY
)
STOPPAGE = Gauge(
    "sendtrail_sender_stoppage", "1 for why mail is held.", ["cause"], registry=REGISTRY
)


def count_moved(state: str, count: int) -> None:
    if state in _ENDED:
        _ENDED[state].inc(count)
