"""An endpoint's events as the archive has them."""

from collections.abc import Sequence
from datetime import timedelta

from msgspec.structs import replace

from sendtrail.domain.archive.queries import Filter, position_of, scan
from sendtrail.domain.push.model import Delivery, Endpoint, Span
from sendtrail.domain.routing import routes
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.infra.database import Database, Row

# The gateway can hold an event for seconds before Kafka has it, and clocks differ.
LATE_ARRIVAL = timedelta(minutes=1)
CLOCK_SKEW = timedelta(seconds=1)


def next_page(
    db: Database, endpoint: Endpoint, span: Span, most_read: int
) -> tuple[list[Delivery], Span | None]:
    """Return the span's next events without their bodies, and what is left of it."""
    reach = endpoint.tenant or ALL_TENANTS
    chosen = Filter(reach, after=span.after, until=span.until, oldest_first=True)
    rows = list(scan(db, None, chosen, most_read, with_bodies=False))
    rest = Span(position_of(rows[-1]), span.until) if len(rows) == most_read else None
    # A backfilled event was never on a topic.
    rows = [row for row in _of_its_owner(db, endpoint, rows) if row["source"] != "backfill"]
    return [_delivery(row) for row in rows if endpoint.takes(row["type"], row["tags"])], rest


def find(db: Database, endpoint: Endpoint, event_id: str) -> Delivery | None:
    """Return one event of the endpoint's tenant or route, without its body."""
    chosen = Filter(endpoint.tenant or ALL_TENANTS, event_id=event_id)
    rows = _of_its_owner(db, endpoint, list(scan(db, 1, chosen, 1, with_bodies=False)))
    return _delivery(rows[0]) if rows else None


def bodies_of(db: Database, event_ids: Sequence[str]) -> dict[str, bytes]:
    query = "SELECT event_id, body FROM sendtrail.events WHERE event_id = ANY(%b)"
    return dict(db.execute(query, [list(event_ids)], binary=True).fetchall()) if event_ids else {}


def sizes_of(db: Database, event_ids: Sequence[str]) -> dict[str, int]:
    query = "SELECT event_id, length(body) FROM sendtrail.events WHERE event_id = ANY(%b)"
    return dict(db.execute(query, [list(event_ids)]).fetchall())


def with_bodies(db: Database, deliveries: Sequence[Delivery]) -> list[Delivery]:
    """Fill in the missing bodies. An event that has just left the archive is left out."""
    bodies = bodies_of(db, [delivery.event_id for delivery in deliveries if not delivery.body])
    return [replace(d, body=body) for d in deliveries if (body := d.body or bodies.get(d.event_id))]


def _of_its_owner(db: Database, endpoint: Endpoint, rows: list[Row]) -> list[Row]:
    readable = [row for row in rows if row["type"]]
    if not endpoint.route:
        return readable
    route = routes.all_routes(db)[endpoint.route]
    return [
        row
        for row in readable
        if routes.filter_matches(route.types, route.tags, row["type"], row["tags"])
    ]


def _delivery(row: Row) -> Delivery:
    return Delivery(row["event_id"], row["type"], row["received_at"], b"", "archive")
