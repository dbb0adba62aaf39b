"""Tenants, domains and routes as the running services see them.

Locks order changes and batches. A change waits for the batches that hold the old rules and is
dated after them, so all services judge an event alike, and no record in an old format or for a
removed tenant is written once the change has committed.

There are two, so that sends never wait on Kafka. Only `routing` is ever held across a call to
Kafka, and only the router waits for it. A change asks for `rules` once it has `routing`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

import structlog

from sendtrail.domain.erasure.store import last_erasure
from sendtrail.domain.routing import default_tenant, merges, routes
from sendtrail.domain.routing.routes import Route
from sendtrail.domain.tenants import store as tenants
from sendtrail.domain.tenants.tenancy import Tenancy
from sendtrail.infra.database import Database, advisory_lock, transaction
from sendtrail.infra.installation import read_installation
from sendtrail.infra.settings import Format

log = structlog.get_logger()


@dataclass(frozen=True)
class Rules:
    version: int
    tenancy: Tenancy
    routes: list[Route]
    unrouted_format: Format
    last_erasure: datetime | None


class RuleBook:
    def __init__(self, tenant_tag: str) -> None:
        self._tenant_tag = tenant_tag
        self._rules: Rules | None = None

    def current(self, db: Database) -> Rules:
        """Return the rules, which cannot change until the caller's transaction ends.

        That transaction must not call Kafka.
        """
        advisory_lock(db, "rules", shared=True)
        return self._read(db)

    def for_routing(self, db: Database) -> Rules:
        """The same for the router, which calls Kafka meanwhile."""
        advisory_lock(db, "routing", shared=True)
        return self._read(db)

    def _read(self, db: Database) -> Rules:
        [[version]] = db.execute("SELECT version FROM sendtrail.rules_version")
        if not self._rules or self._rules.version != version:
            self._rules = Rules(
                version,
                self._read_tenancy(db),
                [route for route in routes.all_routes(db).values() if not route.removed],
                read_installation(db).format,
                last_erasure(db),
            )
        return self._rules

    def _read_tenancy(self, db: Database) -> Tenancy:
        return Tenancy(
            self._tenant_tag,
            tenants.ownerships(db),
            merges=merges.all_merges(db),
            defaults=default_tenant.history(db),
            removed={name for name, tenant in tenants.find(db).items() if tenant.removed},
        )


class DefaultTenantSetting:
    """Stores a process's SENDTRAIL_DEFAULT_TENANT, once, so that replicas cannot take turns.

    The router's decides. Another service's counts only until a router has started.
    """

    def __init__(self, tenant: str | None, *, decides: bool = False) -> None:
        self._tenant, self._decides, self._is_stored = tenant, decides, False

    def store(self, db: Database) -> None:
        if self._is_stored:
            return
        if self._is_news(db):
            with changing_rules(db):
                if self._is_news(db):
                    default_tenant.record(db, self._tenant)
                    log.info("default_tenant_set", tenant=self._tenant)
        elif self._tenant and self._tenant != (stored := default_tenant.current(db)):
            log.warning("default_tenant_differs", setting=self._tenant, in_use=stored)
        self._is_stored = True

    def _is_news(self, db: Database) -> bool:
        if history := default_tenant.history(db):
            return self._decides and history[0][1] != self._tenant
        return self._decides or self._tenant is not None


@contextmanager
def pausing_router(db: Database) -> Iterator[None]:
    """Run a transaction for a change's calls to Kafka, with `changing_rules` as its last step.

    Should the lock lapse, the transaction ends with it, and the change is not made.
    """
    with transaction(db):
        advisory_lock(db, "routing")
        # Longer than Kafka may take to delete a topic and make it again.
        db.execute("SET LOCAL idle_in_transaction_session_timeout = '3min'")
        yield


@contextmanager
def changing_rules(db: Database, *, affects_routing: bool = True) -> Iterator[None]:
    """Run a change as one transaction. Sends wait meanwhile: keep it short, and call no Kafka."""
    with transaction(db):
        if affects_routing:
            advisory_lock(db, "routing")
        advisory_lock(db, "rules")
        yield
        # From a sequence, so that no number comes twice.
        db.execute("UPDATE sendtrail.rules_version SET version = DEFAULT")
