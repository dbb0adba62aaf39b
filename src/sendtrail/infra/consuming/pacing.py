"""How long a batch is gathered, and how large it may be."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_FEWEST_RECORDS, _MOST_RECORDS = 100, 16_000
_LONGEST_GATHER = 1.0
_BUSY_SHARE = 0.15  # of a core; at this a loop gathers for as long as its last batch took


class Pacing:
    """A batch has a fixed cost, for the router two flushes for each tenant in it. A busy loop
    gathers for longer to pay that less often. One with CPU to spare is prompt instead."""

    def __init__(self, shortest_gather: float) -> None:
        self.most_records = _MOST_RECORDS
        self._shortest_gather = shortest_gather
        self._busy_gather = 0.0

    def begin_gathering(self) -> float:
        """Return for how many seconds."""
        self._began_at, self._cpu_before = time.monotonic(), time.thread_time()
        seconds, self._busy_gather = max(self._shortest_gather, self._busy_gather), 0.0
        return seconds

    @contextmanager
    def handling(self) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        except Exception:
            # If it was too large for a timeout, the same batch would fail for ever.
            self.most_records = max(self.most_records // 2, _FEWEST_RECORDS)
            raise
        self.most_records = min(self.most_records * 5 // 4, _MOST_RECORDS)
        now = time.monotonic()
        share = (time.thread_time() - self._cpu_before) / (now - self._began_at)
        self._busy_gather = min((now - started) * (share / _BUSY_SHARE) ** 2, _LONGEST_GATHER)
