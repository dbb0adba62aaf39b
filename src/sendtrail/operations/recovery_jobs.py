"""The jobs that ask Resend for what we lack, and their arguments."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

import msgspec
from pydantic import Field

from sendtrail.domain.jobs.runner import Steps, Work
from sendtrail.domain.jobs.store import Lease, Progress
from sendtrail.domain.recovery import diagnosis, missing, on_demand, unprovable
from sendtrail.domain.recovery.backfill import Backfill, Fetching, Listing
from sendtrail.domain.recovery.backfill_plan import Plan
from sendtrail.domain.recovery.reconciler import EXPLANATIONS, Reconciler
from sendtrail.domain.recovery.subscription import refusing_what_lasts
from sendtrail.domain.recovery.webhook_check import allow_probe
from sendtrail.errors import RefusedError
from sendtrail.infra.database import Database, database_time
from sendtrail.infra.settings import Settings
from sendtrail.operations.operation import Request, Time


class Reconcile(Request):
    dry_run: bool = False
    """Only find the missing events and count them."""
    scan: bool = True
    """Whether to read Resend's list first. After a dry run there is no need to."""
    since: Time | None = None
    """Also check the list again from this time on, though it has been checked before."""


class StartBackfill(Request):
    since: Time
    """Fetch the events that were created since this time."""
    webhook: str | None = Field(None, max_length=200)
    """The id of an earlier webhook, whose history is fetched too."""
    route: bool = False
    """Route the events. Otherwise they are only archived."""
    dry_run: bool = False
    """Only find the events and count them."""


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
    cursor: str | None = None  # of the part that is checked again
    is_checked_again: bool = False
    found_again: int = 0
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
        while request.since and not state.is_checked_again:
            lost, state.cursor = on_demand.check_again(db, reconciler, request.since, state.cursor)
            state.pages, state.found_again = state.pages + 1, state.found_again + lost
            state.is_checked_again = state.cursor is None
            yield state.progress()
        if not (state.found_at and state.moved_at):
            for read in on_demand.find(db, reconciler, held.job.created_at) if request.scan else ():
                state.pages += read
                yield state.progress()
            on_demand.await_archiver(db)
            tally, state.expired_before = missing.tally(db), unprovable.expired_events(db)
            state.remaining = tally.to_fetch + tally.retrying
            # The service may have brought some back already.
            state.missing = max(state.remaining, state.found_again)
            state.retrying = tally.retrying
            state.found_at = state.moved_at = database_time(db)
            if state.missing and not request.dry_run:
                allow_probe(db)
            yield state.progress()
        longest_idle = 2 * settings.reconcile_patience + timedelta(seconds=5)
        while state.remaining and not (request.dry_run or state.problem):
            if on_demand.recover_some(reconciler):
                state.moved_at = database_time(db)
            state.remaining = missing.count(db, listed_before=state.found_at)
            state.expired = unprovable.expired_events(db) - state.expired_before
            if not state.remaining and state.expired:
                state.problem = f"Resend no longer has {state.expired} of the events."
            elif state.remaining and database_time(db) - state.moved_at > longest_idle:
                obstacle = reconciler.obstacle()
                cause = EXPLANATIONS[obstacle] if obstacle else "The service goes on trying."
                state.problem = f"{state.remaining} events are still missing. {cause}"
            yield state.progress()
    if state.problem:
        raise RefusedError("conflict", state.problem)


@dataclass
class _History:
    listing: Listing = field(default_factory=Listing)
    by_type: dict[str, int] | None = None
    fetching: Fetching = field(default_factory=Fetching)

    @property
    def problem(self) -> str | None:
        failed = self.fetching.failed
        return f"{failed} events could not be fetched." if failed else None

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
            "problem": self.problem,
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
    if state.problem:
        raise RefusedError("conflict", state.problem)


JOBS: dict[str, Work] = {
    "diagnosis": _diagnose,
    "reconciliation": _reconcile,
    "backfill": _backfill,
}
