"""Merging one tenant, such as a misspelt tag's, into another.

From the merge's time on, every service gives the tenant's events to the target. A job sends the
earlier ones on, and moves each page in the archive once Kafka has it. A page that is sent again
after a crash has the same replay id, so the router drops it.
"""

import hashlib
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from sendtrail.domain.archive.merging import move_counts, move_events
from sendtrail.domain.gaps.merging import move_deliveries
from sendtrail.domain.jobs.runner import Steps, Work
from sendtrail.domain.jobs.store import Job, Lease, Progress
from sendtrail.domain.routing import merges, replay_store
from sendtrail.domain.routing.replay import PAGE_EVENTS, ReplayTopic, Throttle
from sendtrail.domain.routing.replay_store import Replay, Selection
from sendtrail.domain.routing.rules import changing_rules
from sendtrail.domain.tenants import store as tenants
from sendtrail.domain.tenants.tenancy import Merge
from sendtrail.errors import RefusedError, SendtrailError
from sendtrail.infra.consuming.positions import await_watermark
from sendtrail.infra.database import Database, database_time
from sendtrail.infra.settings import Settings
from sendtrail.operations.caller import Context, no_such
from sendtrail.operations.jobs import start_job, take_over
from sendtrail.operations.operation import Request, Time, change, query
from sendtrail.operations.replays import Text

# A gateway whose clock is ahead must not date an event after the merge that was routed before it.
_CLOCK_SKEW = timedelta(seconds=1)
_PATIENCE = timedelta(seconds=15)
_FOR_EVER = datetime(9999, 1, 1, tzinfo=UTC)


class MergeTenant(Request):
    name: Text
    into: Text
    """The tenant that gets the events."""
    as_of: Time | None = None
    """After a restore, when the merge was first made."""


@dataclass(frozen=True)
class MergeCount:
    events: int


@dataclass(frozen=True)
class StartedMerge:
    name: str
    into: str
    events: int  # still to move
    job: Job

    def summary(self) -> str:
        return f"Merging {self.name} into {self.into}, with {self.events:,} past events to move."


@query("tenants:read")
def count_merge(context: Context, request: MergeTenant) -> MergeCount:
    """Count the past events that a merge would move."""
    return MergeCount(_checked_count(context.db, request))


@change("tenants:write", "Merge a tenant")
def merge_tenant(context: Context, request: MergeTenant) -> StartedMerge:
    """Give a tenant's past and future events to another, each once. It is safe to repeat."""
    db, name = context.db, request.name
    events = _checked_count(db, request)
    with changing_rules(db):
        _check_target(db, request)  # again, now that no other merge can begin
        since = database_time(db) + _CLOCK_SKEW
        merge = merges.all_merges(db).get(name)
        merge = merge or Merge(request.into, min(since, request.as_of or since))
        job = take_over(context, merge.job_id) or (
            start_job(context, merges.JOB_KIND, {"tenant": name}, tenant=None, total=events).job
        )
        tenants.confirm(db, [request.into])
        merges.save(db, name, replace(merge, job_id=job.id))
    return StartedMerge(name, request.into, events, job)


def _checked_count(db: Database, request: MergeTenant) -> int:
    _check_target(db, request)
    name = request.name
    events = sum(replay_store.count_remaining(db, _past_events(name, request.into)).values())
    # A tag that came when the tenants were at their cap has events, and is no tenant.
    if not (events or tenants.find(db, [name]) or name in merges.targets(db)):
        raise no_such("tenant", name)
    return events


def _check_target(db: Database, request: MergeTenant) -> None:
    name, into, targets = request.name, request.into, merges.targets(db)
    if name == into:
        raise RefusedError(
            "invalid_request", "A tenant cannot be merged into itself.", field="into"
        )
    if into in targets:
        raise RefusedError(
            "conflict", f"{into} was merged into {targets[into]}, and takes no more."
        )
    if targets.get(name, into) != into:
        raise RefusedError("conflict", f"{name} was merged into {targets[name]} already.")
    if not (target := tenants.find(db, [into]).get(into)) or target.removed:
        raise no_such("tenant", into)


def _past_events(name: str, target: str) -> Replay:
    replay_id = f"merge_{hashlib.sha256(target.encode()).hexdigest()[:16]}"
    # The named routes have had their copies.
    return Replay(replay_id, Selection(tenant=name, skip_routes=True), _FOR_EVER)


def _run_merge(db: Database, settings: Settings, held: Lease) -> Steps:
    name, done, total = held.arguments["tenant"], held.job.done, held.job.total or 0
    if not (merge := merges.all_merges(db).get(name)):
        return
    topic, throttle = ReplayTopic(settings), Throttle.of(held)
    # Until then, they may still give the tenant an event.
    for service in ("archiver", "router"):
        while not await_watermark(db, service, merge.since, 0.5):
            if database_time(db) > max(merge.since, held.job.created_at) + _PATIENCE:
                raise SendtrailError(f"The {service} is stopped or behind, and the merge needs it.")
            yield Progress(done, total, throttle)
    while target := merges.targets(db).get(name):
        if throttle.admits(db, topic, done):
            past = _past_events(name, target)
            if not (page := replay_store.next_page(db, past, PAGE_EVENTS)):
                move_counts(db, name, target)
                move_deliveries(db, {name: target})
                merges.finish(db, name)
                break
            # Backfilled events were never routed, and are not now.
            routed = (e._replace(tenant=target) for e in page if e.source != "backfill")
            topic.send(replace(past, selection=Selection(target, skip_routes=True)), routed)
            with db.transaction():
                emails = move_events(db, [event.event_id for event in page], target)
                move_deliveries(db, {name: target}, emails)
            done += len(page)
        yield Progress(done, max(total, done), throttle)
    yield Progress(done, done)


JOBS: dict[str, Work] = {merges.JOB_KIND: _run_merge}
