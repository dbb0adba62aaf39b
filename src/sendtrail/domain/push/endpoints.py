"""The store of endpoints."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Literal

from psycopg.rows import class_row
from psycopg.types.json import Jsonb

from sendtrail.domain.push.model import DisabledReason, Endpoint
from sendtrail.domain.tenants.reach import Reach, tenant_of
from sendtrail.infra.database import Database, fill_in_matching
from sendtrail.infra.encoding import as_dict

State = Literal["active", "failing", "disabled"]

_STORED = [field.name for field in fields(Endpoint) if field.name != "version"]
_COLUMNS, _VALUES = ", ".join(_STORED), ", ".join(f"%({name})s" for name in _STORED)
STATE = """
    CASE WHEN disabled_reason IS NOT NULL THEN 'disabled'
         WHEN failing_since IS NOT NULL THEN 'failing' ELSE 'active' END
"""
_COUNT_QUEUED = """
    SELECT count(*) FROM (SELECT FROM sendtrail.push_queue
                          WHERE endpoint_id = endpoints.id AND due_at {} LIMIT 100000) AS counted
"""


@dataclass(frozen=True)
class EndpointDetails:
    """What may be shown of an endpoint. `retrying` and `failed` stop counting at 100,000."""

    id: str
    tenant: str | None
    route: str | None
    url: str
    description: str | None
    types: list[str]
    tags: dict[str, list[str]]
    header_names: list[str]
    rate_limit: int | None
    ordered: bool
    state: State
    disabled_reason: DisabledReason | None
    created_at: datetime
    last_success_at: datetime | None
    failing_since: datetime | None
    last_error: str | None
    retrying: int
    failed: int

    def summary(self) -> str:
        return f"The endpoint {self.id} of {self.tenant or self.route} is {self.state}."


def add(db: Database, endpoint: Endpoint) -> None:
    db.execute(f"INSERT INTO sendtrail.endpoints ({_COLUMNS}) VALUES ({_VALUES})", _row(endpoint))


def save(db: Database, endpoint: Endpoint) -> None:
    """Store a change to an endpoint that was found with `lock`."""
    query = f"""
        UPDATE sendtrail.endpoints SET ({_COLUMNS}) = ({_VALUES}), version = DEFAULT
        WHERE id = %(id)s
    """
    db.execute(query, _row(endpoint))


def _row(endpoint: Endpoint) -> dict[str, object]:
    return as_dict(endpoint) | {"tags": Jsonb(endpoint.tags), "headers": Jsonb(endpoint.headers)}


def find(db: Database, ids: Sequence[str], *, lock: bool = False) -> list[Endpoint]:
    query = f"SELECT {_COLUMNS}, version FROM sendtrail.endpoints WHERE id = ANY(%s)"
    with db.cursor(row_factory=class_row(Endpoint)) as cursor:
        return cursor.execute(query + " FOR NO KEY UPDATE" * lock, [list(ids)]).fetchall()


def count_of(db: Database, tenant: str | None, route: str | None) -> int:
    query = "SELECT count(*) FROM sendtrail.endpoints WHERE {matching}"
    [[count]] = db.execute(*fill_in_matching(query, {"tenant = %s": tenant, "route = %s": route}))
    return int(count)


def describe(
    db: Database,
    limit: int,
    reach: Reach,
    *,
    endpoint_id: str | None = None,
    route: str | None = None,
    state: State | None = None,
    after: tuple[datetime, str] | None = None,
) -> list[EndpointDetails]:
    query = f"""
        SELECT id, tenant, route, url, description, types, tags,
               ARRAY(SELECT jsonb_object_keys(headers) ORDER BY 1), rate_limit, ordered, {STATE},
               disabled_reason, created_at, last_success_at, failing_since, last_error,
               ({_COUNT_QUEUED.format("IS NOT NULL")}), ({_COUNT_QUEUED.format("IS NULL")})
        FROM sendtrail.endpoints JOIN sendtrail.endpoint_progress ON endpoint_id = id
        WHERE {{matching}} ORDER BY created_at, id LIMIT %s
    """
    conditions = {
        "tenant = %s": tenant_of(reach),
        "id = %s": endpoint_id,
        "route = %s": route,
        f"{STATE} = %s": state,
        "(created_at, id) > (%s, %s)": after,
    }
    statement, values = fill_in_matching(query, conditions)
    return [EndpointDetails(*row) for row in db.execute(statement, [*values, limit])]


def enabled_versions(db: Database) -> dict[str, int]:
    query = "SELECT id, version FROM sendtrail.endpoints WHERE disabled_reason IS NULL"
    return dict(db.execute(query).fetchall())


def checksum(db: Database) -> tuple[int, int]:
    """Return something that changes whenever an endpoint is added, changed or deleted."""
    [[count, total]] = db.execute("SELECT count(*), sum(version) FROM sendtrail.endpoints")
    return count, total


def disable_unless_changed(db: Database, endpoint: Endpoint, reason: DisabledReason) -> bool:
    query = """
        UPDATE sendtrail.endpoints SET disabled_reason = %s, version = DEFAULT
        WHERE id = %s AND version = %s
    """
    return db.execute(query, [reason, endpoint.id, endpoint.version]).rowcount > 0


def disable_removed(db: Database, *, tenants: Sequence[str] = (), route: str | None = None) -> bool:
    """Return whether they had any. A name that is added again does not revive its endpoints."""
    query = """
        UPDATE sendtrail.endpoints SET disabled_reason = 'removed', version = DEFAULT
        WHERE tenant = ANY(%s) OR route = %s
    """
    return db.execute(query, [list(tenants), route]).rowcount > 0


def delete(db: Database, endpoint_id: str) -> None:
    db.execute("DELETE FROM sendtrail.endpoints WHERE id = %s", [endpoint_id])


def drop_expired_secrets(db: Database) -> None:
    db.execute("""
        UPDATE sendtrail.endpoints SET old_secret = NULL, old_secret_until = NULL
        WHERE old_secret_until < now()
    """)
