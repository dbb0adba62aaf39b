"""Storing what the workers have done. A position and the failures before it commit together."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

import structlog

from sendtrail.domain.erasure.store import last_erasure
from sendtrail.domain.events import outbox
from sendtrail.domain.events.own import OwnEvent
from sendtrail.domain.push import attempts, endpoints, leases, queue
from sendtrail.domain.push.attempts import NewAttempt
from sendtrail.domain.push.model import Endpoint, Health, Position
from sendtrail.domain.push.queue import Retry
from sendtrail.infra.database import Database, transaction
from sendtrail_pusher import metrics

log = structlog.get_logger()


@dataclass
class Report:
    endpoint: Endpoint
    progress: tuple[Position, Health] = field(init=False)
    queued: dict[str, Retry | None] = field(default_factory=dict)  # None: it leaves the queue
    outage_since: datetime | None = None  # of an outage that has just ended
    is_failing: bool = False  # for long enough to tell the tenant
    disabled: Literal["gone", "failing"] | None = None
    is_last: bool = False


def store(
    db: Database, pusher: str, reports: Sequence[Report], made: Sequence[NewAttempt]
) -> set[str]:
    """Return the endpoints that the pusher no longer holds. Of those only attempts are stored."""
    ids = {report.endpoint.id for report in reports}
    with transaction(db):
        held = leases.held_among(db, pusher, ids)
        reports = [report for report in reports if report.endpoint.id in held]
        for report in reports:
            _tell_tenant(db, report)
        _store_queue(db, reports)
        leases.advance(db, {report.endpoint.id: report.progress for report in reports})
        if released := {report.endpoint.id for report in reports if report.is_last}:
            leases.release(db, released)
        _store_attempts(db, made)
    return (ids - held) | released


def _store_queue(db: Database, reports: Sequence[Report]) -> None:
    changes = [(r.endpoint.id, *change) for r in reports for change in r.queued.items()]
    if done := [(endpoint_id, event_id) for endpoint_id, event_id, retry in changes if not retry]:
        queue.remove(db, done)
    if retries := [retry for *_, retry in changes if retry]:
        queue.note_failures(db, retries)
    for report in reports:
        if report.outage_since:
            queue.retry_after_outage(db, report.endpoint.id, report.outage_since)


def _store_attempts(db: Database, made: Sequence[NewAttempt]) -> None:
    if erased_at := last_erasure(db):  # An answer that was under way may quote that person.
        made = [a._replace(response=None) if a.attempted_at <= erased_at else a for a in made]
    attempts.add(db, made)


def _tell_tenant(db: Database, report: Report) -> None:
    endpoint, health = report.endpoint, report.progress[1]
    data = {
        "endpoint_id": endpoint.id,
        "failing_since": health.failing_since,
        "last_error": health.last_error,
    }
    if report.disabled and endpoints.disable_unless_changed(db, endpoint, report.disabled):
        log.warning("endpoint_disabled", endpoint=endpoint.id, reason=report.disabled)
        metrics.DISABLED.labels(report.disabled).inc()
        what, occasion, data = "disabled", str(endpoint.version), data | {"reason": report.disabled}
    elif report.is_failing:
        # Once a day at most: two endpoints that refuse each other's notices would never stop.
        what, occasion = "failing", f"{datetime.now(UTC):%Y%m%d}"
    else:
        return
    if endpoint.tenant:
        event_id, type_ = f"{endpoint.id}_{what}_{occasion}", f"sendtrail.endpoint.{what}"
        outbox.add(db, OwnEvent(event_id, type_, endpoint.tenant, data, "pusher"))
