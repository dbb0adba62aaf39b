"""Reading the archive, always along an index that suits the filter."""

from collections.abc import Generator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import msgspec
from psycopg.rows import dict_row
from psycopg.types.json import Jsonb, set_json_loads

from sendtrail.domain.addresses.searching import AddressSearch
from sendtrail.domain.archive.store import SUMMARY
from sendtrail.domain.events.mentions import may_mention
from sendtrail.domain.tenants.reach import Reach, tenant_of
from sendtrail.infra.database import Database, Row, fill_in_matching, transaction

Position = tuple[datetime, str]  # an event's time of receipt, and its id
_UNINDEXED_TYPES = ("email.sent", "email.delivered")
# Spelt as the two indexes are.
_OF_ADDRESS = "recipients[1] = %s OR (cardinality(recipients) > 1 AND recipients @> ARRAY[%s])"
_CLOCK_SKEW = timedelta(minutes=10)  # by which an event may be received before it was created


@dataclass(frozen=True)
class Filter:
    reach: Reach
    type: str | None = None
    tags: dict[str, str] = field(default_factory=dict)
    since: datetime | None = None
    until: datetime | None = None
    address: str | None = None
    email_ids: list[str] | None = None
    event_id: str | None = None
    may_mention: str | None = None  # an address, anywhere in the body
    after: Position | None = None  # in the order of reading
    oldest_first: bool = False
    event_ids: list[str] | None = None
    addresses: AddressSearch | None = None  # too many for an index to help
    created_since: datetime | None = None  # as the counts date an event
    created_until: datetime | None = None

    def source(self) -> tuple[str, tuple[object, ...]] | None:
        """Return the few events that an id or an address picks, if the filter has one."""
        values: tuple[object, ...]
        if self.event_id is not None:
            condition, values = "event_id = %s", (self.event_id,)
        elif self.event_ids is not None:
            condition, values = "event_id = ANY(%s)", (self.event_ids,)
        elif self.address is not None:
            condition, values = _OF_ADDRESS, (self.address,) * 2
        elif self.email_ids is not None:
            condition, values = "email_id = ANY(%s)", (self.email_ids,)
        else:
            return None
        # The OFFSET keeps the planner from walking the whole archive by time.
        return f"(SELECT * FROM sendtrail.events WHERE {condition} OFFSET 0)", values

    def indexed(self) -> tuple[dict[str, object], list[str]]:
        """Return the conditions that an index serves, and that index's order.

        With `ANY` the first column stays in the order, which rules out the index by time.
        That one would pass all other tenants' events on its way to those of a dormant one.
        """
        rare_type = None if self.type in _UNINDEXED_TYPES else self.type
        equal = {"tenant": tenant_of(self.reach), "type": rare_type}
        first = [name for name, value in equal.items() if value is not None][:1]
        conditions: dict[str, object] = {
            f"{name} = ANY(ARRAY[%s])" if name in first else f"{name} = %s": value
            for name, value in equal.items()
        }
        beyond = ">" if self.oldest_first else "<"
        conditions |= {
            "received_at >= %s": self.since,
            "received_at > %s": self.created_since and self.created_since - _CLOCK_SKEW,
            "received_at < %s": self.until,
            "%s = ANY(recipients)": self.address,
            "email_id = ANY(%s)": self.email_ids,
            f"received_at {beyond}= %s": self.after and self.after[0],
            f"(received_at, event_id) {beyond} (%s, %s)": self.after,
        }
        return conditions, [*first, "received_at", "event_id"]

    def unindexed(self) -> dict[str, object]:
        conditions: dict[str, object] = {}
        if self.type in _UNINDEXED_TYPES:
            conditions["type = %s"] = self.type
        if self.tags:
            conditions["tags @> %s"] = Jsonb(self.tags)
        if self.created_since:
            conditions["coalesce(created_at, received_at) >= %s"] = self.created_since
        if self.created_until:
            conditions["coalesce(created_at, received_at) < %s"] = self.created_until
        if self.addresses:
            matches, values = self.addresses.condition("address")
            conditions[f"EXISTS (SELECT FROM unnest(recipients) address WHERE {matches})"] = values
        if address := self.may_mention:
            condition, patterns = may_mention("body", address)
            conditions[f"(%s = ANY(recipients) OR {condition})"] = (address, *patterns)
        return conditions


def scan(
    db: Database, limit: int | None, chosen: Filter, most_read: int, *, with_bodies: bool = True
) -> Generator[Row]:
    """Yield up to `limit` events from among the next `most_read`, so that the work is bounded.

    Each has its `number` among those read. The last one read is yielded even if it does not
    match, with `matches` false, so that the caller can go on from there.
    """
    source, source_values = chosen.source() or ("sendtrail.events", ())
    conditions, columns = chosen.indexed()
    order = ", ".join(f"{name} {'ASC' if chosen.oldest_first else 'DESC'}" for name in columns)
    matches, values = fill_in_matching("{matching}", chosen.unindexed())
    selected = SUMMARY + ", body" * with_bodies
    query = f"""
        SELECT * FROM (
            SELECT {selected}, {matches.as_string()} AS matches,
                   row_number() OVER (ORDER BY {order} ROWS UNBOUNDED PRECEDING) AS number
            FROM {source} AS events WHERE {{matching}} ORDER BY {order} LIMIT {most_read:d}
        ) AS read WHERE matches OR number = {most_read:d} ORDER BY {order} LIMIT %s
    """
    statement, indexed_values = fill_in_matching(query, conditions)
    with transaction(db), db.cursor("scan", row_factory=dict_row, binary=True) as cursor:
        # Statistics misjudge a tenant that has grown, and would have all its events sorted.
        db.execute("SET LOCAL enable_sort = off; SET LOCAL TimeZone = 'UTC'")
        set_json_loads(msgspec.json.decode, cursor)  # The default would slow an export.
        cursor.execute(statement, [*values, *source_values, *indexed_values, limit])
        while rows := cursor.fetchmany(1024):
            yield from rows


def count_events(db: Database, chosen: Filter, most_read: int) -> tuple[int, int]:
    """Return how many match among the newest `most_read`, and how many were read."""
    source, source_values = chosen.source() or ("sendtrail.events", ())
    conditions, columns = chosen.indexed()
    order = ", ".join(f"{name} DESC" for name in columns if name != "event_id")
    matches, values = fill_in_matching("{matching}", chosen.unindexed())
    query = f"""
        SELECT count(*) FILTER (WHERE matches), count(*) FROM (
            SELECT {matches.as_string()} AS matches FROM {source} AS events
            WHERE {{matching}} ORDER BY {order} LIMIT {most_read:d}) AS read
    """
    statement, indexed_values = fill_in_matching(query, conditions)
    with transaction(db):
        db.execute("SET LOCAL enable_sort = off")
        [[count, read]] = db.execute(statement, [*values, *source_values, *indexed_values])
    return count, read


def list_events(
    db: Database, limit: int | None, chosen: Filter, *, with_bodies: bool = True
) -> list[Row]:
    """For a filter with an id or an address, whose events are few."""
    return list(scan(db, limit, chosen, 2**62, with_bodies=with_bodies))


def position_of(row: Row) -> Position:
    return row["received_at"], row["event_id"]
