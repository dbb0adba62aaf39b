"""Counting, starting and listing replays. Each is run by a job."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated

import msgspec
from pydantic import AfterValidator, Field

from sendtrail.domain.jobs import store as jobs
from sendtrail.domain.jobs.runner import Work
from sendtrail.domain.jobs.store import Job
from sendtrail.domain.routing import merges, obstacles, replay_store, routes
from sendtrail.domain.routing.replay import is_archived, run_replay
from sendtrail.domain.routing.replay_store import Replay, Selection
from sendtrail.domain.tenants import store as tenants
from sendtrail.domain.tenants.reach import ALL_TENANTS, tenant_of
from sendtrail.errors import RefusedError, SendtrailError
from sendtrail.infra.consuming.positions import await_watermark
from sendtrail.infra.database import advisory_lock, database_time
from sendtrail.infra.kafka.raw import Source
from sendtrail.operations.caller import Context, no_such
from sendtrail.operations.jobs import start_job, take_over
from sendtrail.operations.operation import Request, Time, change, query
from sendtrail.operations.paging import Page, PageRequest
from sendtrail.resend.event_types import full_type

JOBS: dict[str, Work] = {"replay": run_replay}

_MOST_RUNNING = 3  # for a key that is bound to a tenant
_ARCHIVER_PATIENCE = 3
_REBUILD_PATIENCE = 10
_MOST_JUDGED = 2000
Text = Annotated[str, Field(max_length=400)]
EventType = Annotated[Text, AfterValidator(full_type)]


class ChooseReplay(Request):
    tenant: Text | None = None
    since: Time | None = None
    until: Time | None = None
    types: list[EventType] = Field([], max_length=100)
    """Such as `email.bounced`, or `bounced`, in any letter case."""
    email_ids: list[Text] = Field([], max_length=10_000)
    event_ids: list[Text] = Field([], max_length=10_000)
    source: Source | None = None
    unrouted: bool = False
    """Only events that have reached no tenant."""
    dead: bool = False
    """Only bodies that could not be read."""
    route: Text | None = None
    """Send only to this named route."""
    resume: Text | None = None
    """The id of an unfinished replay to go on with. It takes no filters."""
    restart: bool = False
    """Begin anew, though a replay with the same filters is unfinished."""


class StartReplay(ChooseReplay):
    rate: float | None = Field(None, ge=0.1, allow_inf_nan=False)
    """Events a second, at most."""
    counted_at: Time | None = None
    """That of a count. Events that were received after it are left out."""


class ListReplays(PageRequest):
    all: bool = False
    """Also those that have ended."""


@dataclass(frozen=True)
class ReplayCount:
    events: int
    by_type: dict[str, int]
    counted_at: datetime
    archiver_behind: bool  # so the newest events may be left out
    replay_id: str | None  # of the unfinished replay that would go on
    sent: int  # by that one
    judged: int  # Of unrouted and dead events, the oldest are judged by today's rules.
    routable: int  # those among them that would reach a tenant


@dataclass(frozen=True)
class StartedReplay:
    replay_id: str
    events: int  # still to send
    sent: int  # before it was interrupted
    archiver_behind: bool
    job: Job

    def summary(self) -> str:
        verb = "Resumed" if self.sent else "Started"
        whose = f" for {self.job.tenant}" if self.job.tenant else ""
        return f"{verb} {self.replay_id}{whose}, with {self.events:,} events to send."


@dataclass(frozen=True)
class ReplayFilters:
    tenant: str | None
    since: datetime | None
    until: datetime | None
    types: list[str]
    email_ids: list[str]
    event_ids: list[str]
    unrouted: bool
    dead: bool
    route: str | None
    source: Source | None


@dataclass(frozen=True)
class ListedReplay:
    id: str
    filters: ReplayFilters
    started_at: datetime
    sent: int
    job: Job | None  # the last that ran it
    finished_at: datetime | None


@query("events:read", for_tenants=True)
def count_replay(context: Context, request: ChooseReplay) -> ReplayCount:
    """Count, by type, the events that a replay would send."""
    plan = _plan(context, request)
    behind = not await_watermark(context.db, "archiver", plan.started_at, _ARCHIVER_PATIENCE)
    counts = replay_store.count_remaining(context.db, plan)
    by_type = {kind or "unreadable": count for kind, count in counts.items()}
    resumed = plan.id if plan.sent or plan.job_id else None
    return ReplayCount(
        *(sum(counts.values()), by_type, plan.started_at, behind, resumed, plan.sent),
        *(_judge(context, plan) if plan.selection.is_redrive else (0, 0)),
    )


@change("events:write", "Replay", for_tenants=True)
def start_replay(context: Context, request: StartReplay) -> StartedReplay:
    """Send archived events through the router again, oldest first.

    If a replay with the same filters is unfinished, that one goes on. A key that is bound to a
    tenant replays to that tenant's topic only, and may have 3 replays running.
    """
    db, draft = context.db, _plan(context, request, request.counted_at)
    patience = 0 if request.counted_at else _ARCHIVER_PATIENCE
    behind = not await_watermark(db, "archiver", draft.started_at, patience)
    events = sum(replay_store.count_remaining(db, draft).values())
    with db.transaction():
        # Planned again under the lock, so that a request that comes twice makes one replay.
        advisory_lock(db, "replays")
        plan = _plan(context, request, draft.started_at)
        job = take_over(context, plan.job_id) or _new_job(context, plan, events)
        replay_store.save(db, replace(plan, rate=request.rate, job_id=job.id))
    return StartedReplay(plan.id, events, plan.sent, behind, job)


def count_rebuild(context: Context, tenant: str) -> int:
    """Check that a tenant's topic could be refilled, and count with how many events."""
    db = context.db
    if not is_archived(db, context.settings, database_time(db), _REBUILD_PATIENCE):
        raise SendtrailError(
            "The archiver is stopped or behind, so the topic could not be refilled, and nothing "
            "was changed. Try again once it has caught up."
        )
    everything = replay_store.draft(db, Selection(tenant))
    return sum(replay_store.count_remaining(db, everything).values())


