"""Whether the broker keeps tenants apart."""

from collections.abc import Iterator

from sendtrail.domain.health.findings import Finding
from sendtrail.domain.routing.routes import all_routes
from sendtrail.domain.tenants import store as tenants
from sendtrail.domain.tenants.accounts import Access, UnmanagedError
from sendtrail.domain.tenants.acls import (
    CLUSTER,
    EVERYONE,
    NAMED_RESOURCES,
    Acl,
    prefix_acls_by_hand,
    reader_acls,
    service_principals,
)
from sendtrail.infra.invocation import command
from sendtrail.infra.kafka.topics import Topics
from sendtrail.infra.migrations import connect_migrated
from sendtrail.infra.settings import Settings


def check_isolation(settings: Settings) -> Iterator[Finding]:
    passed = Finding(
        "isolation", "ok", f"{settings.topic_prefix}.* is closed to all but the services."
    )
    yield from list(_isolation(settings)) or [passed]


def _isolation(settings: Settings) -> Iterator[Finding]:
    prefix = f"{settings.topic_prefix}."
    try:
        acls = Access(settings).acls()
    except UnmanagedError as refusal:
        if refusal.unguarded:
            cure = "Turn on authentication and an authorizer in Kafka, then run init."
            yield Finding(
                "isolation", "failed", "Kafka has no authorizer: all topics are open.", cure
            )
        else:
            cure = "Check that these exist:\n" + "\n".join(prefix_acls_by_hand(settings))
            yield Finding("isolation", "warning", f"The ACLs cannot be read: {refusal}", cure)
        return
    if uncovered := [r for r in NAMED_RESOURCES if not any(a.covers(r, prefix) for a in acls)]:
        kinds = ", ".join(resource.lower().replace("_", " ") for resource in uncovered)
        detail = f"No ACL covers {prefix}* ({kinds}), which may leave it open to every account."
        yield Finding("isolation", "failed", detail, command("init", data_dir=settings.data_dir))
    yield from _stray_grants(settings, acls)
    if Acl(EVERYONE, "ALL", "BROKER", CLUSTER) in acls:
        detail = (
            "Every account but the tenants' may manage the cluster, and so grant itself access."
        )
        cure = f"Give brokers and administrators their own ACLs, then remove that of {EVERYONE}."
        yield Finding("isolation", "warning", detail, cure)


def _stray_grants(settings: Settings, acls: list[Acl]) -> Iterator[Finding]:
    topics, services = Topics(settings), service_principals(settings)
    with connect_migrated(settings) as db:
        expected = {
            acl
            for tenant in tenants.find(db).values()
            if tenant.account
            for acl in reader_acls(f"User:{tenant.account}", topics.of_tenant(tenant.name))
        } | {
            acl
            for route in all_routes(db).values()
            if route.account
            for acl in reader_acls(f"User:{route.account}", topics.of_route(route.name))
        }
    for acl in acls:
        grants = acl.permission == "ALLOW" and acl.touches(f"{settings.topic_prefix}.")
        if grants and acl not in expected and acl.principal not in services:
            # Any other principal was let in by name, so presumably on purpose.
            leak = acl.principal == EVERYONE or acl.principal.startswith(
                tuple(f"User:{prefix}" for prefix in topics.output_prefixes)
            )
            yield Finding(
                "isolation",
                "failed" if leak else "warning",
                f"{acl.principal} may {acl.operation.lower()} {acl.resource.lower()} {acl.name}.",
                "Unless that is meant: kafka-acls.sh "
                + acl.as_options().replace("--add", "--remove", 1),
            )
