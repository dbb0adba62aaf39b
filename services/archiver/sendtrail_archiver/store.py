"""The store of archived events."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime

import msgspec
from psycopg.types.json import set_json_dumps

from sendtrail.database import Database, Row, select_matching
from sendtrail.events import Event
from sendtrail.raw import RawEvent

_SUMMARY = "event_id, type, created_at, received_at, source, tenant, email_id, recipients, tags"
_COPY = f"COPY sendtrail.archive ({_SUMMARY}, body) FROM STDIN (FORMAT binary)"
_COPY_TYPES = [
    *("text", "text", "timestamptz", "timestamptz", "text", "text", "text", "text[]", "jsonb"),
    "bytea",
]


def already_archived(db: Database, event_ids: Sequence[str]) -> set[str]:
    query = "SELECT event_id FROM sendtrail.archive WHERE event_id = ANY(%b)"
    return {event_id for (event_id,) in db.execute(query, [list(event_ids)])}


def add(db: Database, events: Iterable[Event | RawEvent]) -> None:
    """Store new events; a raw one is unreadable. If any is there already, nothing is stored."""
    with db.cursor() as cursor:
        set_json_dumps(msgspec.json.encode, cursor)
        with cursor.copy(_COPY) as copy:
            copy.set_types(_COPY_TYPES)
            for event in events:
                copy.write_row(_row(event))


def _row(event: Event | RawEvent) -> tuple[object, ...]:
    if isinstance(event, RawEvent):
        event = Event(event, "", None, None, None, [], {}, {})
    raw = event.raw
    return (
        raw.event_id,
        event.type or None,
        event.created_at,
        raw.received_at,
        raw.source,
        event.tenant,
        event.email_id,
        event.recipients,
        event.tags,
        raw.body,
    )


def fill_tenants(db: Database, tenants_by_event: Mapping[str, str]) -> None:
    """Give events that have no tenant one. A recorded tenant never changes."""
    if tenants_by_event:
        db.execute(
            """
            UPDATE sendtrail.archive SET tenant = filled.tenant
            FROM unnest(%s::text[], %s::text[]) AS filled (event_id, tenant)
            WHERE archive.event_id = filled.event_id AND archive.tenant IS NULL
            """,
            [list(tenants_by_event), list(tenants_by_event.values())],
        )


def list_events(
    db: Database,
    limit: int | None = None,
    *,
    tenant: str | None = None,
    event_type: str | None = None,
    email_id: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
) -> Iterator[Row]:
    """Yield events without their bodies, the last received first."""
    conditions = {
        "tenant = %s": tenant,
        "type = %s": event_type,
        "email_id = %s": email_id,
        "received_at >= %s": since,
        "received_at < %s": until,
    }
    query = f"SELECT {_SUMMARY} FROM sendtrail.events WHERE {{matching}} ORDER BY received_at DESC"
    return select_matching(db, query, conditions, limit)


def find_event(db: Database, event_id: str) -> Row | None:
    query = f"SELECT {_SUMMARY}, body FROM sendtrail.events WHERE {{matching}}"
    found = list(select_matching(db, query, {"event_id = %s": event_id}, 1))
    return found[0] if found else None
