"""What was sent to an endpoint, what has failed, and sending events again."""

import secrets
from dataclasses import dataclass, replace
from functools import partial

import msgspec
from pydantic import Field

from sendtrail.domain.jobs import store as jobs
from sendtrail.domain.jobs.runner import Steps, Work
from sendtrail.domain.jobs.store import Job, Lease, Progress
from sendtrail.domain.push import archived, attempts, endpoints, queue
from sendtrail.domain.push.attempts import Attempt as Attempt
from sendtrail.domain.push.model import Delivery, Endpoint, Span
from sendtrail.domain.push.queue import Failure as Failure
from sendtrail.domain.push.queue import FailureState
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.errors import RefusedError
from sendtrail.infra.database import Database, database_time, transaction
from sendtrail.infra.settings import Settings
from sendtrail.operations.caller import Context, no_such
from sendtrail.operations.endpoints import EndpointId, find_endpoint
from sendtrail.operations.jobs import JobChange, start_job
from sendtrail.operations.operation import Time, change, query
from sendtrail.operations.paging import Page, PageRequest

TEST_TYPE = "sendtrail.test"
_MOST_URGENT = 100  # They pass the circuit breaker, so their number is bounded.
_READ_AT_ONCE = 2000
_RESENDS_LISTED = 5


class ListAttempts(PageRequest, EndpointId):
    event_id: str | None = Field(None, max_length=256)
    failed: bool | None = None


class ListFailures(PageRequest, EndpointId):
    state: FailureState | None = None


class ResendEvent(EndpointId):
    event_id: str = Field(max_length=256)


class ResendSpan(EndpointId):
    since: Time
    until: Time | None = None


@dataclass(frozen=True)
class Queued:
    endpoint_id: str
    events: int
    event_id: str | None = None  # if one event was asked for

    def summary(self) -> str:
        events = self.event_id or f"{self.events:,} event{'' if self.events == 1 else 's'}"
        return f"Queued {events} for the endpoint {self.endpoint_id}."


@query("endpoints:read", for_tenants=True)
def list_attempts(context: Context, request: ListAttempts) -> Page[Attempt]:
    """List the requests that were made to an endpoint, the newest first."""
    fetch = partial(
        attempts.list_attempts,
        context.db,
        endpoint_id=find_endpoint(context, request.id).id,
        event_id=request.event_id,
        failed=request.failed,
        before=request.last_key(int),
    )
    page = request.page(fetch, lambda attempt: attempt.id)
    if context.caller.masked:  # An answer may quote the body.
        return Page([replace(attempt, response=None) for attempt in page.data], page.next)
    return page


@query("endpoints:read", for_tenants=True)
def list_failures(context: Context, request: ListFailures) -> Page[Failure]:
    """List the events that an endpoint has refused and not yet taken, the newest first."""
    fetch = partial(
        queue.list_failures,
        context.db,
        endpoint_id=find_endpoint(context, request.id).id,
        state=request.state,
        before=request.last_key(int),
    )
    return request.page(fetch, lambda failure: failure.id)


@change("endpoints:write", "Send a test event", for_tenants=True)
def send_test_event(context: Context, request: EndpointId) -> Queued:
    """Send an event of the type `sendtrail.test`, once. Its attempt tells how it went."""
    now = database_time(context.db)
    envelope = {"type": TEST_TYPE, "created_at": now, "data": {"endpoint_id": request.id}}
    body = msgspec.json.encode(envelope)
    test = Delivery(f"test_{secrets.token_hex(12)}", TEST_TYPE, now, body, "test")
    with transaction(context.db):
        return _send_now(context.db, _enabled(context, request.id), test)


@change("endpoints:write", "Send an event again", for_tenants=True)
def resend_event(context: Context, request: ResendEvent) -> Queued:
    """Send one archived event now, whatever the endpoint's filter. It keeps its id."""
    with transaction(context.db):
        endpoint = _enabled(context, request.id)
        if not (delivery := archived.find(context.db, endpoint, request.event_id)):
            raise no_such("event", request.event_id)
        return _send_now(context.db, endpoint, delivery)


@change("endpoints:write", "Send failed events again", for_tenants=True)
def resend_failed(context: Context, request: EndpointId) -> Queued:
    """Send again each event that is listed as failed or is waiting for a retry."""
    with transaction(context.db):
        endpoint = _enabled(context, request.id)
        endpoints.save(context.db, endpoint)  # A new version has the pusher probe it at once.
        return Queued(endpoint.id, queue.retry_all(context.db, endpoint.id))


@change("endpoints:write", "Send a span of time again", for_tenants=True)
def resend_span(context: Context, request: ResendSpan) -> JobChange:
    """Start a job that queues the archived events which pass the endpoint's filter.

    They are those received from `since` until `until`, or until now.
    """
    endpoint, now = _enabled(context, request.id), database_time(context.db)
    until = min(request.until or now, now)
    if request.since >= until:
        message = "`since` must be in the past, and before `until`."
        raise RefusedError("invalid_request", message, field="since")
    span = Span((request.since, ""), until)
    arguments = msgspec.to_builtins({"endpoint_id": endpoint.id, "span": span})
    # Unlike its arguments, a job's result is kept after its end.
    result: dict[str, object] = {"endpoint_id": endpoint.id}
    return start_job(context, "resend", arguments, tenant=endpoint.tenant, result=result)


@query("endpoints:read", for_tenants=True)
def list_resends(context: Context, request: EndpointId) -> list[Job]:
    """List the latest jobs that sent an endpoint a span of time again, the newest first."""
    reach, own = context.caller.reach, {"endpoint_id": find_endpoint(context, request.id).id}
    is_tenant = reach is not ALL_TENANTS
    found = jobs.list_jobs(
        context.db, _RESENDS_LISTED, reach, kind="resend", result_has=own, hide_causes=is_tenant
    )
    return list(found)


def _enabled(context: Context, endpoint_id: str) -> Endpoint:
    endpoint = find_endpoint(context, endpoint_id, lock=True)
    if endpoint.disabled_reason:
        raise RefusedError("conflict", "The endpoint is disabled. Enable it first.")
    return endpoint


def _send_now(db: Database, endpoint: Endpoint, delivery: Delivery) -> Queued:
    if queue.count_urgent(db, endpoint.id) >= _MOST_URGENT:
        message = f"{_MOST_URGENT} single events are waiting for this endpoint. Try again later."
        raise RefusedError("rate_limited", message)
    queue.add(db, endpoint.id, [delivery], urgent=True)
    return Queued(endpoint.id, 1, delivery.event_id)


def _queue_span(db: Database, _: Settings, held: Lease) -> Steps:
    span: Span | None = msgspec.convert(held.checkpoint or held.arguments["span"], Span)
    done = held.job.done
    while span:
        with transaction(db):
            if not (found := endpoints.find(db, [held.arguments["endpoint_id"]], lock=True)):
                raise RefusedError("not_found", "The endpoint was deleted.")
            page, rest = archived.next_page(db, found[0], span, _READ_AT_ONCE)
            queue.add(db, found[0].id, page)
        done += len(page)
        yield Progress(done, None if rest else done, rest or Span((span.until, ""), span.until))
        span = rest


JOBS: dict[str, Work] = {"resend": _queue_span}
