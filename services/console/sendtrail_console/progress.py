"""How a job stands, in the terms that a page shows. `jobs.html` has the words."""

from datetime import UTC, datetime, timedelta

from sendtrail.domain.jobs.store import LEASE, Job

_AFTERMATH = timedelta(seconds=10)  # in which the router handles what a job has sent


def stage_of(job: Job) -> str:
    """A job counts as running from its start, though no process may ever take it up."""
    if job.state != "running":
        return job.state
    if job.error:
        return "retrying"
    if datetime.now(UTC) - job.updated_at > LEASE:
        return "stalled"
    return "waiting" if job.updated_at == job.created_at else "running"


def is_under_way(job: Job) -> bool:
    """Whether a page that shows its effects should go on refreshing."""
    return job.ended_at is None or datetime.now(UTC) - job.ended_at < _AFTERMATH
