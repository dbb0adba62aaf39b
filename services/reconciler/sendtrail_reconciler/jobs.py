"""Running stored jobs. They are here since this process has Kafka, Resend and time to spare."""

from sendtrail.domain.jobs import store
from sendtrail.domain.jobs.runner import run_job
from sendtrail.infra.database import Database
from sendtrail.infra.periodic import PeriodicTask
from sendtrail.infra.service import Sleep
from sendtrail.infra.settings import Settings
from sendtrail.operations.job_kinds import JOB_KINDS

_IDLE_SECONDS = 0.25


class JobWorker:
    def __init__(self, db: Database, sleep: Sleep, settings: Settings) -> None:
        self._db = db
        self._sleep = sleep
        self._settings = settings
        self._delete_old = PeriodicTask(store.delete_old, 3600)

    def turn(self) -> float:
        self._delete_old(self._db)
        if not (held := store.lease(self._db)):
            return _IDLE_SECONDS
        # Sleeping after each step shows that we are alive, and raises once we are told to stop.
        run_job(self._db, self._settings, held, JOB_KINDS, on_progress=lambda _: self._sleep(0))
        return 0

    def close(self) -> None:
        pass
