"""The store of tenants' caps on emails an hour. As at Resend, each recipient counts as an email."""

from collections.abc import Sequence
from dataclasses import dataclass

from sendtrail.domain.sending import messages, obstacles
from sendtrail.domain.tenants.reach import Reach, tenant_of
from sendtrail.infra.database import Database, transaction

CAPPED = "hourly_cap"
_RELEASED_AT_ONCE = 1000  # for each tenant, which is about what can leave before the next time
# A merged name's mail counts against the cap of the tenant that it was merged into.
_CAPS = "(SELECT * FROM sendtrail.caps WHERE tenant NOT IN (SELECT tenant FROM sendtrail.merges))"
_CAPPED_NAMES = f"""(
    WITH RECURSIVE names (name, capped) AS (
        SELECT tenant, tenant FROM {_CAPS} AS caps
        UNION SELECT tenant, capped FROM sendtrail.merges JOIN names ON target = name)
    SELECT * FROM names) AS names
"""
_COSTS = f"""
    SELECT id, capped, 1 + coalesce(cardinality(other_recipients), 0)
        - coalesce(cardinality(left_out), 0) AS emails
    FROM ({obstacles.MESSAGES} WHERE id = ANY(%s)) AS message JOIN {_CAPPED_NAMES} ON name = owner
    WHERE EXISTS (SELECT FROM sendtrail.caps)
"""
_RELEASABLE = f"""
    SELECT id FROM (
        SELECT id, room, row_number() OVER (
            PARTITION BY capped ORDER BY step, expires_at, due_at) AS place
        FROM ({obstacles.MESSAGES} WHERE state = 'held' AND reason = '{CAPPED}') AS message
        LEFT JOIN {_CAPPED_NAMES} ON name = owner
        LEFT JOIN unnest(%s::text[], %s::integer[]) AS rooms (whose, room) ON whose = capped
        WHERE room IS DISTINCT FROM 0) AS waiting
    WHERE place <= least(room, {_RELEASED_AT_ONCE})
"""


@dataclass(frozen=True)
class Cap:
    tenant: str
    emails_per_hour: int
    used: int  # in the last 60 minutes, while it had a cap


def set_cap(db: Database, tenant: str, emails_per_hour: int) -> None:
    query = """
        INSERT INTO sendtrail.caps VALUES (%s, %s)
        ON CONFLICT (tenant) DO UPDATE SET emails_per_hour = excluded.emails_per_hour
    """
    with messages.changing(db):
        db.execute(query, [tenant, emails_per_hour])


def remove_cap(db: Database, tenant: str) -> bool:
    with messages.changing(db):
        return db.execute("DELETE FROM sendtrail.caps WHERE tenant = %s", [tenant]).rowcount > 0


def list_caps(db: Database, reach: Reach) -> list[Cap]:
    return _read(db, [tenant] if (tenant := tenant_of(reach)) else None)


def over_cap(db: Database, ids: Sequence[str]) -> list[str]:
    """Return the messages that there is no room for, if the earlier ones go first."""
    costs = {id_: (tenant, emails) for id_, tenant, emails in db.execute(_COSTS, [list(ids)])}
    if not costs:
        return []
    caps = {cap.tenant: cap for cap in _read(db, list({tenant for tenant, _ in costs.values()}))}
    used, over = {tenant: cap.used for tenant, cap in caps.items()}, []
    for message_id in filter(costs.__contains__, ids):
        tenant, emails = costs[message_id]
        # A message with more recipients than the cap would never leave, so it gets an hour alone.
        if used.get(tenant) and used[tenant] + emails > caps[tenant].emails_per_hour:
            over.append(message_id)
        elif tenant in used:
            used[tenant] += emails
    return over


def charge(db: Database, batch_id: str, ids: Sequence[str]) -> None:
    query = f"""
        INSERT INTO sendtrail.cap_usage (batch_id, tenant, emails)
        SELECT %s, capped, sum(emails) FROM ({_COSTS}) AS costs GROUP BY capped
    """
    db.execute(query, [batch_id, list(ids)])


def refund(db: Database, batch_id: str) -> None:
    db.execute("DELETE FROM sendtrail.cap_usage WHERE batch_id = %s", [batch_id])


def release(db: Database) -> None:
    """Queue again as much as there is room for, beginning with what expires soonest."""
    with transaction(db):
        db.execute("DELETE FROM sendtrail.cap_usage WHERE used_at <= now() - interval '1 hour'")
        rooms = {cap.tenant: max(0, cap.emails_per_hour - cap.used) for cap in _read(db, None)}
        ids = [id_ for (id_,) in db.execute(_RELEASABLE, [list(rooms), list(rooms.values())])]
    if ids:
        with messages.changing(db):
            messages.move(db, ids, ["held"], "queued")


def _read(db: Database, tenants: list[str] | None) -> list[Cap]:
    query = f"""
        SELECT tenant, emails_per_hour, (
            SELECT coalesce(sum(emails), 0) FROM sendtrail.cap_usage
            WHERE tenant = caps.tenant AND used_at > now() - interval '1 hour')
        FROM {_CAPS} AS caps WHERE coalesce(tenant = ANY(%s::text[]), true) ORDER BY tenant
    """
    return [Cap(*row) for row in db.execute(query, [tenants])]
