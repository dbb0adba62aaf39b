"""Whether stored jobs get done."""

from collections.abc import Iterator

from sendtrail.domain.health.findings import Finding
from sendtrail.infra.database import Database
from sendtrail.infra.invocation import command
from sendtrail.infra.settings import Settings

# Jobs take turns, so one may wait for longer while others are moving.
_WAITING = """
    SELECT count(*) FROM sendtrail.jobs
    WHERE state = 'running' AND due_at < now() - CASE
        WHEN EXISTS (SELECT FROM sendtrail.jobs
                     WHERE state = 'running' AND updated_at > created_at
                       AND updated_at > now() - interval '1 minute')
        THEN interval '15 minutes' ELSE interval '1 minute' END
"""
_FAILING = """
    SELECT id, kind, state, error FROM sendtrail.jobs
    WHERE failures >= 3
      AND (state = 'running' OR state = 'failed' AND ended_at > now() - interval '1 day')
    ORDER BY created_at DESC LIMIT 5
"""


def check_jobs(db: Database, settings: Settings) -> Iterator[Finding]:
    [[waiting]] = db.execute(_WAITING)
    if waiting:
        detail = f"Jobs that wait because no reconciler runs them: {waiting:,}."
        listing = command("jobs", "list", "--state", "running", data_dir=settings.data_dir)
        yield Finding("jobs", "warning", detail, f"Start the reconciler. To see them:\n{listing}")
    for job_id, kind, state, error in db.execute(_FAILING).fetchall():
        if state == "running":
            fate, cure = "keeps failing", "Mend the cause. The job then goes on by itself."
        else:
            fate, cure = "was given up", "Mend the cause, and start the job again."
        yield Finding("jobs", "warning", f"The {kind} job {job_id} {fate}: {error}", cure)
