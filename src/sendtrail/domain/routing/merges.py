"""The store of merges: tenants whose events are another's."""

from sendtrail.domain.jobs import store as jobs
from sendtrail.domain.tenants.tenancy import Merge, follow_merges
from sendtrail.infra.database import Database, transaction

JOB_KIND = "merge"


def all_merges(db: Database) -> dict[str, Merge]:
    query = "SELECT tenant, target, since, job_id FROM sendtrail.merges"
    return {tenant: Merge(*merge) for tenant, *merge in db.execute(query)}


def targets(db: Database) -> dict[str, str]:
    """Return the tenant that each merged one's events go to, after any later merges."""
    found = all_merges(db)
    return {name: follow_merges(found, name) for name in found}


def save(db: Database, tenant: str, merge: Merge) -> None:
    db.execute(
        """
        INSERT INTO sendtrail.merges (tenant, target, since, job_id) VALUES (%s, %s, %s, %s)
        ON CONFLICT (tenant) DO UPDATE SET job_id = excluded.job_id, finished = false
        """,
        [tenant, merge.target, merge.since, merge.job_id],
    )


def finish(db: Database, tenant: str) -> None:
    db.execute("UPDATE sendtrail.merges SET finished = true WHERE tenant = %s", [tenant])


def end(db: Database, tenant: str) -> None:
    """Free the name. Tenants that were merged into it go on to its target."""
    db.execute(
        """
        WITH ended AS (DELETE FROM sendtrail.merges WHERE tenant = %s RETURNING tenant, target)
        UPDATE sendtrail.merges SET target = ended.target
        FROM ended WHERE merges.target = ended.tenant
        """,
        [tenant],
    )


def restart_for_late_events(db: Database) -> None:
    """Start a job again if the archive got an event for a merged tenant after its job ended.

    The gateway can hold an event for seconds before Kafka has it.
    """
    query = """
        SELECT tenant, target, since FROM sendtrail.merges
        WHERE finished AND (SELECT true FROM sendtrail.events WHERE tenant = merges.tenant LIMIT 1)
        FOR UPDATE OF merges SKIP LOCKED
    """
    with transaction(db):
        for tenant, target, since in db.execute(query):
            job = jobs.add(db, JOB_KIND, {"tenant": tenant}, tenant=None, started_by="archiver")
            save(db, tenant, Merge(target, since, job.id))
