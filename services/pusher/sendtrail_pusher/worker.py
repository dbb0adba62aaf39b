"""Sending to one endpoint: which event goes next, on how many connections, and how it went."""

import asyncio
import time
from collections import deque
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from sendtrail.domain.push.attempts import NewAttempt
from sendtrail.domain.push.model import Delivery, Endpoint, Health, Position
from sendtrail.domain.push.queue import Retry, Turn
from sendtrail_pusher import breaker
from sendtrail_pusher.backlog import Backlog
from sendtrail_pusher.breaker import CircuitBreaker
from sendtrail_pusher.client import Answer, Connection, Network
from sendtrail_pusher.reports import Report
from sendtrail_pusher.requests import RequestBuilder

KEPT_RESPONSE_BYTES = 1024
CONNECTIONS = 1024  # that the busy endpoints share
_IDLE_SECONDS = 4  # Node's servers close an idle connection after 5.
_RATE_SLACK_SECONDS = 0.01  # by which a late timer may be made up for
_SLOW_DOWN = (429, 503)


@dataclass
class Shared:
    """What a pusher's workers have in common."""

    network: Network
    attempts: list[NewAttempt] = field(default_factory=list)  # that are not stored yet
    may_send_until: float = 0  # Later, another pusher may have taken over.
    connections_each: int = breaker.MOST_CONCURRENT
    connections: int = 0


