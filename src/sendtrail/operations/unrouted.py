"""Events that reached no tenant: listing them, and dismissing those that never will."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial

import msgspec
from pydantic import Field

from sendtrail.domain.jobs.runner import Steps, Work
from sendtrail.domain.jobs.store import Job, Lease, Progress
from sendtrail.domain.routing import obstacles
from sendtrail.domain.routing import unrouted_events as store
from sendtrail.domain.routing.unrouted_events import Filter, Reason, UnroutedEvent
from sendtrail.infra.database import Database, database_time
from sendtrail.infra.encoding import as_dict
from sendtrail.infra.settings import Settings
from sendtrail.operations.caller import Context
from sendtrail.operations.jobs import start_job
from sendtrail.operations.operation import Request, Time, change, query
from sendtrail.operations.paging import Page, PageRequest
from sendtrail.operations.replays import EventType, Text


class ChooseUnrouted(Request):
    dead: bool | None = None
    """Only bodies that could not be read, or only events that could. By default, both."""
    reason: Reason | None = None
    tenant: Text | None = None
    type: EventType | None = None
    event_id: Text | None = None
    until: Time | None = None
    """Received before."""

    def filter(self, noted_before: datetime | None = None) -> Filter:
        fields = self.model_dump(include=set(ChooseUnrouted.model_fields))
        return Filter(**fields, noted_before=noted_before)


class CountUnrouted(ChooseUnrouted):
    limit: int | None = Field(None, ge=1, le=10**9)
    """Stop counting here. Millions take seconds."""


class ListUnrouted(ChooseUnrouted, PageRequest):
    pass


class DismissUnrouted(ChooseUnrouted):
    counted_at: Time
    """That of a count with the same filters. Events that were unrouted after it are left."""


@dataclass(frozen=True)
class ExplainedEvent(UnroutedEvent):
    obstacle: obstacles.Obstacle | None  # by today's rules; None if it can be tried again
    tenants: list[str]  # that its tags name, or that own its domains
    domains: list[str]  # its sender's, or the recipients' of received mail


@dataclass(frozen=True)
class UnroutedCount:
    events: int
    by_reason: dict[str, int]
    counted_at: datetime


@dataclass(frozen=True)
class Dismissal:
    events: int
    job: Job

    @property
    def is_partial(self) -> bool:
        return not self.events

    def summary(self) -> str:
        return f"Dismissing {self.events:,} unrouted events. The archive keeps them."


@query("events:read")
def list_unrouted(context: Context, request: ListUnrouted) -> Page[ExplainedEvent]:
    """List the archived events that have reached no tenant, roughly the newest first."""
    before = request.last_key(tuple[int, int])
    fetch = partial(store.list_unrouted, context.db, chosen=request.filter(), before=before)
    page = request.page(fetch, lambda event: (event.position_id, event.record_offset))
    verdicts = obstacles.judge(context.db, context.settings, [e.event_id for e in page.data])
    explained = [ExplainedEvent(**as_dict(e), **as_dict(verdicts[e.event_id])) for e in page.data]
    return Page(explained, page.next)


@query("events:read")
def count_unrouted(context: Context, request: CountUnrouted) -> UnroutedCount:
    """Count the events that have reached no tenant, by the reason."""
    now = database_time(context.db)
    by_reason = store.count_unrouted(context.db, request.filter(now), request.limit)
    return UnroutedCount(sum(by_reason.values()), by_reason, now)


@change("events:write", "Dismiss unrouted events")
def dismiss_unrouted(context: Context, request: DismissUnrouted) -> Dismissal:
    """Stop listing, warning of and redriving the events that were counted."""
    chosen = request.filter(min(request.counted_at, database_time(context.db)))
    events = sum(store.count_unrouted(context.db, chosen).values())
    return Dismissal(events, start_job(context, "dismiss", chosen, tenant=None, total=events).job)


def _run_dismissal(db: Database, settings: Settings, held: Lease) -> Steps:
    chosen, done = msgspec.convert(held.arguments, Filter), held.job.done
    place = msgspec.convert(held.checkpoint or (0, 0), tuple[int, int])
    while dismissed := store.dismiss(db, chosen, place):
        done, place = done + len(dismissed), max(dismissed)
        yield Progress(done, held.job.total, place)


JOBS: dict[str, Work] = {"dismiss": _run_dismissal}
