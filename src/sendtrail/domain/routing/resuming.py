"""Going on with the job that a replay or a merge has already."""

from sendtrail.domain.jobs.store import Job, list_jobs
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.infra.database import Database


def find_job(db: Database, job_id: str | None) -> Job | None:
    found = list(list_jobs(db, 1, ALL_TENANTS, job_id=job_id)) if job_id else []
    return found[0] if found else None