class Worker:
    """Has a task for each connection. An idle endpoint has none."""

    def __init__(
        self, shared: Shared, endpoint: Endpoint, position: Position, health: Health
    ) -> None:
        self._shared = shared
        self.endpoint, self._requests = endpoint, RequestBuilder(endpoint)
        self.backlog, self.breaker = Backlog(endpoint, position), CircuitBreaker(health)
        self.is_stopping = False
        self.tasks: set[asyncio.Task[None]] = set()
        self._idle: list[asyncio.Event] = []
        self._in_flight = self._retries_in_flight = 0
        self._next_slot, self._awaits_slot = 0.0, False  # of the rate limit
        self._announced: datetime | None = None  # the outage that the tenant was told of
        # Of the queue in Postgres: whether it has any event, and those that were loaded from it.
        self._has_queue = True
        self._urgent, self._retries = deque[Delivery](), deque[Delivery]()
        self._loaded: set[str] = set()
        self._report = Report(endpoint)

    def change(self, endpoint: Endpoint) -> None:
        if endpoint.url != self.endpoint.url:
            self.breaker.health.paused_until = None
        self.endpoint = self.backlog.endpoint = endpoint
        self._requests = RequestBuilder(endpoint)
        self.breaker.probe_at_once()
        self.read_again()
        self._wake_all()

    def read_again(self) -> None:
        self.backlog.read_again()
        self._unload()

    def stop(self) -> None:
        """Begin no more requests. Those under way may finish."""
        self.is_stopping = True
        self._wake_all()

    def abandon(self) -> None:
        self.stop()
        for task in self.tasks:
            task.cancel()

    def report(self) -> Report | None:
        """Hand over what has happened since the last report, if anything has."""
        report, is_last = self._report, self.is_stopping and not self._in_flight
        if not (is_last or report.queued or self.backlog.has_moved):
            return None
        self._report, self.backlog.has_moved = Report(self.endpoint), False
        report.progress = (self.backlog.position(), replace(self.breaker.health))
        report.is_last = is_last
        return report

    def note_queue(self, *, has_any: bool) -> None:
        self._has_queue = has_any or any(self._report.queued.values())

    def wanted_turn(self, now: datetime, *, has_due: bool) -> Turn | None:
        """Say what to load from the queue, given that it has events."""
        if self.is_stopping or self._retries:
            return None
        is_quiet = not (self._in_flight or self._report.queued)
        is_probing = is_quiet and self.breaker.is_probe_due(now)
        if self.endpoint.ordered:
            return "in order" if is_probing else None
        if has_due and self.breaker.admits(now, self._in_flight, retry=True):
            return "due"
        is_failing = self.breaker.health.failing_since
        return "probe" if is_failing and is_probing and not self.backlog else None

    def held(self) -> set[str]:
        """Return the events of which the queue in Postgres does not have the latest news."""
        return self._loaded | self._report.queued.keys()

    def add_loaded(self, turn: Turn, deliveries: list[Delivery]) -> None:
        (self._urgent if turn == "urgent" else self._retries).extend(deliveries)
        self._loaded.update(delivery.event_id for delivery in deliveries)

    def wake(self) -> None:
        """Put one more connection to work, if there is work for it."""
        if not (self._idle or len(self.tasks) < self._most_tasks()) or not self._next_source():
            return
        if self._idle:
            self._idle.pop().set()
        # The shares are set once in a round, and a burst to many endpoints comes sooner.
        elif len(self.tasks) < 2 or self._shared.connections < 2 * CONNECTIONS:
            self._shared.connections += 1
            self.tasks.add(task := asyncio.create_task(self._work()))
            task.add_done_callback(self._count_ended)

    def _count_ended(self, _task: object) -> None:
        self._shared.connections -= 1

    def _wake_all(self) -> None:
        while self._idle:
            self._idle.pop().set()

    def _most_tasks(self) -> int:
        most = min(self.breaker.concurrency, self._shared.connections_each)
        return 1 if self.endpoint.ordered else most + bool(self._urgent)

    def _next_source(self) -> deque[Delivery] | Backlog | None:
        if (
            not (self.backlog or self._retries or self._urgent)
            or self.is_stopping
            or self._awaits_slot
        ):
            return None
        is_ordered = self.endpoint.ordered
        if time.monotonic() > self._shared.may_send_until or (is_ordered and self._in_flight):
            return None
        if self._urgent:
            return self._urgent
        now, admits, in_flight = datetime.now(UTC), self.breaker.admits, self._in_flight
        # A new event makes the better probe, since the earlier ones may always fail.
        probes_anew = self.breaker.is_open and self.backlog and not is_ordered
        may_retry = self._retries and not probes_anew and admits(now, in_flight, retry=True)
        # Retries take at most half of the connections, so that they never shut out new events.
        if may_retry and self._retries_in_flight < max(1, self._most_tasks() // 2):
            return self._retries
        is_held_up = is_ordered and (self._has_queue or self._retries)
        if self.backlog and not is_held_up and admits(now, in_flight, retry=False):
            return self.backlog
        return None

    async def _work(self) -> None:
        try:
            with closing(Connection(self._shared.network, self._requests.url)) as connection:
                while (
                    connection.url is self._requests.url and len(self.tasks) <= self._most_tasks()
                ):
                    if not (source := self._next_source()):
                        if not await self._idle_until_woken():
                            return
                    elif pause := self._take_slot():
                        self._awaits_slot = True
                        await asyncio.sleep(max(pause, 0.001))
                        self._awaits_slot = False
                    else:
                        delivery = source.popleft() if isinstance(source, deque) else source.take()
                        await self._send(connection, delivery)
        except Exception:
            self.is_stopping = True  # It is taken up again from its stored position.
            raise
        finally:
            self.tasks.discard(asyncio.current_task())
            self.wake()

    async def _idle_until_woken(self) -> bool:
        if self.is_stopping:
            return False
        self._idle.append(woken := asyncio.Event())
        with suppress(TimeoutError):
            async with asyncio.timeout(_IDLE_SECONDS):
                await woken.wait()
        if not woken.is_set():
            self._idle.remove(woken)
        return woken.is_set()

    def _take_slot(self) -> float:
        """Return how long to wait for the rate limit, or else count a request."""
        if rate := self.endpoint.rate_limit:
            if (now := time.monotonic()) < self._next_slot:
                return self._next_slot - now
            self._next_slot = max(self._next_slot, now - _RATE_SLACK_SECONDS) + 1 / rate
        return 0

    async def _send(self, connection: Connection, delivery: Delivery) -> None:
        is_retry, endpoint = delivery.origin == "queue", self.endpoint
        self._in_flight += 1
        self._retries_in_flight += is_retry
        try:
            self.wake()
            began_at, began = datetime.now(UTC), time.monotonic()
            answer = await connection.post(self._requests.build(delivery))
        finally:
            self._in_flight -= 1
            self._retries_in_flight -= is_retry
        milliseconds, status = round((time.monotonic() - began) * 1000), answer.status
        succeeded = status is not None and status < 300
        error = None if succeeded else answer.error or f"The answer was {status}."
        response = answer.body[:KEPT_RESPONSE_BYTES].decode(errors="replace").replace("\0", "")
        event = (endpoint.id, delivery.event_id, delivery.type, began_at, delivery.attempts + 1)
        attempt = NewAttempt(*event, succeeded, status, milliseconds, response or None, error)
        self._shared.attempts.append(attempt)
        self._conclude(endpoint, delivery, answer, error)

    def _conclude(
        self, endpoint: Endpoint, delivery: Delivery, answer: Answer, error: str | None
    ) -> None:
        report, now = self._report, datetime.now(UTC)
        if delivery.origin in ("queue", "test"):
            self._loaded.discard(delivery.event_id)
            report.queued[delivery.event_id] = None
        self.backlog.settle(delivery)
        if not error:
            if outage := self.breaker.note_success(now):
                report.outage_since = report.outage_since or outage
            return
        if delivery.origin == "test":  # A sound handler may refuse a type that it does not know.
            return
        self.breaker.note_failure(now, delivery, answer, error)
        not_before = breaker.read_retry_after(answer.retry_after, now)
        if not_before and (answer.status in _SLOW_DOWN or endpoint.ordered):
            self.breaker.pause(not_before)
        first = delivery.first_failed_at or now
        due_at = max(breaker.next_retry(first, now), not_before or now)
        gives_up = now - first >= breaker.RETRY_FOR and not endpoint.ordered
        event = (endpoint.id, delivery.event_id, delivery.type, delivery.received_at)
        report.queued[delivery.event_id] = Retry(
            *event, delivery.attempts + 1, first, None if gives_up else due_at, not_before, error
        )
        self._has_queue = True
        if endpoint.ordered:
            self._unload()
        since = self.breaker.health.failing_since or now
        if now - since >= breaker.ANNOUNCE_AFTER and since != self._announced:
            report.is_failing, self._announced = True, since
        if answer.status == 410 or self.breaker.should_disable(now, first):
            report.endpoint = endpoint  # as it was when the request began
            report.disabled = "gone" if answer.status == 410 else "failing"
            self.stop()

    def _unload(self) -> None:
        while self._retries:
            self._loaded.discard(self._retries.pop().event_id)
