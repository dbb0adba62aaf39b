"""Running jobs a few seconds at a time, so that they take turns and any process can go on."""

import time
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from typing import TypeAlias

import structlog

from sendtrail.domain.jobs import store
from sendtrail.domain.jobs.store import Lease, Progress
from sendtrail.errors import RefusedError, SendtrailError
from sendtrail.infra.database import DISCONNECTS, Database, time_limit
from sendtrail.infra.settings import Settings

log = structlog.get_logger()

# A job does one short step, yields outside any transaction, and so on. After a crash the step
# that followed the last checkpoint is done again, so each must be safe to repeat.
Steps: TypeAlias = Generator[Progress, None, None]
Work: TypeAlias = Callable[[Database, Settings, Lease], Steps]

TURN_SECONDS = 5.0
_STEP_SECONDS = 30.0
_MOST_FAILURES = 20


def run_job(
    db: Database,
    settings: Settings,
    held: Lease,
    kinds: Mapping[str, Work],
    *,
    seconds: float = TURN_SECONDS,
    on_progress: Callable[[Progress], None] = lambda _: None,
) -> None:
    """Run it until it ends or its time is up. A server's failure leaves it to be tried again."""
    deadline, failures = time.monotonic() + seconds, held.failures
    try:
        with closing(kinds[held.job.kind](db, settings, held)) as steps:
            while progress := _next_step(db, steps):
                if not store.record(db, held, progress):
                    return
                failures = 0
                on_progress(progress)
                if time.monotonic() > deadline:
                    store.release(db, held)
                    return
        store.end(db, held)
    except Exception as error:
        is_expected = isinstance(error, (SendtrailError, *DISCONNECTS))
        log.error("job_failed", job=held.job.id, error=str(error), exc_info=not is_expected)
        cause = str(error) if is_expected else "Internal error. The log has the cause."
        is_refusal = isinstance(error, RefusedError) and error.code != "timeout"
        if is_refusal or failures >= _MOST_FAILURES:
            store.end(db, held, cause)
        else:
            store.retry_later(db, held, cause, min(2**failures, 60))


def _next_step(db: Database, steps: Steps) -> Progress | None:
    with time_limit(db, _STEP_SECONDS):
        return next(steps, None)
