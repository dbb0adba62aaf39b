"""Looking at tenants: who they are, whether they are confirmed, and how far behind they read."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import Field

from sendtrail.domain.routing import default_tenant, merges
from sendtrail.domain.tenants import directory, lag
from sendtrail.domain.tenants.directory import Entry
from sendtrail.domain.tenants.groups import Group
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.errors import SendtrailError
from sendtrail.infra.kafka.topics import Topics
from sendtrail.infra.settings import Format
from sendtrail.operations.caller import Context, no_such
from sendtrail.operations.operation import Request, Time, query
from sendtrail.operations.paging import Page, PageRequest

Name = Annotated[str, Field(max_length=256)]
_RECENT_SECONDS = 15


class NameFilter(Request):
    match: str | None = Field(None, min_length=1, max_length=256)
    """A pattern for the whole name, in which * is any text and ? is one character."""
    since: Time | None = None
    """Only tenants that were made at or after this time."""
    until: Time | None = None
    """Only tenants that were made before this time."""

    def takes(self, entry: Entry) -> bool:
        return (
            (self.match is None or fnmatchcase(entry.name, self.match))
            and (self.since is None or entry.created_at >= self.since)
            and (self.until is None or entry.created_at < self.until)
        )


class WithLag(Request):
    max_lag_age: int = Field(_RECENT_SECONDS, ge=0, le=lag.STALE_SECONDS)
    """Lag that is older than this many seconds is measured again, which takes a second or so.
    A key that is bound to a tenant gets no less than the default."""


class ListTenants(PageRequest, NameFilter, WithLag):
    confirmed: bool | None = None
    removed: bool | None = None


class GetTenant(WithLag):
    name: Name


@dataclass(frozen=True)
class TenantDetails:
    name: str
    topic: str
    format: Format
    domains: list[str]
    account: str | None
    removed: bool
    confirmed: bool  # False if only a tag made it
    resembles: str | None  # the tenant that an unconfirmed one may be a slip for
    merged_into: str | None
    created_at: datetime
    lag: int | None  # of the group that is furthest behind; None if there is none, or unknown
    groups: list[Group] | None  # None if unknown
    lag_measured_at: datetime | None

    def describe_state(self) -> str | None:
        states = [
            "removed" if self.removed else None if self.confirmed else "unconfirmed",
            self.merged_into and f"merged into {self.merged_into}",
            self.resembles and f"resembles {self.resembles}",
        ]
        return ", ".join(filter(None, states)) or None

    def describe_lag(self) -> str | None:
        """Return None if the tenant has no consumer."""
        if self.lag is None:
            return None if self.groups == [] else "unknown"
        return f"{'' if all(group.exact for group in self.groups or ()) else 'about '}{self.lag:,}"


@query("tenants:read", for_tenants=True)
def list_tenants(context: Context, request: ListTenants) -> Page[TenantDetails]:
    """List the tenants by name, with those that only a tag made and those that were removed."""
    after = request.last_key(str)
    if after is None:
        _refresh_lag(context, request.max_lag_age)
    everyone = entries_for(context)
    chosen = [
        entry
        for entry in everyone
        if (after is None or entry.name > after)
        and request.takes(entry)
        and request.confirmed in (None, entry.confirmed)
        and request.removed in (None, entry.removed)
    ]
    return request.page(lambda most: _detail(context, chosen[:most], everyone), lambda t: t.name)


@query("tenants:read", for_tenants=True)
def get_tenant(context: Context, request: GetTenant) -> TenantDetails:
    """Return a tenant, with how many events each of its consumer groups has yet to read."""
    context.caller.narrow(request.name)
    _refresh_lag(context, request.max_lag_age)
    everyone = entries_for(context)
    for tenant in _detail(context, [e for e in everyone if e.name == request.name], everyone):
        return tenant
    raise no_such("tenant", request.name)


@query("tenants:read", for_tenants=True)
def list_tenant_names(context: Context, request: Request) -> list[str]:
    """List only the names, for which Kafka need not be asked."""
    return [entry.name for entry in directory.entries(context.db, context.caller.reach)]


def entries_for(context: Context) -> list[Entry]:
    """A person chose the default tenant and both sides of a merge, so they are confirmed too."""
    merged = merges.targets(context.db)
    chosen = {default_tenant.current(context.db), *merged, *merged.values()}
    return [
        replace(entry, confirmed=True) if entry.name in chosen else entry
        for entry in directory.entries(context.db, context.caller.reach)
    ]


def _refresh_lag(context: Context, max_age: int) -> None:
    """If Kafka does not answer, the lag is unknown, and all else can still be told."""
    least = 0 if context.caller.reach is ALL_TENANTS else _RECENT_SECONDS
    with suppress(SendtrailError):
        lag.measure(context.db, context.settings, max(least, max_age))


def _detail(
    context: Context, shown: Sequence[Entry], everyone: Sequence[Entry]
) -> list[TenantDetails]:
    topics = list(map(Topics(context.settings).of_tenant, (entry.name for entry in shown)))
    merged = merges.targets(context.db) if context.caller.reach is ALL_TENANTS else {}
    resembled = directory.lookalikes(shown, [e for e in everyone if e.name not in merged])
    measured = lag.read(context.db, topics)
    by_topic = measured.by_topic if measured else {}
    return [
        TenantDetails(
            name=entry.name,
            topic=topic,
            format=entry.format,
            domains=entry.domains,
            account=entry.account,
            removed=entry.removed,
            confirmed=entry.confirmed,
            resembles=resembled.get(entry.name),
            merged_into=merged.get(entry.name),
            created_at=entry.created_at,
            lag=lag.worst(by_topic.get(topic)),
            groups=by_topic.get(topic),
            lag_measured_at=measured.measured_at if measured else None,
        )
        for entry, topic in zip(shown, topics, strict=True)
    ]
