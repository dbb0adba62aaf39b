"""Following and canceling long work. The reconciler's process runs it."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial

from sendtrail.domain.jobs import store
from sendtrail.domain.jobs.store import Job, State
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.errors import RefusedError
from sendtrail.operations.caller import Context, no_such
from sendtrail.operations.operation import Request, change, query
from sendtrail.operations.paging import Page, PageRequest


class ListJobs(PageRequest):
    tenant: str | None = None
    kind: str | None = None
    state: State | None = None


class JobId(Request):
    id: str


@dataclass(frozen=True)
class JobChange:
    """A job that was just started or canceled."""

    job: Job

    def summary(self) -> str:
        job = self.job
        verb = "Started" if job.state == "running" else "Canceled"
        whose = f" for {job.tenant}" if job.tenant else ""
        return f"{verb} the {job.kind} {job.id}{whose}: {describe_progress(job)}."


class ForegroundContext(Context):
    """That of a front which runs the jobs that it starts, with its own settings and rights."""


def describe_progress(job: Job) -> str:
    return f"{job.done:,}{'' if job.total is None else f' of {job.total:,}'} done"


def start_job(
    context: Context,
    kind: str,
    arguments: object,
    *,
    tenant: str | None,
    total: int | None = None,
    result: dict[str, object] | None = None,
) -> JobChange:
    """For the operations that begin long work. `kind` is a key of `JOB_KINDS`."""
    job = store.add(
        context.db,
        kind,
        arguments,
        tenant=tenant,
        started_by=context.caller.name,
        total=total,
        result=result,
        reserved=isinstance(context, ForegroundContext),
    )
    return JobChange(job)


def take_over(context: Context, job_id: str | None) -> Job | None:
    """Return the job if it is running, and take it from its process, which may have died."""
    reserved = isinstance(context, ForegroundContext)
    return store.revoke_lease(context.db, job_id, reserved=reserved) if job_id else None


@query("jobs:read", for_tenants=True)
def list_jobs(context: Context, request: ListJobs) -> Page[Job]:
    """List the jobs of the last 30 days, the newest first."""
    fetch = partial(
        store.list_jobs,
        context.db,
        reach=context.caller.narrow(request.tenant),
        kind=request.kind,
        state=request.state,
        hide_causes=context.caller.reach is not ALL_TENANTS,
        before=request.last_key(tuple[datetime, str]),
    )
    return request.page(fetch, lambda job: (job.created_at, job.id))


@query("jobs:read", for_tenants=True)
def get_job(context: Context, request: JobId) -> Job:
    """Return a job's total, its progress and how it ended."""
    return _find(context, request.id)


@change("jobs:write", "Cancel a job")
def cancel_job(context: Context, request: JobId) -> JobChange:
    """Stop a job after its present step. What it has done so far stays done."""
    canceled = store.cancel(context.db, request.id)
    job = _find(context, request.id)
    if not canceled and job.state != "canceled":
        raise RefusedError("conflict", f"The job has ended already, and is {job.state}.")
    return JobChange(job)


def _find(context: Context, job_id: str) -> Job:
    reach = context.caller.reach
    found = store.list_jobs(
        context.db, 1, reach, job_id=job_id, hide_causes=reach is not ALL_TENANTS
    )
    for job in list(found):
        return job
    raise no_such("job", job_id)
