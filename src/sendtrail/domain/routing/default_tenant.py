"""The store of the default tenant. Services read it here, so they agree whatever their settings."""

from datetime import datetime

from sendtrail.infra.database import Database


def history(db: Database) -> list[tuple[datetime, str | None]]:
    """Return each value with the time from which it holds, the newest first."""
    query = "SELECT since, tenant FROM sendtrail.default_tenants ORDER BY since DESC"
    return db.execute(query).fetchall()


def current(db: Database) -> str | None:
    return next((tenant for _, tenant in history(db)), None)


def record(db: Database, tenant: str | None) -> None:
    """It holds from now on, or from the beginning if no event has been read yet."""
    db.execute(
        """
        INSERT INTO sendtrail.default_tenants (tenant, since)
        SELECT %s, CASE WHEN count(*) = 0 THEN 'epoch' ELSE clock_timestamp() END
        FROM sendtrail.positions WHERE greatest(next_offset, claimed_to) > 0
        ON CONFLICT (since) DO UPDATE SET tenant = excluded.tenant
        """,
        [tenant],
    )
