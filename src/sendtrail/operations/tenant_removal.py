"""Removing tenants, one or many, and deleting the removed for good."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from pydantic import Field

from sendtrail.domain.access import portal
from sendtrail.domain.access.keys import revoke_keys_of
from sendtrail.domain.jobs import store as jobs
from sendtrail.domain.journeys import store as journeys
from sendtrail.domain.push import endpoints, leases
from sendtrail.domain.routing import merges, replay_store
from sendtrail.domain.routing.rules import changing_rules, pausing_router
from sendtrail.domain.sending.holds import delete_pauses_of
from sendtrail.domain.sending.messages import cancel_of_removed_tenants
from sendtrail.domain.tenants import blocked_names, lag
from sendtrail.domain.tenants import store as tenants
from sendtrail.domain.tenants.accounts import Access
from sendtrail.domain.tenants.blocked_names import BlockedPattern
from sendtrail.domain.tenants.directory import Entry
from sendtrail.domain.tenants.handover import changed_meanwhile
from sendtrail.errors import RefusedError
from sendtrail.infra.kafka.cluster import Cluster, await_kafka
from sendtrail.infra.kafka.topics import Topics
from sendtrail.operations.caller import Context, no_such
from sendtrail.operations.operation import Request, change, query
from sendtrail.operations.paging import Page, PageRequest
from sendtrail.operations.tenant_lists import NameFilter, entries_for
from sendtrail.operations.tenants import Backdated, TenantName, stored_tenant

_AT_ONCE = 100  # The router waits while this many topics are deleted.
_EXAMPLES = 20
_State = Literal["unconfirmed", "removed"]


class RemoveTenant(Backdated):
    delete_data: bool = False
    """Delete its topic too. The archive keeps the events."""


class CountTenants(NameFilter):
    state: _State
    """`unconfirmed` before a removal by filter, and `removed` before a deletion."""


class CountedTenants(NameFilter):
    counted: str = Field(max_length=200)
    """From a count with the same filter. Tenants that were made since then are left alone."""


class Pattern(Request):
    pattern: str = Field(max_length=256)


@dataclass(frozen=True)
class TopicContents:
    topic: str
    most_records: int | None  # None if there is no such topic
    archived_events: int | None  # a tenant's


@dataclass(frozen=True)
class TenantRemoved:
    name: str
    closed_account: str | None
    topic_deleted: bool
    canceled_messages: int

    def summary(self) -> str:
        topic = "deleted" if self.topic_deleted else "kept"
        return f"Removed {self.name}. Its topic is {topic}.{_canceled(self.canceled_messages)}"


@dataclass(frozen=True)
class TenantCount:
    count: int
    examples: list[str]
    counted: str


@dataclass(frozen=True)
class TenantsRemoved:
    removed: int
    canceled_messages: int
    blocked: str | None

    def summary(self) -> str:
        places = (
            f"Tags that match {self.blocked} make no more tenants."
            if self.blocked
            else "Their places under the cap stay taken until they are deleted."
        )
        mail = _canceled(self.canceled_messages)
        return f"Removed {_some(self.removed)}.{mail} {places}"


@dataclass(frozen=True)
class TenantsDeleted:
    deleted: int
    examples: list[str]

    def summary(self) -> str:
        names = ", ".join(self.examples) + (", ..." if self.deleted > len(self.examples) else "")
        return f"Deleted {_some(self.deleted)} for good{names and ': '}{names}"


@dataclass(frozen=True)
class Unblocked:
    pattern: str

    def summary(self) -> str:
        return f"Tags that match {self.pattern} make tenants again."


@query("tenants:read")
def count_tenant_data(context: Context, request: TenantName) -> TopicContents:
    """Count what deleting a tenant's topic would delete, and what the archive would keep."""
    db, topic = context.db, Topics(context.settings).of_tenant(request.name)
    everything = replay_store.draft(db, replay_store.Selection(tenant=request.name))
    archived = sum(replay_store.count_remaining(db, everything).values())
    return TopicContents(topic, most_records(Cluster(context.settings), topic), archived)


@change("tenants:write", "Remove a tenant")
def remove_tenant(context: Context, request: RemoveTenant) -> TenantRemoved:
    """Cut a tenant off, revoke its keys, cancel its waiting mail and route nothing more to it."""
    db, name = context.db, request.name
    tenant = stored_tenant(db, name)
    if tenant.account:
        Access(context.settings).close_account(tenant.account)
    with changing_rules(db):
        if not (tenant.removed or tenants.replace_account(db, tenant, None)):
            raise changed_meanwhile(name)
        if tenant.removed and not stored_tenant(db, name).removed:
            raise changed_meanwhile(name)
        tenants.mark_removed(db, [name], holding_places=False)
        tenants.disown(db, name, None, request.as_of)
        revoke_keys_of(db, name)
        portal.revoke(db, [name])
        had_endpoints = endpoints.disable_removed(db, tenants=[name])
    canceled = cancel_of_removed_tenants(db)
    if had_endpoints:
        leases.await_pushers(db)
    if request.delete_data:
        _delete(context, [name], for_good=False)
    return TenantRemoved(name, tenant.account, request.delete_data, canceled)


@query("tenants:read")
def count_tenants(context: Context, request: CountTenants) -> TenantCount:
    """Count the tenants that a removal or a deletion by filter would take."""
    if request.state == "unconfirmed":
        # Not knowing who reads their topic, we would count real tenants among the junk.
        lag.measure(context.db, context.settings, 0)
    chosen = _choose(context, request, request.state)
    return TenantCount(len(chosen), [entry.name for entry in chosen[:_EXAMPLES]], _seal(chosen))


