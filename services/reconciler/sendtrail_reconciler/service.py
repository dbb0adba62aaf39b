from functools import partial

import psycopg
import structlog
from prometheus_client import REGISTRY

from sendtrail.domain.recovery import missing
from sendtrail.domain.recovery.completeness import Obstacle, note_state, read_completeness
from sendtrail.domain.recovery.probing import Prober
from sendtrail.domain.recovery.reconciler import EXPLANATIONS, Reconciler
from sendtrail.domain.recovery.webhook_check import NoWebhookError, read_webhook_check
from sendtrail.errors import SendtrailError
from sendtrail.infra.backoff import Backoff
from sendtrail.infra.database import Database
from sendtrail.infra.periodic import PeriodicTask
from sendtrail.infra.running import DatabaseLoop, run_loops
from sendtrail.infra.service import Sleep, StopSignal
from sendtrail.infra.settings import API_KEY, Settings
from sendtrail.resend.client import ResendError
from sendtrail_reconciler.jobs import JobWorker
from sendtrail_reconciler.metrics import Readings
from sendtrail_reconciler.tenant_lag import LagSeries, LagWorker

log = structlog.get_logger()

_IDLE_SECONDS = 0.5
_BACKOFF = Backoff(0.5, 30)
_NO_KEY = f"{API_KEY} is not set, so nothing is checked against Resend or fetched back."


class _Worker:
    def __init__(self, db: Database, sleep: Sleep, settings: Settings, readings: Readings) -> None:
        self._db = db
        self._settings = settings
        self._readings = readings
        self._plain_sleep = sleep
        self._report = PeriodicTask(self._publish_state, 1)
        self._prober = Prober(db, settings.reconcile_interval)
        self._retries = 0
        self._failure: tuple[Obstacle, str] | None = None
        self._reconciler: Reconciler | None = None
        if settings.can_call_resend:
            self._reconciler = Reconciler(db, settings, self._sleep, follows_secret=True)
            log.info("reconciling", requests_a_second=settings.reconcile_rate)
        else:
            self._failure = "no_api_key", _NO_KEY
            log.warning("recovery_off", reason=_NO_KEY)

    def turn(self) -> float:
        self._report()
        if not self._reconciler:
            return 10
        if (webhook := self._readings.webhook) and webhook.endpoint:
            self._prober.step(webhook.endpoint)
        try:
            worked = self._reconciler.turn()
        except psycopg.OperationalError:
            raise
        except Exception as error:
            rest, self._retries = _BACKOFF.pause(self._retries), self._retries + 1
            surprise = not isinstance(error, SendtrailError)
            log.error("paused", error=str(error), retry_in=rest, exc_info=surprise)
            self._failure = _obstacle_in(error), str(error)
            self._publish_state()
            return rest
        self._retries = 0
        # An event whose fetch failed waits for its next try, and the failure stands meanwhile.
        if self._failure and not missing.any_tried_in_vain(self._db):
            self._failure = None
        return 0 if worked else _IDLE_SECONDS

    def close(self) -> None:
        self._readings.obstacle = "failing"  # until its successor knows better
        if self._reconciler:
            self._reconciler.close()

    def _sleep(self, seconds: float) -> None:
        """A long wait for Resend must not look like a stopped reconciler."""
        self._report()
        self._plain_sleep(seconds)

    def _publish_state(self) -> None:
        db, readings = self._db, self._readings
        obstacle, detail = self._failure or (None, None)
        if not obstacle and self._reconciler and (obstacle := self._reconciler.obstacle()):
            detail = EXPLANATIONS[obstacle]
        if obstacle == "ids_differ" != readings.obstacle:
            log.error("ids_differ", reason=detail)
        note_state(db, self._settings.reconcile_rate, obstacle, detail)
        readings.obstacle = obstacle
        if self._reconciler:
            readings.completeness, readings.webhook = read_completeness(db), read_webhook_check(db)


def _obstacle_in(error: Exception) -> Obstacle:
    if isinstance(error, NoWebhookError):
        return "no_webhook"
    return "key_refused" if isinstance(error, ResendError) and error.refuses_key else "failing"


def run(settings: Settings) -> None:
    stop, readings = StopSignal(), Readings(settings)
    REGISTRY.register(readings)
    worker = partial(_Worker, settings=settings, readings=readings)
    jobs = DatabaseLoop(settings, stop, partial(JobWorker, settings=settings))
    REGISTRY.register(series := LagSeries())
    lag = DatabaseLoop(settings, stop, partial(LagWorker, settings=settings, series=series))
    run_loops("reconciler", settings, stop, [DatabaseLoop(settings, stop, worker), jobs, lag])
