"""A pusher's round with Postgres: store what was done, learn what has changed, load retries."""

import hashlib
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

import structlog

from sendtrail.domain.erasure.store import last_erasure
from sendtrail.domain.push import endpoints, leases, queue
from sendtrail.domain.push.attempts import NewAttempt
from sendtrail.domain.push.model import Delivery, Endpoint, Health, Position
from sendtrail.domain.push.queue import Turn
from sendtrail.infra.database import Database, database_time, transaction
from sendtrail.infra.web import DatabaseThreads
from sendtrail_pusher import metrics, reports
from sendtrail_pusher.reader import OVERHEAD_BYTES
from sendtrail_pusher.reports import Report
from sendtrail_pusher.worker import CONNECTIONS, Shared, Worker

log = structlog.get_logger()

_LEASE_SECONDS = leases.LEASE.total_seconds()
# Each endpoint gets an equal share of these, within limits.
_BUFFER_BYTES, _SMALLEST_BUFFER, _LARGEST_BUFFER = 48 * 2**20, 8 * 2**10, 2**20
_LOADING_SECONDS = 0.5  # in one round


@dataclass
class _Changes:
    seen_at: datetime
    last_erasure: datetime | None
    waiting: dict[str, bool]
    urgent: set[str]
    changed: list[Endpoint] = field(default_factory=list)
    taken: dict[str, tuple[Position, Health]] = field(default_factory=dict)


