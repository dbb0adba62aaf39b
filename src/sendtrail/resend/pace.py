"""Keeping to a share of the account's request rate, and standing back when others need it."""

import time
from collections.abc import Callable, Mapping

from sendtrail.database import Database

Sleep = Callable[[float], None]

_LONGEST_COURTESY = 10.0
_LONGEST_RETRY_AFTER = 3600.0


class Pace:
    """Spaces one process's requests evenly."""

    def __init__(self, rate: float, sleep: Sleep = time.sleep) -> None:
        self.rate = rate
        self.sleep = sleep
        self._courtesy = 0.0
        self._free_at = 0.0

    def wait_for_turn(self) -> None:
        while (wait := self._take_turn()) > 0:
            self.sleep(min(wait, 1.0))

    def heed(self, status: int, headers: Mapping[str, str]) -> None:
        """Pause as a 429 asks, and for longer each time that others have used most of a second."""
        limit, left = (_number(headers, f"ratelimit-{name}") for name in ("limit", "remaining"))
        others_are_busy = left < 0.3 * limit and limit - left > self.rate + 1
        if status != 429 and not others_are_busy:
            self._courtesy *= 0.9
            return
        asked = _number(headers, "retry-after") or _number(headers, "ratelimit-reset") or 1.0
        self._hold(min(asked, _LONGEST_RETRY_AFTER) + self._courtesy)
        self._courtesy = min(2 * self._courtesy + 1, _LONGEST_COURTESY)

    def _take_turn(self) -> float:
        """Take the next turn if it has come, or else return the seconds until it does."""
        if (wait := self._free_at - time.monotonic()) <= 0:
            self._hold(1 / self.rate)
        return wait

    def _hold(self, seconds: float) -> None:
        self._free_at = max(self._free_at, time.monotonic() + seconds)


class SharedPace(Pace):
    """One pace for all replicas and commands, so that together they keep to the share."""

    def __init__(self, db: Database, rate: float, sleep: Sleep = time.sleep) -> None:
        super().__init__(rate, sleep)
        self._db = db

    def _take_turn(self) -> float:
        [[taken, wait]] = self._db.execute(
            """
            WITH taken AS (
                UPDATE sendtrail.pace SET free_at = now() + make_interval(secs => %s)
                WHERE free_at <= now() RETURNING true)
            SELECT EXISTS (SELECT FROM taken), extract(epoch FROM free_at - clock_timestamp())
            FROM sendtrail.pace
            """,
            [1 / self.rate],
        )
        return 0 if taken else max(float(wait), 0.001)

    def _hold(self, seconds: float) -> None:
        self._db.execute(
            """
            UPDATE sendtrail.pace
            SET free_at = greatest(free_at, now() + make_interval(secs => %s))
            """,
            [seconds],
        )


def _number(headers: Mapping[str, str], name: str) -> float:
    text = headers.get(name, "")
    return float(text) if text.replace(".", "", 1).isdecimal() else 0.0
