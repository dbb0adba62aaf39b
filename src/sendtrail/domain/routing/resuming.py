"""Going on with the job that a replay or a merge has already."""

from sendtrail.domain.jobs.store import Job, list_jobs, revoke_lease
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.infra.database import Database


def find_job(db: Database, job_id: str | None) -> Job | None:
    found = list(list_jobs(db, 1, ALL_TENANTS, job_id=job_id)) if job_id else []
    return found[0] if found else None


def take_over(db: Database, job_id: str | None) -> Job | None:
    """Return the job if it is running, and let any process take it: its own may have died."""
    if job_id:
        revoke_lease(db, job_id)
    job = find_job(db, job_id)
    return job if job and job.state == "running" else None
