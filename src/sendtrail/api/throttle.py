"""Sends come first. Encoding a feed's page holds the GIL, which they need too."""

import time

from sendtrail.domain.sending import metrics

_WINDOW_SECONDS = 0.1
_RATE_AT_HALF = 100  # sends a second, at which the feeds get half of the time
_LEAST_SHARE = 0.05
_LIMIT_BESIDE_SENDS = 1000
_FREE_CPU_SECONDS = 0.002  # A page of a few events, as a long poll gets, never waits.
_LONGEST_PAUSE_SECONDS = 2.0


class Throttle:
    """The more sends this process takes, the less time the readers of backlogs share."""

    def __init__(self) -> None:
        self._sample = (time.monotonic(), _count_sends())
        self._send_rate = self._free_at = 0.0

    def shorten(self, limit: int) -> int:
        """Return how many events to read at once."""
        now = time.monotonic()
        if (window := now - self._sample[0]) >= _WINDOW_SECONDS:
            sends = _count_sends()
            self._send_rate, self._sample = (sends - self._sample[1]) / window, (now, sends)
        return min(limit, _LIMIT_BESIDE_SENDS) if self._send_rate >= _RATE_AT_HALF else limit

    def pause_after(self, cpu_seconds: float) -> float:
        if cpu_seconds <= _FREE_CPU_SECONDS:
            return 0
        owed = cpu_seconds * min(self._send_rate / _RATE_AT_HALF, 1 / _LEAST_SHARE - 1)
        now = time.monotonic()
        self._free_at = min(max(self._free_at, now) + owed, now + _LONGEST_PAUSE_SECONDS)
        return self._free_at - now


def _count_sends() -> float:
    [family] = metrics.REQUESTS["queued"].collect()
    return family.samples[0].value
