"""The main process: it holds the port, keeps the workers running and reports for them all."""

import multiprocessing
import socket
import time
from collections import Counter
from multiprocessing.process import BaseProcess

import structlog
from prometheus_client import REGISTRY

from sendtrail.errors import SendtrailError
from sendtrail.infra.kafka.cluster import Cluster
from sendtrail.infra.kafka.topics import Topics
from sendtrail.infra.service import StopSignal, listen, operations_port
from sendtrail.infra.settings import Settings
from sendtrail_gateway.deadlines import DRAIN_SECONDS
from sendtrail_gateway.tally import Tally, TallyCollector

log = structlog.get_logger()

_STUCK_SECONDS = 30.0
_CHECK_SECONDS = 0.2
_BEAT_SECONDS = 2.0


class Workers:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._cluster = Cluster(settings, timeout=2.0)
        self._began_at = time.time()
        self._stopping = False
        self._silent_checks = Counter[Tally]()
        self._processes: dict[Tally, BaseProcess] = {}
        self.tallies = [Tally() for _ in range(settings.gateway_workers)]

    def is_alive(self) -> bool:
        return not any(_is_silent(tally, self._began_at) for tally in self.tallies)

    def is_ready(self) -> bool:
        if self._stopping or any(map(_is_silent, self.tallies)):
            return False
        try:
            self._cluster.state_of(Topics(self._settings).raw)
        except SendtrailError:
            return False
        return True

    def keep_running(self, listener: socket.socket) -> None:
        for tally in self.tallies:
            if process := self._processes.get(tally):
                if process.is_alive():
                    self._kill_if_stuck(process, tally)
                    continue
                log.error("worker_died", exit_code=process.exitcode)
            # Not forked: this process has threads, librdkafka's among them.
            process = multiprocessing.get_context("spawn").Process(
                target=_work, args=(self._settings, listener, tally)
            )
            process.start()
            self._processes[tally], self._silent_checks[tally] = process, 0

    def _kill_if_stuck(self, process: BaseProcess, tally: Tally) -> None:
        # Counted, not timed: after a laptop's sleep every worker would seem long silent.
        is_beating = tally.beat_after(time.time() - _BEAT_SECONDS)
        self._silent_checks[tally] = 0 if is_beating else self._silent_checks[tally] + 1
        if self._silent_checks[tally] * _CHECK_SECONDS > _STUCK_SECONDS:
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


def _is_silent(tally: Tally, since: float = 0) -> bool:
    recently = time.time() - _STUCK_SECONDS
    return since < recently and not tally.beat_after(recently)


def _work(settings: Settings, listener: socket.socket, tally: Tally) -> None:
    # Imported only in the worker: svix and aiohttp would add 30 MB to the main process.
    from sendtrail_gateway.worker import work

    work(settings, listener, tally)


def run(settings: Settings) -> None:
    settings.signing_secrets()  # refuses to start without one
    stop = StopSignal()
    workers = Workers(settings)
    REGISTRY.register(TallyCollector(workers.tallies))
    host, port = settings.gateway_host, settings.gateway_port
    with operations_port("gateway", settings, workers):
        try:
            with listen(host, port, "SENDTRAIL_GATEWAY_PORT") as listener:
                log.info("listening", port=port, workers=settings.gateway_workers)
                while not stop.received:
                    workers.keep_running(listener)
                    time.sleep(_CHECK_SECONDS)
        finally:
            workers.drain()