def start_rebuild(context: Context, tenant: str, events: int) -> StartedReplay:
    """Refill a tenant's topic, which has just been emptied. Named routes have had their copies."""
    plan = replay_store.draft(context.db, Selection(tenant, skip_routes=True, rebuild=True))
    job = _new_job(context, plan, events)
    replay_store.save(context.db, replace(plan, job_id=job.id))
    return StartedReplay(plan.id, events, 0, False, job)


@query("events:read", for_tenants=True)
def list_replays(context: Context, request: ListReplays) -> Page[ListedReplay]:
    """List the replays that are running or were interrupted, the newest first."""
    db, own, before = context.db, _own(context), request.last_key(tuple[datetime, str])

    def fetch(most: int) -> list[ListedReplay]:
        found = replay_store.unfinished(db, most, selected=own, before=before, or_ended=request.all)
        return [_listed(context, replay) for replay in found]

    return request.page(fetch, lambda replay: (replay.started_at, replay.id))


def _judge(context: Context, plan: Replay) -> tuple[int, int]:
    oldest = [event.event_id for event in replay_store.next_page(context.db, plan, _MOST_JUDGED)]
    verdicts = obstacles.judge(context.db, context.settings, oldest).values()
    routable = [
        v for v in verdicts if not v.obstacle and plan.selection.tenant in (None, *v.tenants)
    ]
    return len(verdicts), len(routable)


def _new_job(context: Context, plan: Replay, events: int) -> Job:
    if own := _own(context):
        running = jobs.list_jobs(
            context.db, _MOST_RUNNING, context.caller.reach, kind="replay", state="running"
        )
        if len(list(running)) == _MOST_RUNNING:
            message = f"{own.tenant} has {_MOST_RUNNING} replays running. Wait for one to end."
            raise RefusedError("conflict", message)
    chosen = plan.selection
    # A tenant sees its jobs, and a redrive's total includes events that are not its own.
    tenant = None if chosen.is_redrive or chosen.route else chosen.tenant
    arguments = {"replay_id": plan.id}
    return start_job(context, "replay", arguments, tenant=tenant, total=plan.sent + events).job


def _plan(context: Context, request: ChooseReplay, counted_at: datetime | None = None) -> Replay:
    """Return the unfinished replay that has this id or these filters, or else a new one."""
    db, own, selection = context.db, _own(context), _selection(context, request)
    if request.resume is not None:
        if selection != (own or Selection()):
            message = "`resume` goes on with that replay's own filters, and takes no others."
            raise RefusedError("invalid_request", message, field="resume")
        for replay in replay_store.unfinished(db, replay_id=request.resume, selected=own):
            _check(context, replay.selection)
            return replay
        raise no_such("unfinished replay", request.resume)
    _check(context, selection)
    new = replay_store.draft(db, selection)
    new.started_at = min(new.started_at, counted_at or new.started_at)
    for replay in [] if request.restart else replay_store.unfinished(db, selected=selection):
        if replay.selection == selection:
            # What came since is asked for too.
            return replace(replay, started_at=max(replay.started_at, new.started_at))
    return new


def _own(context: Context) -> Selection | None:
    """Return what every replay of a bound key selects. Named routes are shared by all tenants."""
    reach = context.caller.reach
    return None if reach is ALL_TENANTS else Selection(tenant=reach, skip_routes=True)


def _selection(context: Context, request: ChooseReplay) -> Selection:
    tenant, is_bound = tenant_of(context.caller.narrow(request.tenant)), bool(_own(context))
    if is_bound and (request.unrouted or request.dead or request.route):
        message = "A key that is bound to a tenant cannot use `unrouted`, `dead` or `route`."
        raise RefusedError("forbidden", message)
    filters = request.model_dump(include=set(Selection.__struct_fields__) - {"tenant"})
    return Selection(tenant, **filters, skip_routes=is_bound)


def _check(context: Context, selection: Selection) -> None:
    if any("*" in kind for kind in selection.types):
        message = "`types` takes whole types, such as email.bounced, and no patterns."
        raise RefusedError("invalid_request", message, field="types")
    if selection.since and selection.until and selection.since >= selection.until:
        raise RefusedError("invalid_request", "`since` must be before `until`.", field="since")
    if (name := selection.tenant) is not None:
        tenant = tenants.find(context.db, [name]).get(name)
        if not tenant or tenant.removed:
            raise no_such("tenant", name)
        if name in merges.targets(context.db):
            raise RefusedError("conflict", f"{name} was merged, and has no events of its own.")
    if selection.route is not None:
        route = routes.all_routes(context.db).get(selection.route)
        if not route or route.removed:
            raise no_such("route", selection.route)
        if selection.is_redrive:
            message = "`unrouted` and `dead` are for tenants, and do not go with `route`."
            raise RefusedError("invalid_request", message, field="route")


def _listed(context: Context, replay: Replay) -> ListedReplay:
    filters = msgspec.convert(replay.selection, ReplayFilters, from_attributes=True)
    hide = context.caller.reach is not ALL_TENANTS
    found = jobs.list_jobs(context.db, 1, ALL_TENANTS, job_id=replay.job_id or "", hide_causes=hide)
    job = next(iter(list(found)), None)
    return ListedReplay(replay.id, filters, replay.started_at, replay.sent, job, replay.finished_at)
