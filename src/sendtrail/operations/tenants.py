"""Adding and changing tenants."""

import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from sendtrail.domain.addresses.normalizing import normal_domain
from sendtrail.domain.routing import merges, replay_store
from sendtrail.domain.routing.rules import changing_rules, pausing_router
from sendtrail.domain.tenants import handover
from sendtrail.domain.tenants import store as tenants
from sendtrail.domain.tenants.groups import read_groups
from sendtrail.domain.tenants.handover import Credentials
from sendtrail.domain.tenants.names import check_tenant_name, is_dotted
from sendtrail.domain.tenants.store import Tenant
from sendtrail.errors import RefusedError
from sendtrail.infra.database import Database, database_time
from sendtrail.infra.kafka.cluster import Cluster
from sendtrail.infra.kafka.topics import Topics
from sendtrail.infra.settings import Format, Settings
from sendtrail.operations.caller import Context, no_such
from sendtrail.operations.operation import Request, Time, change
from sendtrail.operations.replays import StartedReplay, count_rebuild, start_rebuild
from sendtrail.operations.tenant_lists import Name

_Domain = Annotated[str, Field(max_length=320)]


class TenantName(Request):
    name: Name


class NewAccount(TenantName):
    close_cluster: bool = False
    """End allow.everyone.if.no.acl.found for all accounts, if the cluster has it."""


class Backdated(TenantName):
    as_of: Time | None = None
    """After a restore, the time at which its domains had changed."""


class AddDomains(Backdated):
    domains: list[_Domain] = Field(default=[], max_length=1000)
    move_domain: bool = False
    """Take these domains from the tenants that own them."""
    share_domain: bool = False
    """Own them together with those tenants. Their untagged events are then unrouted."""

    @field_validator("domains")
    @classmethod
    def _are_domains(cls, given: list[str]) -> list[str]:
        for domain in (domains := list(dict.fromkeys(map(normal_domain, given)))):
            if len(domain) > 253 or not re.fullmatch(r"[a-z0-9_-]+(\.[a-z0-9_-]+)+", domain):
                raise ValueError(f"{domain!r} is not a domain such as mail.example.com")
        return domains

    @model_validator(mode="after")
    def _moves_or_shares(self) -> Self:
        if self.move_domain and self.share_domain:
            raise ValueError("Give `move_domain` or `share_domain`, not both")
        return self


class AddTenant(AddDomains, NewAccount):
    format: Format | None = None
    """By default the one that it has, or else the installation's."""
    rebuild: bool = False
    """Empty its topic, and start a job that refills it from the archive."""


class RebuildTenant(TenantName):
    format: Format | None = None
    """By default the one that it has."""


class DisownDomain(Backdated):
    domain: _Domain


@dataclass(frozen=True)
class TenantHandover(Credentials):
    """What the tenant's team needs."""

    name: str
    topic: str
    format: Format
    rebuild: StartedReplay | None = None

    def summary(self) -> str:
        is_new = "sasl.password" in (self.kafka or ())
        account = "a new account" if is_new else "no new account"
        rebuild = ["Emptied its topic.", self.rebuild.summary()] if self.rebuild else []
        return " ".join([f"{self.name} reads {self.topic}, with {account}.", *self.notes, *rebuild])


@dataclass(frozen=True)
class TenantChange:
    name: str
    outcome: str

    def summary(self) -> str:
        return self.outcome


@change("tenants:write", "Add a tenant")
def add_tenant(context: Context, request: AddTenant) -> TenantHandover:
    """Make a tenant's topic and Kafka account, or complete them. What it has already is kept."""
    name = request.name
    if not is_dotted(name):
        check_tenant_name(name, context.db, field="name")
    tenant, notes, rebuild = _provide(context, request)
    if is_dotted(name):
        notes.append("No tag can hold this name, so it gets only its domains' untagged events.")
    given = _hand_over(context, tenant, request)
    return replace(given, notes=notes + given.notes, rebuild=rebuild)


@change("tenants:write", "Make a tenant's account")
def make_account(context: Context, request: NewAccount) -> TenantHandover:
    """Give a tenant a Kafka account, unless it has one. Unlike adding, this revives no tenant."""
    _require_unmerged(context.db, request.name)
    return _hand_over(context, active_tenant(context.db, request.name), request)


@change("tenants:write", "Rebuild a tenant's topic")
def rebuild_tenant(context: Context, request: RebuildTenant) -> StartedReplay:
    """Empty a tenant's topic, and start a job that refills it from the archive.

    Its consumers must be stopped first, and then read from the start.
    """
    active_tenant(context.db, request.name)
    asked = AddTenant(name=request.name, format=request.format, rebuild=True)
    *_, rebuild = _provide(context, asked)
    assert rebuild
    return rebuild


@change("tenants:write", "Rotate a tenant's account")
def rotate_tenant(context: Context, request: NewAccount) -> TenantHandover:
    """Replace a tenant's Kafka account, and cut off the old one. Its groups keep their offsets."""
    tenant = active_tenant(context.db, request.name)
    topic = Topics(context.settings).of_tenant(tenant.name)
    record = partial(tenants.replace_account, context.db, tenant)
    given = handover.rotate(
        context.settings, topic, tenant.account, record, close_cluster=request.close_cluster
    )
    return TenantHandover(given.kafka, [], given.notes, tenant.name, topic, tenant.format)


@change("tenants:write", "Confirm a tenant")
def confirm_tenant(context: Context, request: TenantName) -> TenantChange:
    """Say that a tenant which a tag made is real, without giving it an account."""
    with changing_rules(context.db):  # so that no removal by filter takes it meanwhile
        tenants.confirm(context.db, [active_tenant(context.db, request.name).name])
    return TenantChange(request.name, f"Confirmed {request.name}.")


