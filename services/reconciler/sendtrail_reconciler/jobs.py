"""Running stored jobs. They are here since this process has Kafka, Resend and time to spare."""

from sendtrail.domain.jobs import store
from sendtrail.domain.jobs.runner import run_job
from sendtrail.infra.database import Database
from sendtrail.infra.periodic import PeriodicTask
from sendtrail.infra.settings import Settings
from sendtrail.operations.job_kinds import JOB_KINDS

_IDLE_SECONDS = 0.5


class JobWorker:
    def __init__(self, db: Database, settings: Settings) -> None:
        self._db = db
        self._settings = settings
        self._delete_old = PeriodicTask(store.delete_old, 3600)

    def turn(self) -> float:
        self._delete_old(self._db)
        if not (held := store.lease(self._db)):
            return _IDLE_SECONDS
        run_job(self._db, self._settings, held, JOB_KINDS)
        return 0

    def close(self) -> None:
        pass
