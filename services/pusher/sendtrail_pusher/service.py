"""The pusher's process: one event loop for all requests, and threads for Kafka and Postgres."""

import asyncio
import resource
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from functools import partial

import structlog
import uvloop
from confluent_kafka import KafkaException

from sendtrail.domain.events import outbox
from sendtrail.domain.push import attempts, endpoints
from sendtrail.errors import SendtrailError
from sendtrail.infra.backoff import Backoff
from sendtrail.infra.database import Database, database_time
from sendtrail.infra.running import DatabaseLoop, Loop, run_loops
from sendtrail.infra.service import STUCK_SECONDS, Sleep, StopSignal
from sendtrail.infra.settings import Settings
from sendtrail.infra.web import DatabaseAwayError, DatabaseThreads
from sendtrail_pusher import metrics
from sendtrail_pusher.client import Network
from sendtrail_pusher.coordinator import Coordinator
from sendtrail_pusher.sources import Sources
from sendtrail_pusher.worker import Shared

log = structlog.get_logger()

_ROUND_SECONDS = 0.2
_TURN_SECONDS = 0.25
_DRAIN_SECONDS = 5
_OPEN_FILES = 65_536
_BACKOFF = Backoff(0.25, 2)

type Step = Callable[[], Awaitable[float]]


class PushLoop:
    def __init__(self, settings: Settings, network: Network) -> None:
        self._loop = uvloop.new_event_loop()
        self._loop.set_default_executor(ThreadPoolExecutor(3))
        database = DatabaseThreads(settings, 3)
        self._coordinator = Coordinator(database, Shared(network), settings.instance_id)
        self._sources = sources = Sources(settings, database, self._coordinator)
        steps: list[Step] = [self._coordinate, sources.refresh_topics, sources.read_archive]
        steps += [sources.read_tail, sources.read_pages]
        self._is_closing = False
        self._turned_at = self._rested_at = time.monotonic()
        self._done_at = dict.fromkeys(steps, self._turned_at)  # when each last succeeded
        self._failing: set[Step] = {self._coordinate}
        self._tasks = [self._loop.create_task(self._repeat(step)) for step in steps]

    def is_alive(self) -> bool:
        return time.monotonic() - self._turned_at < STUCK_SECONDS

    def is_ready(self) -> bool:
        return self.is_alive() and not self._failing

    def turn(self) -> None:
        began, cpu = time.monotonic(), time.thread_time()
        self._loop.run_until_complete(asyncio.sleep(_TURN_SECONDS))
        self._turned_at = now = time.monotonic()
        # A loop that is short of CPU either uses all its time or wakes late.
        if time.thread_time() - cpu < _TURN_SECONDS * 0.8 and now - began < _TURN_SECONDS * 1.1:
            self._rested_at = now
        oldest = min(self._rested_at, *self._done_at.values())
        self._coordinator.lag_seconds = lag = max(now - oldest, self._sources.longest_wait())
        metrics.LAG.set(lag)

    def close(self) -> None:
        self._loop.run_until_complete(self._hand_over())
        self._sources.close()
        self._loop.close()

    async def _coordinate(self) -> float:
        await self._coordinator.turn()
        return _ROUND_SECONDS

    async def _repeat(self, step: Step) -> None:
        failures = 0
        while not self._is_closing:
            try:
                rest, failures = await step(), 0
                self._done_at[step] = time.monotonic()
                self._failing.discard(step)
            except Exception as error:
                rest, failures = _BACKOFF.pause(failures), failures + 1
                self._failing.add(step)
                surprise = not isinstance(
                    error, SendtrailError | DatabaseAwayError | KafkaException
                )
                cause = str(error) or "Postgres does not answer."
                log.error("paused", error=cause, retry_in=rest, exc_info=surprise)
            await asyncio.sleep(rest)

    async def _hand_over(self) -> None:
        """Let requests finish and store how far each endpoint has come, so that none repeats."""
        self._is_closing = True
        await asyncio.wait(self._tasks)
        workers = list(self._coordinator.workers.values())
        for worker in workers:
            worker.stop()
        if sending := [task for worker in workers for task in worker.tasks]:
            await asyncio.wait(sending, timeout=_DRAIN_SECONDS)
            for worker in workers:
                worker.abandon()
            await asyncio.wait(sending)
        with suppress(DatabaseAwayError):
            await self._coordinator.store()  # what an earlier round could not
            await self._coordinator.store()
            await self._coordinator.leave()


class _Retention:
    def __init__(self, db: Database, _sleep: Sleep, settings: Settings) -> None:
        self._db = db
        self._retention = min(
            settings.push_attempt_retention, settings.archive_retention or timedelta.max
        )

    def turn(self) -> float:
        endpoints.drop_expired_secrets(self._db)
        has_more = attempts.prune(self._db, database_time(self._db) - self._retention)
        has_more |= attempts.prune_orphans(self._db)
        return 0.1 if has_more else 10

    def close(self) -> None:
        pass


def run(settings: Settings) -> None:
    log.info("starting")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
    if 0 <= soft < wanted:
        with suppress(ValueError):  # macOS has a lower limit than it tells
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    stop = StopSignal()
    loops: list[Loop] = [
        PushLoop(settings, Network(settings.push_networks)),
        DatabaseLoop(settings, stop, partial(outbox.Relay, settings=settings)),
        DatabaseLoop(settings, stop, partial(_Retention, settings=settings)),
    ]
    run_loops("pusher", settings, stop, loops)
