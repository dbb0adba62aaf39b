"""The store of tenants and of the domains that they own."""

from collections.abc import Collection, Sequence
from dataclasses import astuple, dataclass
from datetime import datetime

from sendtrail.domain.tenants import blocked_names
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
    """Register new names, first come first served up to the cap. Return all that are known.

    A blocked name is returned as removed. One that has an API key is neither blocked nor capped.
    """
    with transaction(db):
        advisory_lock(db, "tenants")
        known = find(db, names)
        if not (new := [name for name in names if name not in known]):
            return known
        admitted, blocked = _admission(db, new, cap)
        db.execute(
            """
            INSERT INTO sendtrail.tenants (name, format) SELECT unnest(%s::text[]), %s
            ON CONFLICT DO NOTHING
            """,
            [admitted, format],
        )
        return find(db, names) | {name: Tenant(name, format, removed=True) for name in blocked}


def admissible(db: Database, names: Sequence[str], cap: int) -> dict[str, bool]:
    """Return the names that `admit` would, each with whether it is removed, and register none."""
    known = find(db, names)
    admitted, blocked = _admission(db, [name for name in names if name not in known], cap)
    new = dict.fromkeys(admitted, False) | dict.fromkeys(blocked, True)
    return new | {name: tenant.removed for name, tenant in known.items()}


def _admission(db: Database, new: list[str], cap: int) -> tuple[list[str], Collection[str]]:
    """Return the names for which there is room, and those that are blocked."""
    keyed = "SELECT tenant FROM sendtrail.api_keys WHERE tenant = ANY(%s) AND revoked_at IS NULL"
    expected = {name for (name,) in db.execute(keyed, [new])}
    blocked = blocked_names.among(db, [name for name in new if name not in expected])
    [[taken]] = db.execute(
        "SELECT count(*) FROM sendtrail.tenants WHERE NOT removed OR holds_place"
    )
    waiting = [name for name in new if name not in expected and name not in blocked]
    return [*expected, *waiting[: max(0, cap - taken)]], blocked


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


def confirm(db: Database, names: Sequence[str]) -> None:
    db.execute(
        """
        UPDATE sendtrail.tenants SET confirmed = true, holds_place = false
        WHERE name = ANY(%s) AND NOT confirmed AND NOT removed
        """,
        [list(names)],
    )


def mark_removed(db: Database, names: Sequence[str], *, holding_places: bool) -> None:
    db.execute(
        "UPDATE sendtrail.tenants SET removed = true, holds_place = %s WHERE name = ANY(%s)",
        [holding_places, list(names)],
    )


def delete(db: Database, names: Sequence[str]) -> None:
    db.execute("DELETE FROM sendtrail.domains WHERE tenant = ANY(%s)", [list(names)])
    db.execute("DELETE FROM sendtrail.tenants WHERE name = ANY(%s)", [list(names)])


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


def other_owners(db: Database, tenant: str, domain: str, at: datetime | None) -> list[str]:
    """Return who else owns the domain at that time or later."""
    query = """
        SELECT DISTINCT tenant FROM sendtrail.domains
        WHERE domain = %s AND tenant <> %s AND (until IS NULL OR until > greatest(since, %s))
          AND (until IS NULL OR %s) ORDER BY 1
    """
    return [name for (name,) in db.execute(query, [domain, tenant, at, at is not None])]


def take_from_others(db: Database, tenant: str, domain: str, at: datetime) -> None:
    db.execute(
        """
        UPDATE sendtrail.domains SET until = greatest(since, %s)
        WHERE domain = %s AND tenant <> %s AND (until IS NULL OR until > %s)
        """,
        [at, domain, tenant, at],
    )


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