class Coordinator:
    def __init__(
        self, database: DatabaseThreads, shared: Shared, instance_id: str | None = None
    ) -> None:
        self.workers: dict[str, Worker] = {}
        self.last_erasure: datetime | None = None
        self.lag_seconds = 0.0
        self._database, self._shared = database, shared
        self._name = f"{instance_id or secrets.token_hex(4)}/"
        self._id = self._name + secrets.token_hex(4)
        self._renewed_at = time.monotonic()
        self._applied_at: datetime | None = None
        self._seen: object = None  # the endpoints' checksum and the pushers
        self._ours: dict[str, int] = {}  # the endpoints that fall to this pusher, with versions
        self._unstored: tuple[list[Report], list[NewAttempt]] = ([], [])
        self._loaded_at: dict[str, float] = {}

    async def turn(self) -> None:
        await self.store()
        began = time.monotonic()
        held = {id_: worker.endpoint.version for id_, worker in self.workers.items()}
        changes = await self._database.run(partial(self._look, held))
        self._abandon_if_lapsed()
        self._apply(changes)
        self._renewed_at, self._applied_at = began, changes.seen_at
        self._shared.may_send_until = began + _LEASE_SECONDS * 0.8
        await self._load(changes)
        for worker in self.workers.values():
            worker.wake()

    async def store(self) -> None:
        self._abandon_if_lapsed()
        if not any(self._unstored):  # Else the last try failed, and goes first.
            made, self._shared.attempts = self._shared.attempts, []
            metrics.count_attempts(made)
            self._unstored = ([r for w in self.workers.values() if (r := w.report())], made)
        if any(unstored := self._unstored):
            ended = await self._database.run(lambda db: reports.store(db, self._id, *unstored))
            self._unstored = ([], [])
            for endpoint_id in ended & self.workers.keys():
                self.workers.pop(endpoint_id).abandon()

    async def leave(self) -> None:
        await self._database.run(lambda db: leases.end(db, self._id))

    def _abandon_if_lapsed(self) -> None:
        """Another pusher may have gone on, or Postgres may have been restored. So trust only it."""
        if self.workers and time.monotonic() - self._renewed_at > _LEASE_SECONDS:
            log.warning("lease_lapsed", endpoints=len(self.workers))
            self._unstored[0].clear()
            while self.workers:
                self.workers.popitem()[1].abandon()

    def _look(self, held: Mapping[str, int], db: Database) -> _Changes:
        if not self._applied_at:
            leases.end(db, self._name)  # that of this replica before a crash
        seen_at = database_time(db)
        with transaction(db):
            pushers = leases.renew(db, self._id, self._applied_at or seen_at, self.lag_seconds)
            if (seen := (endpoints.checksum(db), pushers)) != self._seen:
                enabled = endpoints.enabled_versions(db).items()
                self._ours = {id_: v for id_, v in enabled if _owner(id_, pushers) == self._id}
                self._seen = seen
            if len(pushers) > 1:  # No other can take an endpoint that still has this one's name.
                leases.release_all_but(db, self._id, held)
            untaken = self._ours.keys() - held.keys()
            taken = leases.take(db, self._id, untaken) if untaken else {}
            stale = [
                id_ for id_, version in held.items() if self._ours.get(id_, version) != version
            ]
            changed = endpoints.find(db, [*taken, *stale]) if taken or stale else []
            waiting = queue.waiting(db)
            urgent = queue.with_urgent(db) if waiting else set()
            return _Changes(seen_at, last_erasure(db), waiting, urgent, changed, taken)

    def _apply(self, changes: _Changes) -> None:
        workers = self.workers
        for endpoint in changes.changed:
            if endpoint.id in changes.taken:
                workers[endpoint.id] = Worker(self._shared, endpoint, *changes.taken[endpoint.id])
            elif endpoint.id in workers:
                workers[endpoint.id].change(endpoint)
        was_erased = changes.last_erasure != self.last_erasure
        self.last_erasure = changes.last_erasure
        capacity = _BUFFER_BYTES // max(1, len(workers))
        for endpoint_id, worker in workers.items():
            if endpoint_id not in self._ours or worker.endpoint.disabled_reason:
                worker.stop()
            if was_erased:
                worker.read_again()
            worker.backlog.capacity = min(max(capacity, _SMALLEST_BUFFER), _LARGEST_BUFFER)
            worker.note_queue(has_any=endpoint_id in changes.waiting)
        # One that hangs never gets beyond two connections, and so takes nothing from the others.
        busy = sum(len(w.tasks) > 1 and w.breaker.concurrency > 2 for w in workers.values())
        self._shared.connections_each = max(2, CONNECTIONS // max(1, busy))
        failing = sum(bool(worker.breaker.health.failing_since) for worker in workers.values())
        metrics.ENDPOINTS.labels("failing").set(failing)
        metrics.ENDPOINTS.labels("active").set(len(workers) - failing)

    async def _load(self, changes: _Changes) -> None:
        now, loaded_at = datetime.now(UTC), self._loaded_at
        self._loaded_at = {id_: loaded_at.get(id_, 0) for id_ in changes.waiting}
        wanted: list[tuple[Worker, Turn, set[str]]] = []
        for id_ in sorted(
            self._loaded_at.keys() & self.workers.keys(), key=self._loaded_at.__getitem__
        ):
            worker = self.workers[id_]
            if id_ in changes.urgent:
                wanted.append((worker, "urgent", worker.held()))
            if turn := worker.wanted_turn(now, has_due=changes.waiting[id_]):
                wanted.append((worker, turn, worker.held()))
        if wanted:
            found = await self._database.run(partial(_load_in_turn, wanted))
            for (worker, turn, _), deliveries in zip(wanted, found, strict=False):
                worker.add_loaded(turn, deliveries)
                self._loaded_at[worker.endpoint.id] = time.monotonic()


def _load_in_turn(
    wanted: list[tuple[Worker, Turn, set[str]]], db: Database
) -> list[list[Delivery]]:
    found, deadline = [], time.monotonic() + _LOADING_SECONDS
    with transaction(db):
        for worker, turn, held in wanted:
            if time.monotonic() > deadline:
                break
            room = worker.backlog.capacity // 2
            most = 1 if turn == "probe" else room // (2 * OVERHEAD_BYTES)
            found.append(queue.load(db, worker.endpoint.id, turn, most, room, held))
    return found


def _owner(endpoint_id: str, pushers: list[str]) -> str:
    """Rendezvous hashing: when a pusher comes or goes, only its share of the endpoints moves."""
    return max(pushers, key=lambda name: hashlib.sha256(f"{name}{endpoint_id}".encode()).digest())
