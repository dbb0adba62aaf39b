"""Asking Resend for what we lack. It allows few requests a second, so each of these is a job."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from pydantic import Field

from sendtrail.domain.gaps import store as gap_store
from sendtrail.domain.jobs import store as job_store
from sendtrail.domain.jobs.store import Job
from sendtrail.domain.recovery import diagnosis
from sendtrail.domain.recovery.backfill_plan import Plan
from sendtrail.domain.recovery.completeness import Completeness, read_completeness
from sendtrail.errors import RefusedError
from sendtrail.operations.caller import Context, no_such
from sendtrail.operations.gaps import GapFilter
from sendtrail.operations.jobs import JobChange, start_job
from sendtrail.operations.operation import Request, change, query
from sendtrail.operations.recovery_jobs import Reconcile, StartBackfill

# A send's own event may be older than the wait that we know of.
_LOOK_BACK = timedelta(hours=1)
_MOST_ASKED_AGAIN = 1000


class DiagnoseGaps(GapFilter):
    limit: int = Field(50, ge=1, le=100_000)
    """Ask about at most this many gaps, the oldest first."""


class RunBackfill(Request):
    id: str = Field(max_length=200)
    """The job of a dry run."""


@dataclass(frozen=True)
class RecoveringGaps:
    job: Job
    since: datetime

    def summary(self) -> str:
        since = f"{self.since:%Y-%m-%d %H:%M} UTC"
        return f"Resend's list is being checked again from {since}, by the job {self.job.id}."


@query("status:read")
def get_completeness(context: Context, request: Request) -> Completeness:
    """Say for which times the archive is proven to hold all that Resend lists."""
    return read_completeness(context.db)


@change("gaps:write", "Diagnose gaps")
def diagnose_gaps(context: Context, request: DiagnoseGaps) -> JobChange:
    """Ask Resend now whether the mail is stuck or its event is lost. The gaps show the answers."""
    gaps = gap_store.find_gaps(context.db, request.limit, request.chosen(context))
    emails = list(dict.fromkeys(gap.email_id for gap in gaps))
    return start_job(context, "diagnosis", emails, tenant=None, total=len(emails))


@change("gaps:write", "Recover gaps")
def recover_gaps(context: Context, request: GapFilter) -> RecoveringGaps:
    """Check Resend's list again from before the oldest of these gaps, and fetch what is missing."""
    db = context.db
    if cause := read_completeness(db).detail:
        raise RefusedError("conflict", cause)
    if not (oldest := list(gap_store.find_gaps(db, _MOST_ASKED_AGAIN, request.chosen(context)))):
        raise RefusedError("not_found", "No open gap matches. It may have closed meanwhile.")
    arguments = Reconcile(since=(since := oldest[0].since - _LOOK_BACK)).model_dump()
    with db.transaction():
        diagnosis.ask_soon(db, [gap.email_id for gap in oldest])
        started = start_job(context, "reconciliation", arguments, tenant=None)
    return RecoveringGaps(started.job, since)


@change("events:write", "Reconcile")
def start_reconciliation(context: Context, request: Reconcile) -> JobChange:
    """Bring back the events that Resend lists and the archive lacks.

    The job's `result` has `missing`, `retrying`, `remaining`, `expired` and `problem`. The job
    fails if any event could not be brought back.
    """
    return start_job(context, "reconciliation", request.model_dump(), tenant=None)


@change("events:write", "Backfill")
def start_backfill(context: Context, request: StartBackfill) -> JobChange:
    """Read in the history from before this installation.

    The job's `result` has `events`, `by_type`, `left_to_reconciler`, `fetched`, `doubles` and
    `failures`. The job fails if any event could not be fetched.
    """
    return start_job(context, "backfill", request.model_dump(), tenant=None)


@change("events:write", "Backfill")
def run_backfill(context: Context, request: RunBackfill) -> JobChange:
    """Fetch what a dry run has found, without reading Resend's lists again."""
    db = context.db
    found = list(
        job_store.list_jobs(db, 1, context.caller.reach, job_id=request.id, kind="backfill")
    )
    if not found:
        raise no_such("backfill", request.id)
    if found[0].state != "done" or not found[0].result["dry_run"]:
        raise RefusedError("conflict", "That job is not a dry run that has finished.")
    arguments = {"route": found[0].result["route"], "dry_run": False}
    with db.transaction():
        started = start_job(context, "backfill", arguments, tenant=None)
        Plan(db, started.job.id).take_over(request.id)
    return started
