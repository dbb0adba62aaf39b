"""Keeping to the account's request rate, and letting sends go first."""

import time
from collections.abc import Mapping

from sendtrail.infra.database import Database
from sendtrail.infra.service import Sleep
from sendtrail.infra.settings import Settings

_LONGEST_COURTESY = 10.0
_LONGEST_HOLD = 60.0
# Requests that leave evenly do not arrive quite evenly.
_HEADROOM = 0.95


class RateLimiter:
    """Spaces one process's requests evenly, and stands back when others need the account."""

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
        if status == 429 or others_are_busy:
            self.hold_as_asked(headers, self._courtesy)
            self._courtesy = min(2 * self._courtesy + 1, _LONGEST_COURTESY)
        else:
            self._courtesy *= 0.9

    def hold_as_asked(self, headers: Mapping[str, str], more: float = 0) -> None:
        self._hold(min(asked_wait(headers), _LONGEST_HOLD) + more)

    def _take_turn(self) -> float:
        """Take the next turn if it has come, or else return the seconds until it does."""
        if (wait := self._free_at - time.monotonic()) <= 0:
            self._hold(1 / self.rate)
        return wait

    def _hold(self, seconds: float) -> None:
        self._free_at = max(self._free_at, time.monotonic() + seconds)


class SharedPace(RateLimiter):
    """One pace for all replicas and commands. It can be a share of another."""

    def __init__(
        self, db: Database, lane: str, rate: float, sleep: Sleep, within: RateLimiter | None = None
    ) -> None:
        super().__init__(rate, sleep)
        self._db, self._lane, self._within = db, lane, within

    def wait_for_turn(self) -> None:
        super().wait_for_turn()
        if self._within:
            self._within.wait_for_turn()

    def _take_turn(self) -> float:
        [[taken, wait]] = self._db.execute(
            """
            WITH taken AS (
                UPDATE sendtrail.pace SET free_at = now() + make_interval(secs => %(apart)s)
                WHERE lane = %(lane)s AND free_at <= now() RETURNING true)
            SELECT EXISTS (SELECT FROM taken), extract(epoch FROM free_at - clock_timestamp())
            FROM sendtrail.pace WHERE lane = %(lane)s
            """,
            {"lane": self._lane, "apart": 1 / self.rate},
        )
        return 0 if taken else max(float(wait), 0.001)

    def _hold(self, seconds: float) -> None:
        self._db.execute(
            """
            UPDATE sendtrail.pace SET free_at = greatest(free_at, now() + make_interval(secs => %s))
            WHERE lane = %s
            """,
            [seconds, self._lane],
        )


def account_limiter(db: Database, settings: Settings, sleep: Sleep = time.sleep) -> RateLimiter:
    return SharedPace(db, "account", settings.resend_rate * _HEADROOM, sleep)


def background_limiter(db: Database, settings: Settings, sleep: Sleep = time.sleep) -> RateLimiter:
    """The pace of all that is not a send."""
    within = account_limiter(db, settings, sleep)
    return SharedPace(db, "background", settings.reconcile_rate, sleep, within)


def asked_wait(headers: Mapping[str, str]) -> float:
    return _number(headers, "retry-after") or _number(headers, "ratelimit-reset") or 1.0


def _number(headers: Mapping[str, str], name: str) -> float:
    text = headers.get(name, "")
    return float(text) if text.replace(".", "", 1).isdecimal() else 0.0
