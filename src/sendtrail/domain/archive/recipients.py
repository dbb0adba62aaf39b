"""Finding recipients in the archive by the start of their address, or by their domain.

Two indexes hold each event's first recipient in order. A third holds the few events with several.
"""

from collections.abc import Iterator

from sendtrail.domain.addresses.searching import AddressSearch
from sendtrail.domain.tenants.reach import Reach, tenant_of
from sendtrail.infra.database import Database, fill_in_matching, transaction

FEW_EVENTS = 2000  # as many as can be read for one search
_DOMAIN = "split_part(recipients[1], '@', -1)"
# It jumps from each address to the next, so the work does not grow with their events.
_DISTINCT = """
    WITH RECURSIVE found (address) AS (
        SELECT %s::text COLLATE "C" UNION ALL
        SELECT (SELECT recipients[1] {source} LIMIT 1) FROM found WHERE address IS NOT NULL)
    SELECT address FROM found WHERE address IS NOT NULL OFFSET 1 LIMIT %s
"""


def list_addresses(
    db: Database, limit: int, reach: Reach, search: AddressSearch, after: str = ""
) -> list[str]:
    """Return the next matching addresses, in order."""
    found: set[str] = set()
    with transaction(db):
        db.execute("SET LOCAL enable_sort = off")
        if not (own := _of_small_tenant(db, reach)):
            for source, values in _by_first(reach, search, "recipients[1] > found.address"):
                rows = db.execute(_DISTINCT.format(source=source), [after, *values, limit])
                found.update(address for (address,) in rows)
        source, values = own or _by_any(reach, search)
        for (several,) in db.execute(f"SELECT recipients {source} LIMIT {FEW_EVENTS}", values):
            found.update(a for a in several if a > after and search.matches(a))
    return sorted(found)[:limit]


def few_events(db: Database, reach: Reach, search: AddressSearch) -> list[str] | None:
    """Return the ids of the events with a matching recipient, or None if no index helps."""
    found: set[str] = set()
    with transaction(db):
        db.execute("SET LOCAL enable_sort = off")
        if _of_small_tenant(db, reach):
            return None  # To read all of its events is quicker.
        for source, values in [*_by_first(reach, search), _by_any(reach, search)]:
            rows = db.execute(f"SELECT event_id {source} LIMIT {FEW_EVENTS}", values)
            found.update(event_id for (event_id,) in rows)
            if len(found) >= FEW_EVENTS:
                return None
    return list(found)


def _of_small_tenant(db: Database, reach: Reach) -> tuple[str, list[object]] | None:
    """Return all of a tenant's events if they are few. The others' could be millions to pass."""
    if not (tenant := tenant_of(reach)):
        return None
    source, values = _source({"tenant = ANY(ARRAY[%s])": tenant}, "ORDER BY tenant, received_at")
    [[count]] = db.execute(f"SELECT count(*) FROM (SELECT {source} LIMIT {FEW_EVENTS}) own", values)
    return (source, values) if count < FEW_EVENTS else None


def _by_first(
    reach: Reach, search: AddressSearch, condition: str = "true"
) -> Iterator[tuple[str, list[object]]]:
    """Each order rules out all indexes but one. `ANY` keeps the domain a part of its order."""
    also: dict[str, object] = {condition: (), "tenant = %s": tenant_of(reach)}
    if search.start:
        of_start = {"recipients[1] >= %s AND recipients[1] < %s": search.bounds()}
        yield _source(of_start | also, "ORDER BY recipients[1]")
    if search.domain:
        of_domain = {f"{_DOMAIN} = ANY(ARRAY[%s])": search.domain}
        yield _source(of_domain | also, f"ORDER BY {_DOMAIN}, recipients[1]")


def _by_any(reach: Reach, search: AddressSearch) -> tuple[str, list[object]]:
    matches, values = search.condition_on_array("recipients")
    of_several = {f"cardinality(recipients) > 1 AND {matches}": values}
    return _source({**of_several, "tenant = %s": tenant_of(reach)})


def _source(conditions: dict[str, object], order: str = "") -> tuple[str, list[object]]:
    query, values = fill_in_matching("FROM sendtrail.archive WHERE {matching}", conditions)
    return f"{query.as_string()} {order}", values
