"""Asking Resend for what we lack. It allows few requests a second, so each of these is a job."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

import msgspec
from pydantic import Field

from sendtrail.domain.gaps import store as gap_store
from sendtrail.domain.jobs import store as job_store
from sendtrail.domain.jobs.runner import Steps, Work
from sendtrail.domain.jobs.store import Job, Lease, Progress
from sendtrail.domain.recovery import checkpoint, diagnosis, missing, on_demand, unprovable
from sendtrail.domain.recovery.backfill import Backfill, Fetching, Listing
from sendtrail.domain.recovery.backfill_plan import Plan
from sendtrail.domain.recovery.completeness import Completeness, read_completeness
from sendtrail.domain.recovery.reconciler import EXPLANATIONS, Reconciler
from sendtrail.domain.recovery.subscription import refusing_what_lasts
from sendtrail.domain.recovery.webhook_check import allow_probe
from sendtrail.errors import RefusedError
from sendtrail.infra.database import Database, database_time
from sendtrail.infra.settings import Settings
from sendtrail.operations.caller import Context, no_such
from sendtrail.operations.gaps import GapFilter
from sendtrail.operations.jobs import JobChange, start_job
from sendtrail.operations.operation import Request, Time, change, query

# A send's own event may be older than the wait that we know of.
_LOOK_BACK = timedelta(hours=1)
_MOST_ASKED_AGAIN = 1000


class DiagnoseGaps(GapFilter):
    limit: int = Field(50, ge=1, le=100_000)
    """Ask about at most this many gaps, the oldest first."""


class Reconcile(Request):
    dry_run: bool = False
    """Only find the missing events and count them."""
    scan: bool = True
    """Whether to read Resend's list first. After a dry run there is no need to."""


class StartBackfill(Request):
    since: Time
    """Fetch the events that were created since this time."""
    webhook: str | None = Field(None, max_length=200)
    """The id of an earlier webhook, whose history is fetched too."""
    route: bool = False
    """Route the events. Otherwise they are only archived."""
    dry_run: bool = False
    """Only find the events and count them."""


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
    with db.transaction():
        checkpoint.check_again(db, since := oldest[0].since - _LOOK_BACK)
        diagnosis.ask_soon(db, [gap.email_id for gap in oldest])
        started = start_job(context, "reconciliation", Reconcile().model_dump(), tenant=None)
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


@contextmanager
def _reconciler(db: Database, settings: Settings) -> Iterator[Reconciler]:
    with refusing_what_lasts(settings), closing(Reconciler(db, settings)) as reconciler:
        yield reconciler


def _diagnose(db: Database, settings: Settings, held: Lease) -> Steps:
    emails, done = held.arguments, held.job.done
    with _reconciler(db, settings) as reconciler:
        for number, email_id in enumerate(emails[done:], done + 1):
            diagnosis.ask(db, reconciler.resend, email_id)
            yield Progress(number, len(emails))


@dataclass
class _Pass:
    pages: int = 0
    found_at: datetime | None = None
    moved_at: datetime | None = None
    expired_before: int = 0
    missing: int = 0
    retrying: int = 0
    remaining: int = 0
    expired: int = 0
    problem: str | None = None

    def progress(self) -> Progress:
        names = ("pages", "missing", "retrying", "remaining", "expired", "problem")
        result = {name: getattr(self, name) for name in names}
        total = self.missing if self.found_at else None
        return Progress(max(0, self.missing - self.remaining), total, self, result)


def _reconcile(db: Database, settings: Settings, held: Lease) -> Steps:
    request, state = Reconcile.parse(held.arguments), msgspec.convert(held.checkpoint or {}, _Pass)
    with _reconciler(db, settings) as reconciler:
        if not (state.found_at and state.moved_at):
            for read in on_demand.find(db, reconciler, held.job.created_at) if request.scan else ():
                state.pages += read
                yield state.progress()
            on_demand.await_archiver(db)
            tally, state.expired_before = missing.tally(db), unprovable.expired_events(db)
            state.missing = state.remaining = tally.to_fetch + tally.retrying
            state.retrying = tally.retrying
            state.found_at = state.moved_at = database_time(db)
            if state.missing and not request.dry_run:
                allow_probe(db)
            yield state.progress()
        if request.dry_run or not state.missing:
            return
        patience = settings.reconcile_patience
        for step in on_demand.recover(db, reconciler, state.found_at, state.moved_at, patience):
            state.remaining, state.moved_at = step
            state.expired = unprovable.expired_events(db) - state.expired_before
            yield state.progress()
        if state.remaining:
            obstacle = reconciler.obstacle()
            cause = EXPLANATIONS[obstacle] if obstacle else "The service goes on trying."
            state.problem = f"{state.remaining} events are still missing. {cause}"
        elif state.expired:
            state.problem = f"Resend no longer has {state.expired} of the events."
    if state.problem:
        yield state.progress()
        raise RefusedError("conflict", state.problem)


@dataclass
class _History:
    listing: Listing = field(default_factory=Listing)
    by_type: dict[str, int] | None = None
    fetching: Fetching = field(default_factory=Fetching)

    def progress(self, **more: Any) -> Progress:
        total, fetching = (
            None if self.by_type is None else sum(self.by_type.values()),
            self.fetching,
        )
        result = {
            "pages": self.listing.pages,
            "events": total,
            "by_type": self.by_type,
            "left_to_reconciler": self.listing.lost,
        }
        done = fetching.fetched + fetching.doubles + fetching.failed
        return Progress(done, total, self, result | vars(fetching) | more)


def _backfill(db: Database, settings: Settings, held: Lease) -> Steps:
    asked, state = held.arguments, msgspec.convert(held.checkpoint or {}, _History)
    plan = Plan(db, held.job.id)
    with _reconciler(db, settings) as reconciler:
        backfill = Backfill(plan, reconciler, settings)
        if state.by_type is None:
            if "since" in asked:  # Otherwise it has taken over a dry run's plan.
                request = StartBackfill.parse(asked)
                for _ in backfill.find(state.listing, request.since, request.webhook):
                    yield state.progress()
            state.by_type = plan.count_by_type("wanted")
            yield state.progress(dry_run=asked["dry_run"], route=asked["route"])
        if asked["dry_run"]:
            return
        for _ in backfill.fetch(state.fetching, "fetched" if asked["route"] else "backfill"):
            yield state.progress()
    if failed := state.fetching.failed:
        yield state.progress(problem=(problem := f"{failed} events could not be fetched."))
        raise RefusedError("conflict", problem)


JOBS: dict[str, Work] = {
    "diagnosis": _diagnose,
    "reconciliation": _reconcile,
    "backfill": _backfill,
}
