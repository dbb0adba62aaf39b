"""Telling a newcomer, once each, that the sandbox's sample events have reached each service."""

from contextlib import suppress

from sendtrail.local.probes import metric_total
from sendtrail.local.stack import Stack

_MILESTONES = {
    "archiver": (
        "sendtrail_archiver_records_total",
        {"result": "archived"},
        "Sample events are being archived. `events list` shows them.",
    ),
    "router": (
        "sendtrail_router_records_total",
        {"result": "routed"},
        "Sample events are being routed to their tenants' topics. `tail` shows them.",
    ),
    "reconciler": (
        "sendtrail_reconciler_outcomes_total",
        {"outcome": "replayed"},
        "Events that were dropped on the way have been fetched back. See `status`.",
    ),
    "gap-monitor": (
        "sendtrail_gaps_open",
        {},
        "A gap is open: a sample email was sent and no outcome came. `gaps list` shows it.",
    ),
}


class Milestones:
    def __init__(self, stack: Stack) -> None:
        self._ports = stack.ports
        self._ahead = dict(_MILESTONES) if stack.settings.mode == "sandbox" else {}

    def announce_new(self) -> None:
        for service, (metric, labels, updates) in list(self._ahead.items()):
            if not metric_total(self._ports.metrics_url(service), metric, **labels):
                return
            with suppress(OSError):  # The terminal may be gone, or be a file on a full disk.
                print(updates, flush=True)
            del self._ahead[service]
