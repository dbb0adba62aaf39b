"""When an endpoint may be tried: the schedule of retries, and its circuit breaker."""

import random
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

from sendtrail.domain.push.model import Delivery, Health
from sendtrail_pusher.client import Answer

RETRY_FOR = timedelta(days=3)
_DISABLE_AFTER, _LASTING_FAILURE = timedelta(days=5), timedelta(days=1)
ANNOUNCE_AFTER = timedelta(minutes=1)
MOST_CONCURRENT = 32
_FEWEST_CONCURRENT = 2  # so that one event that hangs leaves room for the others
_FIRST_RETRY, _LONGEST_RETRY = timedelta(seconds=5), timedelta(hours=6)
# With its jitter and a request's timeout, the longest pause stays under a minute.
_FIRST_PROBE, _LONGEST_PROBE = timedelta(seconds=1), timedelta(seconds=30)
_LONGEST_RETRY_AFTER = timedelta(days=1)
# These speak of the endpoint. Any other status may be the fault of one event, and counts for less.
_UNAVAILABLE = (None, 429, 502, 503, 504)
_STRIKES_TO_OPEN, _UNAVAILABLE_STRIKES = 20, 4


def next_retry(first_failed_at: datetime, now: datetime) -> datetime:
    return _after_pause(first_failed_at, now, _FIRST_RETRY, _LONGEST_RETRY)


def _after_pause(since: datetime, now: datetime, first: timedelta, longest: timedelta) -> datetime:
    """Each pause is as long as all before it, so they double."""
    return now + min(max(now - since, first), longest) * random.uniform(0.8, 1.2)


def read_retry_after(text: str | None, now: datetime) -> datetime | None:
    """The header has a number of seconds or a date."""
    with suppress(ValueError, OverflowError):
        if (text := (text or "").strip()).isdecimal():
            return now + timedelta(seconds=min(int(text), _LONGEST_RETRY_AFTER.total_seconds()))
        asked = parsedate_to_datetime(text)
        # Postgres would refuse some zones that the header can name.
        asked = asked.replace(tzinfo=asked.tzinfo or UTC).astimezone(UTC)
        return min(max(asked, now), now + _LONGEST_RETRY_AFTER)
    return None


class CircuitBreaker:
    """After a run of failures it admits only a probe now and then, until one succeeds.

    New events and retries are counted apart, so that events that always fail stop no new one.
    """

    def __init__(self, health: Health) -> None:
        self.health = health
        self.concurrency = _FEWEST_CONCURRENT
        self._strikes = {False: 0, True: 0}  # by whether they were retries
        self._probe_at: datetime | None = None

    @property
    def is_open(self) -> bool:
        return self._strikes[False] >= _STRIKES_TO_OPEN

    def admits(self, now: datetime, in_flight: int, *, retry: bool) -> bool:
        if self.is_open or self._strikes[retry] >= _STRIKES_TO_OPEN:
            return not in_flight and self.is_probe_due(now)
        return not self._is_paused(now)

    def is_probe_due(self, now: datetime) -> bool:
        return not self._is_paused(now) and (not self._probe_at or now >= self._probe_at)

    def should_disable(self, now: datetime, event_failing_since: datetime) -> bool:
        """A quiet endpoint may not have been tried for weeks, so one failure now is not enough."""
        has_lasted = self.is_open or now - event_failing_since >= _LASTING_FAILURE
        return has_lasted and now - (self.health.failing_since or now) >= _DISABLE_AFTER

    def probe_at_once(self) -> None:
        self._probe_at = None

    def note_success(self, now: datetime) -> datetime | None:
        """If this ends an outage, return when that began."""
        health, since = self.health, self.health.failing_since
        health.last_success_at, health.failing_since = now, None
        self.concurrency = min(self.concurrency + 1, MOST_CONCURRENT)
        if since:
            self._strikes, self._probe_at = {False: 0, True: 0}, None
        return since if since and now - since >= _FIRST_RETRY else None

    def note_failure(self, now: datetime, delivery: Delivery, answer: Answer, error: str) -> None:
        health, is_unavailable = self.health, answer.status in _UNAVAILABLE
        health.failing_since, health.last_error = health.failing_since or now, error
        self._strikes[delivery.origin == "queue"] += _UNAVAILABLE_STRIKES if is_unavailable else 1
        self._probe_at = _after_pause(health.failing_since, now, _FIRST_PROBE, _LONGEST_PROBE)
        self.concurrency = max(self.concurrency // 2, _FEWEST_CONCURRENT)

    def pause(self, until: datetime) -> None:
        self.health.paused_until = max(until, self.health.paused_until or until)

    def _is_paused(self, now: datetime) -> bool:
        return self.health.paused_until is not None and now < self.health.paused_until