@change("tenants:write", "Give a tenant domains")
def add_domains(context: Context, request: AddDomains) -> TenantChange:
    """Give a tenant domains, whose untagged events are then its own."""
    if not request.domains:
        raise RefusedError("invalid_request", "`domains` is required.", field="domains")
    with changing_rules(context.db):
        active_tenant(context.db, request.name)
        _check_domains(context.db, request)
        notes = _give_domains(context.db, request)
    owns = f"{request.name} owns {', '.join(request.domains)}."
    return TenantChange(request.name, " ".join([owns, *notes]))


@change("tenants:write", "Take a domain from a tenant")
def disown_domain(context: Context, request: DisownDomain) -> TenantChange:
    """End a tenant's ownership of a domain, for events that are received from now on."""
    name, domain = request.name, normal_domain(request.domain)
    with changing_rules(context.db):
        stored_tenant(context.db, name)
        if not tenants.disown(context.db, name, domain, request.as_of):
            raise RefusedError("not_found", f"{name} does not own {domain!r}.")
    return TenantChange(name, f"{name} no longer owns {domain}.")


def stored_tenant(db: Database, name: str) -> Tenant:
    if tenant := tenants.find(db, [name]).get(name):
        return tenant
    raise no_such("tenant", name)


def active_tenant(db: Database, name: str) -> Tenant:
    if (tenant := stored_tenant(db, name)).removed:
        raise RefusedError("conflict", f"{name} was removed. Add it again first.")
    return tenant


def delete_topic(db: Database, cluster: Cluster, topic: str, **selected: str) -> None:
    replay_store.abandon(db, **selected)  # Resumed, a replay would leave out what is deleted here.
    cluster.delete_topic(topic)


def _provide(
    context: Context, request: AddTenant
) -> tuple[Tenant, list[str], StartedReplay | None]:
    """Make the tenant, its topic and its domains. Return it, notes on those, and any rebuild."""
    db, settings, name = context.db, context.settings, request.name
    topics, cluster = Topics(settings), Cluster(settings)
    topic = topics.of_tenant(name)
    events = 0
    if request.rebuild:  # All that can refuse it comes before the topic is deleted.
        events = count_rebuild(context, name)
        _require_no_consumer(settings, topic)
    with pausing_router(db):
        tenant = tenants.find(db, [name]).get(name, Tenant(name, settings.format))
        _require_unmerged(db, name)
        _check_domains(db, request)
        if request.rebuild:
            delete_topic(db, cluster, topic, tenant=name)
        elif request.format not in (None, tenant.format) and cluster.was_written_to(topic):
            raise RefusedError(
                "conflict",
                f"{topic} has {tenant.format} records, and a topic never holds two formats. "
                "To empty it and refill it from the archive, give `rebuild` too.",
                field="format",
            )
        cluster.require_topics([topics.output_spec(topic)])
        tenant = replace(tenant, format=request.format or tenant.format, removed=False)
        with changing_rules(db):
            tenants.save(db, tenant)
            tenants.confirm(db, [name])
            notes = _give_domains(db, request)
            rebuild = start_rebuild(context, name, events) if request.rebuild else None
    return tenant, notes, rebuild


def _hand_over(context: Context, tenant: Tenant, request: NewAccount) -> TenantHandover:
    settings = context.settings
    topic = Topics(settings).of_tenant(tenant.name)
    if tenant.account:
        given = Credentials(None, [], ["It keeps its account. For a new password, rotate it."])
    else:
        record = partial(tenants.replace_account, context.db, tenant)
        given = handover.issue(settings, topic, record, close_cluster=request.close_cluster)
    return TenantHandover(
        given.kafka, given.acls_to_make, given.notes, tenant.name, topic, tenant.format
    )


def _require_unmerged(db: Database, name: str) -> None:
    if into := merges.targets(db).get(name):
        raise RefusedError("conflict", f"{name} was merged into {into}, which gets its events.")


def _require_no_consumer(settings: Settings, topic: str) -> None:
    for group in read_groups(settings, topic).get(topic, []):
        if group.running:
            raise RefusedError(
                "conflict",
                f"Stop the consumers of {group.name} first: they would carry their offsets over to "
                "the new topic, and skip that many events. One that was killed counts for up to "
                "a minute.",
            )


def _check_domains(db: Database, request: AddDomains) -> None:
    if request.move_domain or request.share_domain:
        return
    has = {o.domain for o in tenants.ownerships(db) if o.tenant == request.name and not o.until}
    for domain in request.domains:
        others = tenants.other_owners(db, request.name, domain, request.as_of)
        if others and domain not in has:
            raise RefusedError(
                "conflict",
                f"{domain} belongs to {', '.join(others)}, so nothing was changed. Give "
                f"`move_domain` to move it to {request.name}, or `share_domain` to let both send "
                "from it, which leaves its untagged events unrouted.",
                field="domains",
            )


def _give_domains(db: Database, request: AddDomains) -> list[str]:
    """Return what that means for other tenants."""
    # One time for both sides of a move, so that no event falls between them.
    at, notes = min(filter(None, [request.as_of, database_time(db)])), []
    for domain in request.domains:
        others = ", ".join(tenants.other_owners(db, request.name, domain, at))
        if others and request.move_domain:
            tenants.take_from_others(db, request.name, domain, at)
            notes.append(f"Moved {domain} from {others}.")
        elif others:
            notes.append(f"{domain} also belongs to {others}, so its untagged events are unrouted.")
        tenants.own(db, request.name, domain, at)
    return notes
