"""Running a service: its loops, each on a thread, until the process is told to stop."""

import os
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from typing import NoReturn, Protocol

import structlog

from sendtrail.errors import SendtrailError
from sendtrail.infra.backoff import Backoff
from sendtrail.infra.consuming.loop import BatchLoop
from sendtrail.infra.consuming.stage import Stage
from sendtrail.infra.database import DISCONNECTS, Database
from sendtrail.infra.memory import relax_garbage_collector
from sendtrail.infra.migrations import connect_migrated
from sendtrail.infra.service import (
    STUCK_SECONDS,
    Health,
    Sleep,
    StoppedError,
    StopSignal,
    operations_port,
)
from sendtrail.infra.settings import Settings

log = structlog.get_logger()

_BACKOFF = Backoff(0.25, 1)
_STUCK_CHECKS = 10  # A process that was only frozen is back at work before that many.


class Loop(Health, Protocol):
    def turn(self) -> None:
        """Do a little work, or wait a little."""

    def close(self) -> None: ...


class Worker(Protocol):
    def turn(self) -> float:
        """Do a little work, and return how many seconds to rest."""

    def close(self) -> None: ...


class DatabaseLoop:
    """Runs a worker on a connection of its own. After any failure both are made anew."""

    def __init__(
        self, settings: Settings, stop: StopSignal, make: Callable[[Database, Sleep], Worker]
    ) -> None:
        self._settings = settings
        self._stop = stop
        self._make = make
        self._db: Database | None = None
        self._worker: Worker | None = None
        self._retries = 0
        self._alive_at = time.monotonic()

    def is_alive(self) -> bool:
        return time.monotonic() - self._alive_at < STUCK_SECONDS

    def is_ready(self) -> bool:
        return self._worker is not None and self.is_alive()

    def turn(self) -> None:
        try:
            self._db = self._db or connect_migrated(self._settings)
            self._worker = self._worker or self._make(self._db, self._sleep)
            rest, self._retries = self._worker.turn(), 0
        except Exception as error:
            surprise = not isinstance(error, (SendtrailError, *DISCONNECTS))
            rest, self._retries = _BACKOFF.pause(self._retries), self._retries + 1
            log.error("paused", error=str(error), retry_in=rest, exc_info=surprise)
            self.close()
        self._sleep(rest)

    def close(self) -> None:
        worker, db, self._worker, self._db = self._worker, self._db, None, None
        if worker:
            worker.close()
        if db:
            db.close()

    def _sleep(self, seconds: float) -> None:
        self._alive_at = time.monotonic() + seconds
        self._stop.sleep(seconds)


def run_loops(
    service: str,
    settings: Settings,
    stop: StopSignal,
    loops: Sequence[Loop],
    is_ready: Callable[[], bool] | None = None,
) -> None:
    """Unless told otherwise, the service is ready when all its loops are."""

    def run(loop: Loop) -> None:
        try:
            with closing(loop), suppress(StoppedError):
                while not stop.received:
                    loop.turn()
        finally:
            stop.set()

    with (
        operations_port(service, settings, *loops, is_ready=is_ready),
        ThreadPoolExecutor(len(loops)) as pool,
    ):
        relax_garbage_collector()
        runs = [pool.submit(run, loop) for loop in loops]
        stuck_checks = 0
        while wait(runs, timeout=1).not_done:
            stuck_checks = 0 if all(loop.is_alive() for loop in loops) else stuck_checks + 1
            if stuck_checks > _STUCK_CHECKS:
                _abandon()
        for finished in runs:
            finished.result()


def _abandon() -> NoReturn:
    """A thread that hangs in a library cannot be stopped. Not every supervisor probes /healthz."""
    frames = (traceback.extract_stack(frame)[-1] for frame in sys._current_frames().values())
    log.critical("stuck", threads=[f"{at.name} ({at.filename}:{at.lineno})" for at in frames])
    os._exit(1)


def run_stages(settings: Settings, *stages: Stage) -> None:
    """The first stage names the service."""
    run_loops(stages[0].name, settings, StopSignal(), [BatchLoop(s, settings) for s in stages])
