"""Going on with the job that a replay or a merge has already."""

from sendtrail.domain.jobs.store import Job, list_jobs
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.infra.database import Database


def take_over(db: Database, job_id: str | None) -> Job | None:
    """Return the job if it is running, and let any process take it: its own may have died."""
    query = """
        UPDATE sendtrail.jobs SET lease = NULL, due_at = now() WHERE id = %s AND state = 'running'
    """
    if not db.execute(query, [job_id]).rowcount:
        return None
    [job] = list_jobs(db, 1, ALL_TENANTS, job_id=job_id)
    return job
