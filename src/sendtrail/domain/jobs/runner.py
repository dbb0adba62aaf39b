"""Running jobs a few seconds at a time, so that they take turns and any process can go on."""

import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, contextmanager, suppress

import structlog

from sendtrail.domain.jobs import store
from sendtrail.domain.jobs.store import Lease, Progress
from sendtrail.errors import RefusedError, SendtrailError
from sendtrail.infra.backoff import Backoff
from sendtrail.infra.database import DISCONNECTS, Database, connect, time_limit
from sendtrail.infra.settings import Settings

log = structlog.get_logger()

# A job does one short step, yields outside any transaction, and so on. After a crash the step
# that followed the last checkpoint is done again, so each must be safe to repeat.
type Steps = Generator[Progress]
type Work = Callable[[Database, Settings, Lease], Steps]

TURN_SECONDS = 2.0
_STEP_SECONDS = 30.0
_MOST_FAILURES = 20
_BACKOFF = Backoff(1, 60)
_UNKNOWN_KIND_SECONDS = 5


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
    job, failures = held.job, held.failures
    if job.kind not in kinds:  # No failure: during an upgrade, a newer process will take it.
        cause = f"The reconciler does not know jobs of the kind {job.kind!r}. Upgrade it."
        store.retry_later(db, held, cause, _UNKNOWN_KIND_SECONDS, failures)
        return
    if failures > _MOST_FAILURES:
        store.end(db, held, job.error or "Its process died each time that it ran.", failures)
        return
    deadline = time.monotonic() + seconds
    try:
        with _renewing(settings, held), closing(kinds[job.kind](db, settings, held)) as steps:
            while progress := _next_step(db, steps):
                if not store.record(db, held, progress):
                    return
                failures = 0
                on_progress(progress)
                if time.monotonic() > deadline:
                    return
        store.end(db, held)
    except Exception as error:
        _note_failure(db, held, error, failures)
    finally:  # also when the process is told to stop
        with suppress(*DISCONNECTS):
            store.release(db, held)
            store.requeue(db, job.tenant)


def _next_step(db: Database, steps: Steps) -> Progress | None:
    with time_limit(db, _STEP_SECONDS):
        return next(steps, None)


def _note_failure(db: Database, held: Lease, error: Exception, earlier: int) -> None:
    is_expected = isinstance(error, (SendtrailError, *DISCONNECTS))
    log.error("job_failed", job=held.job.id, error=str(error), exc_info=not is_expected)
    cause = str(error) if is_expected else "Internal error. The log has the cause."
    if isinstance(error, RefusedError) and error.code != "timeout":
        store.end(db, held, cause)
    elif earlier >= _MOST_FAILURES:
        store.end(db, held, cause, earlier + 1)
    else:
        store.retry_later(db, held, cause, _BACKOFF.pause(earlier), earlier + 1)


@contextmanager
def _renewing(settings: Settings, held: Lease) -> Iterator[None]:
    """Keep the lease while a step waits for Kafka or Resend, which no time limit cuts short."""
    finished = threading.Event()

    def renew() -> None:
        while not finished.wait(store.LEASE.total_seconds() / 3):
            with suppress(SendtrailError, *DISCONNECTS), connect(settings) as db:
                store.renew(db, held)

    thread = threading.Thread(target=renew)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
