"""Adding, changing and removing tenants."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from sendtrail.domain.access.keys import revoke_keys_of
from sendtrail.domain.routing import replay_store
from sendtrail.domain.routing.rules import changing_rules, pausing_router
from sendtrail.domain.sending.messages import cancel_of_removed_tenants
from sendtrail.domain.tenants import store as tenants
from sendtrail.domain.tenants.accounts import (
    Access,
    UnmanagedError,
    address_notes,
    client_properties,
)
from sendtrail.domain.tenants.acls import group_prefix, reader_acls
from sendtrail.domain.tenants.store import Tenant
from sendtrail.errors import SendtrailError
from sendtrail.infra.database import Database
from sendtrail.infra.invocation import command
from sendtrail.infra.kafka.cluster import Cluster
from sendtrail.infra.kafka.topics import Topics
from sendtrail.infra.settings import Format, Settings
from sendtrail.infra.text import normal_domain, storable


@dataclass(frozen=True)
class Listed:
    name: str
    topic: str
    format: Format
    domains: list[str]
    account: str | None
    removed: bool


@dataclass(frozen=True)
class Handover:
    """What the tenant's team needs."""

    name: str
    topic: str
    format: Format
    kafka: dict[str, str] | None  # None if it has them already: the password is not kept
    acls_to_make: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def list_tenants(db: Database, settings: Settings) -> list[Listed]:
    domains: dict[str, list[str]] = {}
    for owned in tenants.ownerships(db):
        if not owned.until:
            domains.setdefault(owned.tenant, []).append(owned.domain)
    topic_of = Topics(settings).of_tenant
    return [
        Listed(name, topic_of(name), t.format, domains.get(name, []), t.account, t.removed)
        for name, t in tenants.find(db).items()
    ]


def add_tenant(
    db: Database,
    settings: Settings,
    name: str,
    *,
    domains: Sequence[str] = (),
    format: Format | None = None,
    empty_topic: bool = False,
    close_cluster: bool = False,
    as_of: datetime | None = None,
) -> Handover:
    """Make or complete a tenant. Safe to repeat: what it has already is kept."""
    if not name or storable(name) != name:
        raise SendtrailError("A tenant's name is its tag's value: 1 to 256 characters of text.")
    domains = [_checked_domain(domain) for domain in domains]
    topics, cluster = Topics(settings), Cluster(settings)
    topic = topics.of_tenant(name)
    if empty_topic and (running := Access(settings).running_groups(topic)):
        raise SendtrailError(
            f"Stop the consumers of {running[0]} first: they would carry their offsets over to the "
            "new topic, and skip that many events. One that was killed counts for up to a minute."
        )
    with pausing_router(db):
        tenant = tenants.find(db, [name]).get(name, Tenant(name, settings.format))
        if empty_topic:
            _delete_topic(db, settings, name)
        elif format and format != tenant.format and cluster.was_written_to(topic):
            again = ("tenants", "add", name, "--format", format, "--rebuild")
            raise SendtrailError(
                f"{topic} has {tenant.format} records, and a topic never holds two formats. "
                f"To rebuild it from the archive:\n  {command(*again, data_dir=settings.data_dir)}"
            )
        cluster.require_topics([topics.output_spec(topic)])
        tenant = replace(tenant, format=format or tenant.format, removed=False)
        with changing_rules(db):
            tenants.save(db, tenant)
            for domain in domains:
                tenants.own(db, name, domain, as_of)
    notes = [
        f"{owned.domain} also belongs to {owned.tenant}, so its untagged events are unrouted."
        for owned in tenants.ownerships(db)
        if owned.domain in domains and owned.tenant != name and not owned.until
    ]
    if tenant.account:
        rotate = command("tenants", "rotate", name, data_dir=settings.data_dir)
        notes.append(f"It keeps its account. For a new password, run:\n  {rotate}")
        return Handover(name, topic, tenant.format, None, notes=notes)
    notes += address_notes(settings)
    try:
        return replace(_issue_account(db, settings, tenant, close_cluster), notes=notes)
    except UnmanagedError as refusal:
        acls = [acl.as_options() for acl in reader_acls("User:ACCOUNT", topic)]
        notes.append(f"Its events are routed, but Kafka lets us make no account: {refusal}")
        kafka = client_properties(settings, None) | _reading_properties(topic)
        return Handover(name, topic, tenant.format, kafka, acls, notes)


def rotate_tenant(db: Database, settings: Settings, name: str) -> Handover:
    """Replace the tenant's account. Its groups keep their offsets."""
    tenant = _existing(db, name)
    if tenant.removed:
        raise SendtrailError(f"{name} was removed. Add it again to give it an account.")
    if tenant.account:
        Access(settings).close_account(tenant.account)
    handover = _issue_account(db, settings, tenant, close_cluster=False)
    return replace(handover, notes=address_notes(settings))


def remove_tenant(
    db: Database, settings: Settings, name: str, *, delete_data: bool, as_of: datetime | None = None
) -> tuple[Tenant, int]:
    """Stop routing to the tenant, cut it off and cancel its waiting mail.

    Return it as it was, and the number of messages.
    """
    tenant = _existing(db, name)
    if tenant.account:
        Access(settings).close_account(tenant.account)
    with changing_rules(db):
        if not (tenant.removed or tenants.replace_account(db, tenant, None)):
            raise _changed_meanwhile(name)
        tenants.save(db, replace(tenant, account=None, removed=True))
        tenants.disown(db, name, None, as_of)
        revoke_keys_of(db, name)
    canceled = cancel_of_removed_tenants(db)
    if delete_data:
        _delete_topic(db, settings, name)
    return tenant, canceled


def disown_domain(db: Database, name: str, domain: str, as_of: datetime | None) -> None:
    with changing_rules(db):
        if not tenants.disown(db, _existing(db, name).name, normal_domain(domain), as_of):
            raise SendtrailError(f"{name} does not own {domain}.")


def _delete_topic(db: Database, settings: Settings, name: str) -> None:
    replay_store.abandon(db, tenant=name)  # Resumed, it would leave out what is deleted here.
    Cluster(settings).delete_topic(Topics(settings).of_tenant(name))


def _issue_account(
    db: Database, settings: Settings, tenant: Tenant, close_cluster: bool
) -> Handover:
    topic, access = Topics(settings).of_tenant(tenant.name), Access(settings)
    account = access.open_account(topic, close_cluster=close_cluster)
    # An account that is not on record could never be revoked.
    if not tenants.replace_account(db, tenant, account.name):
        access.close_account(account.name)
        raise _changed_meanwhile(tenant.name)
    kafka = client_properties(settings, account) | _reading_properties(topic)
    return Handover(tenant.name, topic, tenant.format, kafka)


def _changed_meanwhile(name: str) -> SendtrailError:
    return SendtrailError(f"Another command changed {name} meanwhile. Try again.")


def _reading_properties(topic: str) -> dict[str, str]:
    return {
        "group.id": f"{group_prefix(topic)}main",
        # Clients' defaults would repeat events, or skip them.
        "isolation.level": "read_committed",
        "auto.offset.reset": "earliest",
    }


def _existing(db: Database, name: str) -> Tenant:
    if tenant := tenants.find(db, [name]).get(name):
        return tenant
    raise SendtrailError(f"There is no tenant {name!r}.")


def _checked_domain(domain: str) -> str:
    domain = normal_domain(domain)
    if len(domain) > 253 or not re.fullmatch(r"[a-z0-9_-]+(\.[a-z0-9_-]+)+", domain):
        raise SendtrailError(f"{domain!r} is not a domain such as mail.example.com.")
    return domain
