"""The main process: it holds the port, keeps the workers running and reports for them all."""

import multiprocessing
import socket
import sys
import time
from collections import Counter
from contextlib import suppress
from multiprocessing.process import BaseProcess

import structlog
from prometheus_client import REGISTRY

from sendtrail.errors import SendtrailError
from sendtrail.infra.kafka.cluster import Cluster
from sendtrail.infra.kafka.topics import Topics
from sendtrail.infra.service import StoppedError, StopSignal, listen, operations_port
from sendtrail.infra.settings import Settings
from sendtrail_gateway.deadlines import DRAIN_SECONDS
from sendtrail_gateway.tally import Tally, TallyCollector

log = structlog.get_logger()

_CHECK_SECONDS = 0.2
# Counted, not timed: after a laptop's sleep every worker would seem long silent.
_STUCK_CHECKS = round(30 / _CHECK_SECONDS)
_BEAT_SECONDS = 2.0


class Workers:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._cluster = Cluster(settings, timeout=2.0)
        self._stopping = False
        self._silent_checks = Counter[Tally]()
        self._processes: dict[Tally, BaseProcess] = {}
        self.tallies = [Tally() for _ in range(settings.gateway_workers)]

    def is_alive(self) -> bool:
        return all(self._silent_checks[tally] < _STUCK_CHECKS for tally in self.tallies)

    def is_ready(self) -> bool:
        have_started = all(tally.beat_after(0) for tally in self.tallies)
        if self._stopping or not (have_started and self.is_alive()):
            return False
        try:
            self._cluster.state_of(Topics(self._settings).raw)
        except SendtrailError:
            return False
        return True

    def keep_running(self, listener: socket.socket) -> None:
        for tally in self.tallies:
            if process := self._processes.get(tally):
                self._kill_if_stuck(process, tally)
                if process.is_alive():
                    continue
                log.error("worker_died", exit_code=process.exitcode)
            # Not forked: this process has threads, librdkafka's among them.
            process = multiprocessing.get_context("spawn").Process(
                target=_work, args=(self._settings, listener, tally)
            )
            process.start()
            self._processes[tally] = process

    def _kill_if_stuck(self, process: BaseProcess, tally: Tally) -> None:
        """Only a beat resets the count, so workers that die at their start count as silent too."""
        is_beating = tally.beat_after(time.time() - _BEAT_SECONDS)
        silent = self._silent_checks[tally] = 0 if is_beating else self._silent_checks[tally] + 1
        if silent and silent % _STUCK_CHECKS == 0:
            log.critical("stuck", worker=process.pid)
            process.kill()

    def drain(self) -> None:
        self._stopping = True
        for process in self._processes.values():
            process.terminate()
        deadline = time.monotonic() + DRAIN_SECONDS + 2
        for process in self._processes.values():
            process.join(max(0, deadline - time.monotonic()))
            process.kill()


def _work(settings: Settings, listener: socket.socket, tally: Tally) -> None:
    # Importing svix loads its whole API client, 13 MB that its verifier does not use.
    sys.set_lazy_imports_filter(lambda importer, *_: importer == "svix")
    sys.set_lazy_imports("all")
    # Imported only in the worker, since the main process needs neither svix nor aiohttp.
    from sendtrail_gateway.worker import work

    sys.set_lazy_imports("normal")
    sys.set_lazy_imports_filter(None)
    work(settings, listener, tally)


def run(settings: Settings) -> None:
    settings.signing_secrets()  # refuses to start without one
    stop = StopSignal()
    workers = Workers(settings)
    REGISTRY.register(TallyCollector(workers.tallies))
    host, port = settings.gateway_host, settings.gateway_port
    with operations_port("gateway", settings, workers):
        try:
            with listen(host, port, "SENDTRAIL_GATEWAY_PORT") as listener, suppress(StoppedError):
                log.info("listening", port=port, workers=settings.gateway_workers)
                while True:
                    workers.keep_running(listener)
                    stop.sleep(_CHECK_SECONDS)
        finally:
            workers.drain()
