"""The store of what each tenant's journeys send as. It changes with the rules."""

from collections.abc import Sequence

from sendtrail.domain.journeys.fields import Sender
from sendtrail.domain.tenants.reach import Reach, tenant_of
from sendtrail.infra.database import Database


def select_senders(db: Database, reach: Reach) -> dict[str, Sender]:
    query = """
        SELECT tenant, address, reply_to FROM sendtrail.tenant_senders
        WHERE tenant = coalesce(%s, tenant) ORDER BY tenant
    """
    return {
        tenant: Sender.model_validate({"from": address, "reply_to": reply_to})
        for tenant, address, reply_to in db.execute(query, [tenant_of(reach)])
    }


def save(db: Database, tenant: str, sender: Sender) -> None:
    db.execute(
        """
        INSERT INTO sendtrail.tenant_senders VALUES (%s, %s, %s) ON CONFLICT (tenant)
        DO UPDATE SET address = excluded.address, reply_to = excluded.reply_to
        """,
        [tenant, sender.address, sender.reply_to],
    )


def delete_of_tenants(db: Database, tenants: Sequence[str]) -> int:
    query = "DELETE FROM sendtrail.tenant_senders WHERE tenant = ANY(%s)"
    return db.execute(query, [list(tenants)]).rowcount
