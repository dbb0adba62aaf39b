"""The function that does each kind of job, and running one in the caller's own process."""

import math
from collections.abc import Callable

from sendtrail.domain.jobs import store
from sendtrail.domain.jobs.runner import run_job
from sendtrail.domain.jobs.store import Progress
from sendtrail.operations import (
    endpoint_attempts,
    erasure,
    merging,
    recovery_jobs,
    replays,
    suppressions,
    unrouted,
)
from sendtrail.operations.caller import Context

JOB_KINDS = {
    kind: work
    for subject in (
        endpoint_attempts,
        erasure,
        merging,
        recovery_jobs,
        replays,
        suppressions,
        unrouted,
    )
    for kind, work in subject.JOBS.items()
}


def run_here(context: Context, job_id: str, on_progress: Callable[[Progress], None]) -> bool:
    """Run a job until it ends or a step fails. Return False if it cannot be taken now."""
    if not (held := store.lease(context.db, job_id)):
        return False
    run_job(
        context.db, context.settings, held, JOB_KINDS, seconds=math.inf, on_progress=on_progress
    )
    return True
