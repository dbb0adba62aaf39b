"""The sender's process. The API needs only Postgres, and each other part fails on its own."""

import threading
from functools import partial

import prometheus_client
import structlog

from sendtrail.domain.events.outbox import Relay
from sendtrail.domain.reputation.auto_pause import AutoPause
from sendtrail.domain.sending import batches, caps, holds, messages, metrics
from sendtrail.domain.sending.backlog import COUNTED, read_backlog
from sendtrail.domain.sending.endings import Endings
from sendtrail.domain.sending.retention import Retention
from sendtrail.infra.consuming.loop import BatchLoop
from sendtrail.infra.database import Database
from sendtrail.infra.periodic import PeriodicTask
from sendtrail.infra.running import DatabaseLoop, Loop, run_loops
from sendtrail.infra.service import Sleep, StopSignal, listen
from sendtrail.infra.settings import Settings
from sendtrail.infra.web import WebLoop
from sendtrail_sender.accepting import Acceptor
from sendtrail_sender.api import Api
from sendtrail_sender.dispatcher import Dispatcher
from sendtrail_sender.feedback import Feedback
from sendtrail_sender.list_reading import ListReader, Signals

log = structlog.get_logger()


class _Upkeep:
    def __init__(self, db: Database, _sleep: Sleep, settings: Settings) -> None:
        self._db = db
        self._settings = settings
        self._forget = Retention(settings)
        self._release_capped = PeriodicTask(caps.release)
        self._measure = PeriodicTask(self._set_gauges)

    def turn(self) -> float:
        if unknown := batches.give_up_overdue(self._db, batches.credential_of(self._settings)):
            log.error("messages_unknown", count=unknown)
        metrics.count_moved("expired", messages.expire(self._db))
        self._forget(self._db)
        self._release_capped(self._db)
        self._measure()
        return 1

    def close(self) -> None:
        pass

    def _set_gauges(self) -> None:
        backlog = read_backlog(self._db)
        for state in COUNTED:
            metrics.MESSAGES.labels(state).set(getattr(backlog, state))
        metrics.LONGEST_WAIT.set(backlog.longest_wait.total_seconds())
        stopped_by = backlog.stoppage and backlog.stoppage.cause
        for cause in holds.BREAKER_CAUSES:
            metrics.STOPPAGE.labels(cause).set(stopped_by == cause)


def run(settings: Settings) -> None:
    stop, wake, signals = StopSignal(), threading.Event(), Signals()
    prometheus_client.REGISTRY.register(metrics.REGISTRY)
    listener = listen(settings.sender_host, settings.sender_api_port, "SENDTRAIL_SENDER_PORT")
    api = Api(settings, Acceptor(settings, wake.set, signals.domain_refused.set))
    dispatch = DatabaseLoop(settings, stop, partial(Dispatcher, settings=settings, wake=wake))
    loops: list[Loop] = [
        WebLoop(api.app, listener),
        dispatch,
        DatabaseLoop(settings, stop, partial(_Upkeep, settings=settings)),
        DatabaseLoop(settings, stop, partial(Relay, settings=settings, outbox=Endings())),
        BatchLoop(Feedback(settings), settings),
    ]
    if settings.auto_pause:
        loops.append(DatabaseLoop(settings, stop, partial(AutoPause, settings=settings)))
    if settings.can_call_resend:
        loops.append(
            DatabaseLoop(settings, stop, partial(ListReader, settings=settings, signals=signals))
        )
    else:
        signals.has_tried.set()
    log.info("listening", port=settings.sender_api_port)
    run_loops(
        "sender",
        settings,
        stop,
        loops,
        is_ready=lambda: dispatch.is_ready() and signals.has_tried.is_set(),
    )