@change("tenants:write", "Remove tenants by filter")
def remove_tenants(context: Context, request: CountedTenants) -> TenantsRemoved:
    """Remove the unconfirmed tenants that were counted, and cancel their waiting mail.

    New names that fit `match` are blocked. Without `match`, nothing tells more junk from a real
    tenant, so the removed keep their places under the cap until they are deleted.
    """
    db = context.db
    with changing_rules(db):
        names = _counted(context, request, "unconfirmed")
        tenants.mark_removed(db, names, holding_places=not request.match)
        portal.revoke(db, names)
        endpoints.disable_removed(db, tenants=names)
        if request.match:
            blocked_names.block(db, request.match)
    return TenantsRemoved(len(names), cancel_of_removed_tenants(db), request.match)


@change("tenants:write", "Delete a tenant")
def delete_tenant(context: Context, request: TenantName) -> TenantsDeleted:
    """Delete a removed tenant and its topic for good. The archive keeps its events."""
    if not stored_tenant(context.db, request.name).removed:
        raise RefusedError("conflict", f"{request.name} is in use. Remove it first.")
    return _delete(context, [request.name], for_good=True)


@change("tenants:write", "Delete tenants by filter")
def delete_tenants(context: Context, request: CountedTenants) -> TenantsDeleted:
    """Delete the removed tenants that were counted, and their topics, for good."""
    return _delete(context, _counted(context, request, "removed"), for_good=True)


@query("tenants:read")
def list_blocked_names(context: Context, request: PageRequest) -> Page[BlockedPattern]:
    """List the patterns for names that a tag makes no tenant of."""
    return request.page_among(blocked_names.patterns(context.db), lambda row: row.pattern, str)


@change("tenants:write", "Unblock tenants' names")
def unblock_names(context: Context, request: Pattern) -> Unblocked:
    """Let tags that match a blocked pattern make tenants again."""
    if not blocked_names.unblock(context.db, request.pattern):
        raise no_such("blocked pattern", request.pattern)
    return Unblocked(request.pattern)


def most_records(cluster: Cluster, topic: str) -> int | None:
    """An upper bound, since the end of each transaction takes an offset too."""
    if topic not in cluster.partition_counts():
        return None
    ends = cluster.state_of(topic).ends
    return sum(ends.values()) - sum(cluster.starts(topic, ends).values())


def _choose(context: Context, request: NameFilter, state: _State) -> list[Entry]:
    return [
        entry
        for entry in entries_for(context)
        if request.takes(entry)
        and (entry.removed if state == "removed" else not (entry.removed or entry.confirmed))
    ]


def _seal(chosen: Sequence[Entry]) -> str:
    """Name a set of tenants by when its newest was made, and by a digest of their names."""
    digest = hashlib.sha256("\0".join(entry.name for entry in chosen).encode()).hexdigest()
    return f"{max((_made(entry) for entry in chosen), default=0)}-{digest[:32]}"


def _made(entry: Entry) -> int:
    return (entry.created_at - datetime.fromisoformat("1970-01-01T00:00Z")) // timedelta.resolution


def _counted(context: Context, request: CountedTenants, state: _State) -> list[str]:
    newest = request.counted.partition("-")[0]
    cutoff = int(newest) if newest.isdecimal() else 0
    chosen = [entry for entry in _choose(context, request, state) if _made(entry) <= cutoff]
    if _seal(chosen) != request.counted:
        raise RefusedError(
            "conflict",
            "These are not the tenants that were counted, so nothing was changed. Count again.",
            field="counted",
        )
    return [entry.name for entry in chosen]


def _delete(context: Context, names: Sequence[str], *, for_good: bool) -> TenantsDeleted:
    """Delete the topics of those that are still removed, and perhaps the tenants too."""
    db, cluster, deleted = context.db, Cluster(context.settings), []
    topic_of = Topics(context.settings).of_tenant
    _require_no_running_merge(context, names if for_good else [])
    cancel_of_removed_tenants(db)  # Later nothing would say that this mail must not leave.
    for start in range(0, len(names), _AT_ONCE):
        with pausing_router(db):
            found = tenants.find(db, names[start : start + _AT_ONCE])
            part = sorted(name for name, tenant in found.items() if tenant.removed)
            for name in part:
                replay_store.abandon(db, tenant=name)
            _delete_topics(cluster, set(map(topic_of, part)))
            with changing_rules(db):
                for name in (gone := part if for_good else []):
                    merges.end(db, name)
                tenants.delete(db, gone)
                journeys.delete_data_of(db, gone)
                delete_pauses_of(db, gone)
        deleted += part
    return TenantsDeleted(len(deleted), deleted[:_EXAMPLES])


def _require_no_running_merge(context: Context, names: Sequence[str]) -> None:
    for name, merge in merges.all_merges(context.db).items():
        if name in names and merge.job_id:
            reach = context.caller.reach
            if list(jobs.list_jobs(context.db, 1, reach, job_id=merge.job_id, state="running")):
                message = f"The job {merge.job_id} is still merging {name}. Wait for it to end."
                raise RefusedError("conflict", message)


def _delete_topics(cluster: Cluster, topics: set[str]) -> None:
    if existing := topics & cluster.partition_counts().keys():
        with cluster.explaining():
            for answer in cluster.admin.delete_topics([*existing], operation_timeout=30).values():
                answer.result()
        await_kafka(lambda: existing.isdisjoint(cluster.partition_counts()), "delete the topics")


def _some(count: int) -> str:
    return f"{count:,} tenant{'' if count == 1 else 's'}"


def _canceled(count: int) -> str:
    return f" Canceled {count:,} of the messages that had not left." if count else ""
