"""Background work for a loop to call at every turn."""

import time
from collections.abc import Callable

_SHARE = 0.1  # of the loop's time, at most


class PeriodicTask[**Given]:
    """Does its work only if it is due: after a pause, which is longer if the work was slow."""

    def __init__(self, work: Callable[Given, object], pause: float = 0) -> None:
        self._work = work
        self._pause = pause
        self._due_at = 0.0

    def __call__(self, *arguments: Given.args, **named: Given.kwargs) -> None:
        if (started := time.monotonic()) >= self._due_at:
            self._work(*arguments, **named)
            self._due_at = started + max(self._pause, (time.monotonic() - started) / _SHARE)
