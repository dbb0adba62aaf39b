import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated

import typer

from sendtrail.cli.calling import calling, print_pages
from sendtrail.cli.options import Json, Limit, Tenant
from sendtrail.cli.output import note, plain, print_fields, print_outcome, progress
from sendtrail.domain.jobs.store import Job, State
from sendtrail.errors import RefusedError, SendtrailError
from sendtrail.operations import jobs
from sendtrail.operations.caller import Context
from sendtrail.operations.job_kinds import run_here

app = typer.Typer()

Id = Annotated[str, typer.Argument(metavar="ID")]


@app.command("list")
def list_(
    tenant: Tenant = None,
    state: Annotated[State | None, typer.Option(help="Only in this state.")] = None,
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """List the jobs of the last 30 days, the newest first."""
    columns = ["created_at", "id", "kind", "tenant", "state", "done", "total", "error"]
    with calling() as context:
        request = jobs.ListJobs.parse({"tenant": tenant, "state": state})
        print_pages(jobs.list_jobs, context, request, columns, limit, as_json, "No job matches.")


@app.command()
def show(job_id: Id, as_json: Json = False) -> None:
    """Show a job's total, its progress and how it ended."""
    with calling() as context:
        print_fields(jobs.get_job(context, jobs.JobId.parse({"id": job_id})), as_json=as_json)


@app.command()
def cancel(job_id: Id, as_json: Json = False) -> None:
    """Stop a job. What it has done so far stays done."""
    with calling() as context:
        print_outcome(jobs.cancel_job(context, jobs.JobId.parse({"id": job_id})), as_json=as_json)


def run_to_end(context: Context, job: Job, description: str) -> Job:
    """Run a job here, or watch it while a service has it. Ctrl-C or SIGTERM cancels it."""
    request = jobs.JobId(id=job.id)
    try:
        with _interruptible(), progress(description, job.total) as advance:
            while job.state == "running":
                ran = run_here(
                    context, job.id, lambda step: advance(0, completed=step.done, total=step.total)
                )
                if not ran:
                    time.sleep(0.1)
                job = jobs.get_job(context, request)
                advance(0, completed=job.done, total=job.total)
                if ran and job.state == "running" and job.error:
                    raise SendtrailError(
                        f"{job.error}\nThe reconciler service goes on trying the job {job.id}."
                    )
    except KeyboardInterrupt:
        with suppress(RefusedError):
            note(plain(jobs.cancel_job(context, request).summary()))
        raise
    if job.state != "done":
        raise SendtrailError(job.error or f"The job {job.id} was canceled.")
    return job


@contextmanager
def _interruptible() -> Iterator[None]:
    """Make SIGTERM act as Ctrl-C. Otherwise the reconciler would go on with what was stopped."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
