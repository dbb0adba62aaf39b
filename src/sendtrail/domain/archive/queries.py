"""Reading the archive."""

from collections.abc import Generator
from dataclasses import dataclass, field
from datetime import datetime

from psycopg.types.json import Jsonb

from sendtrail.domain.archive.store import SUMMARY
from sendtrail.infra.database import Database, Row, fill_in_matching, select_matching, transaction

# Spelt as the two indexes are. An OFFSET keeps the planner from walking the whole archive by time.
_OF_ADDRESS = """(
    SELECT * FROM sendtrail.events
    WHERE (hashtext(recipients[1]) = hashtext(%s) AND recipients[1] = %s)
       OR (cardinality(recipients) > 1 AND recipients @> ARRAY[%s])
    OFFSET 0) AS events
"""
_OF_EMAILS = "(SELECT * FROM sendtrail.events WHERE email_id = ANY(%s) OFFSET 0) AS events"


@dataclass(frozen=True)
class Filter:
    tenant: str | None = None
    type: str | None = None
    tags: dict[str, str] = field(default_factory=dict)
    since: datetime | None = None
    until: datetime | None = None
    address: str | None = None
    email_ids: list[str] | None = None
    event_id: str | None = None
    before: tuple[datetime, str] | None = None  # the last row of the page before

    def source(self) -> tuple[str, tuple[object, ...]]:
        if self.address is not None:
            return _OF_ADDRESS, (self.address,) * 3
        return (
            ("sendtrail.events", ()) if self.email_ids is None else (_OF_EMAILS, (self.email_ids,))
        )

    def conditions(self) -> dict[str, object]:
        return {
            "tenant = %s": self.tenant,
            "type = %s": self.type,
            "tags @> %s": Jsonb(self.tags) if self.tags else None,
            "received_at >= %s": self.since,
            "received_at < %s": self.until,
            "email_id = ANY(%s)": self.email_ids,
            "event_id = %s": self.event_id,
            "received_at <= %s": self.before and self.before[0],
            "(received_at, event_id) < (%s, %s)": self.before,
        }


def list_events(
    db: Database,
    limit: int | None,
    chosen: Filter,
    *,
    with_bodies: bool = False,
    oldest_first: bool = False,
) -> Generator[Row, None, None]:
    """Yield events by their time of receipt, the last first."""
    source, values = chosen.source()
    columns, order = SUMMARY + ", body" * with_bodies, "ASC" if oldest_first else "DESC"
    query = f"""
        SELECT {columns} FROM {source} WHERE {{matching}}
        ORDER BY received_at {order}, event_id {order}
    """
    return select_matching(db, query, chosen.conditions(), limit, first=values)


def find_event(db: Database, event_id: str) -> Row | None:
    found = list(list_events(db, 1, Filter(event_id=event_id), with_bodies=True))
    return found[0] if found else None


def time_of_nth(db: Database, chosen: Filter, number: int) -> datetime | None:
    """Return how far back so many of the tenant's events reach, whatever their type and tags."""
    span = Filter(chosen.tenant, since=chosen.since, until=chosen.until).conditions()
    span["received_at <= %s"] = chosen.before and chosen.before[0]
    query = """
        SELECT received_at FROM sendtrail.events WHERE {matching} ORDER BY 1 DESC OFFSET %s LIMIT 1
    """
    statement, values = fill_in_matching(query, span)
    with transaction(db):
        row = db.execute(statement, [*values, number]).fetchone()
    return row[0] if row else None
