"""The store of tenants and of the domains that they own."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from datetime import datetime

from sendtrail.domain.tenants.tenancy import Ownership
from sendtrail.infra.database import Database, advisory_lock, transaction
from sendtrail.infra.settings import Format


@dataclass(frozen=True)
class Tenant:
    name: str
    format: Format
    account: str | None = None  # its Kafka user, if we manage one
    removed: bool = False  # The row stays, so that the tenant does not come back on sight.


def admit(db: Database, names: Sequence[str], cap: int, format: Format) -> dict[str, Tenant]:
    """Register new names, first come first served up to the cap. Return all that are known."""
    with transaction(db):
        advisory_lock(db, "tenants")
        db.execute(
            """
            INSERT INTO sendtrail.tenants (name, format)
            SELECT name, %s FROM unnest(%s::text[]) WITH ORDINALITY AS seen (name, turn)
            WHERE NOT EXISTS (SELECT FROM sendtrail.tenants WHERE tenants.name = seen.name)
            ORDER BY turn
            LIMIT greatest(0, %s - (SELECT count(*) FROM sendtrail.tenants WHERE NOT removed))
            """,
            [format, list(names), cap],
        )
        return find(db, names)


def find(db: Database, names: Sequence[str] | None = None) -> dict[str, Tenant]:
    """Return the named tenants, or all."""
    query = "SELECT name, format, account, removed FROM sendtrail.tenants"
    if names is None:
        rows = db.execute(f"{query} ORDER BY name")
    else:
        rows = db.execute(f"{query} WHERE name = ANY(%s)", [list(names)])
    return {row[0]: Tenant(*row) for row in rows}


def save(db: Database, tenant: Tenant) -> None:
    db.execute(
        """
        INSERT INTO sendtrail.tenants (name, format, account, removed) VALUES (%s, %s, %s, %s)
        ON CONFLICT (name) DO UPDATE SET (format, account, removed)
            = (excluded.format, excluded.account, excluded.removed)
        """,
        astuple(tenant),
    )


def replace_account(db: Database, tenant: Tenant, account: str | None) -> bool:
    """Record a new account, unless the tenant was changed since it was read."""
    replaced = db.execute(
        """
        UPDATE sendtrail.tenants SET account = %s
        WHERE name = %s AND account IS NOT DISTINCT FROM %s AND NOT removed
        """,
        [account, tenant.name, tenant.account],
    )
    return replaced.rowcount > 0


def ownerships(db: Database) -> list[Ownership]:
    query = "SELECT domain, tenant, since, until FROM sendtrail.domains ORDER BY domain, since"
    return [Ownership(*row) for row in db.execute(query)]


def own(db: Database, tenant: str, domain: str, at: datetime | None = None) -> None:
    db.execute(
        """
        INSERT INTO sendtrail.domains (domain, tenant, since)
        VALUES (%s, %s, least(%s, clock_timestamp()))
        ON CONFLICT (domain, tenant) WHERE until IS NULL DO NOTHING
        """,
        [domain, tenant, at],
    )


def disown(db: Database, tenant: str, domain: str | None, at: datetime | None) -> bool:
    """End the tenant's ownership of one domain, or of all. Return whether there was any."""
    ended = db.execute(
        """
        UPDATE sendtrail.domains SET until = least(%s, clock_timestamp())
        WHERE tenant = %s AND domain = coalesce(%s, domain) AND until IS NULL
        """,
        [at, tenant, domain],
    )
    return ended.rowcount > 0
