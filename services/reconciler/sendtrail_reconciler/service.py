import time
from contextlib import ExitStack, closing, suppress

import psycopg
import structlog
from prometheus_client import REGISTRY

from sendtrail.chores import Chore
from sendtrail.database import Database
from sendtrail.errors import SendtrailError
from sendtrail.migrations import connect_migrated
from sendtrail.resend.client import ResendError
from sendtrail.service import StoppedError, StopSignal, operations_port
from sendtrail.settings import API_KEY, Settings
from sendtrail_reconciler.completeness import Obstacle, note_state, read_completeness
from sendtrail_reconciler.metrics import Readings
from sendtrail_reconciler.reconciler import EXPLANATIONS, Reconciler
from sendtrail_reconciler.watching import NoWebhookError, read_watched

log = structlog.get_logger()

_IDLE_SECONDS = 0.5
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 30.0
_STUCK_SECONDS = 90.0
_NO_KEY = f"{API_KEY} is not set, so nothing is checked against Resend or fetched back."


class _Service:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._stop = StopSignal()
        self.readings = Readings()
        self._db: Database | None = None
        self._reconciler: Reconciler | None = None
        self._failure: tuple[Obstacle, str] | None = None
        self._report = Chore(self._publish_state, 1)
        self._alive_at = time.monotonic()

    def is_alive(self) -> bool:
        return time.monotonic() - self._alive_at < _STUCK_SECONDS

    def is_ready(self) -> bool:
        return self._db is not None and self.is_alive()

    def run(self) -> None:
        while True:
            try:
                with ExitStack() as connections:
                    self._work(connections)
            except (SendtrailError, psycopg.OperationalError) as error:
                self._db = None
                self.readings.obstacle = "failing"
                log.error("paused", error=str(error))
                self._sleep(2)

    def _work(self, connections: ExitStack) -> None:
        """Work until the database fails."""
        db = self._db = connections.enter_context(closing(connect_migrated(self._settings)))
        if not self._settings.can_call_resend:
            log.warning("recovery_off", reason=_NO_KEY)
            self._failure = "no_api_key", _NO_KEY
            while True:
                self._sleep(10)
        reconciler = Reconciler(db, self._settings, self._sleep)
        self._reconciler = connections.enter_context(closing(reconciler))
        log.info("reconciling", requests_a_second=self._settings.reconcile_rate)
        pause = _FIRST_PAUSE
        while True:
            try:
                rest = 0 if reconciler.turn() else _IDLE_SECONDS
                self._failure, pause = None, _FIRST_PAUSE
            except psycopg.OperationalError:
                raise
            except Exception as error:
                surprise = not isinstance(error, SendtrailError)
                log.error("paused", error=str(error), retry_in=pause, exc_info=surprise)
                self._failure = _obstacle_in(error), str(error)
                rest, pause = pause, min(2 * pause, _LONGEST_PAUSE)
            self._sleep(rest)

    def _sleep(self, seconds: float) -> None:
        """Every wait goes through here, so that a long one neither blinds nor blocks anyone."""
        self._alive_at = time.monotonic()
        self._report()
        self._stop.sleep(seconds)

    def _publish_state(self) -> None:
        if not (db := self._db):
            return
        obstacle, detail = self._failure or (None, None)
        if not obstacle and self._reconciler and (obstacle := self._reconciler.obstacle()):
            detail = EXPLANATIONS[obstacle]
        if obstacle == "ids_differ" != self.readings.obstacle:
            log.error("ids_differ", reason=detail)
        note_state(db, self._settings.reconcile_rate, obstacle, detail)
        self.readings.obstacle = obstacle
        if self._reconciler:
            self.readings.completeness = read_completeness(db)
            self.readings.webhook = read_watched(db)


def _obstacle_in(error: Exception) -> Obstacle:
    if isinstance(error, NoWebhookError):
        return "no_webhook"
    return "key_refused" if isinstance(error, ResendError) and error.refuses_key else "failing"


def run(settings: Settings) -> None:
    service = _Service(settings)
    REGISTRY.register(service.readings)
    with operations_port("reconciler", settings, service), suppress(StoppedError):
        service.run()
