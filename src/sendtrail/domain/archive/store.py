"""The store of archived events."""

from collections.abc import Iterable, Mapping, Sequence

import msgspec
from msgspec.structs import replace
from psycopg.errors import UniqueViolation
from psycopg.types.json import set_json_dumps

from sendtrail.domain.events.model import Event, read_if_readable
from sendtrail.domain.tenants.tenancy import Tenancy
from sendtrail.errors import SendtrailError
from sendtrail.infra.database import Database
from sendtrail.infra.kafka.raw import RawEvent

SUMMARY = "event_id, type, created_at, received_at, source, tenant, email_id, recipients, tags"
_COPY = f"COPY sendtrail.archive ({SUMMARY}, body) FROM STDIN (FORMAT binary)"
_COPY_TYPES = [
    *("text", "text", "timestamptz", "timestamptz", "text", "text", "text", "text[]", "jsonb"),
    "bytea",
]


def already_archived(db: Database, event_ids: Sequence[str]) -> set[str]:
    query = "SELECT event_id FROM sendtrail.known_events WHERE event_id = ANY(%b)"
    return {event_id for (event_id,) in db.execute(query, [list(event_ids)])}


def add(db: Database, events: Iterable[Event | RawEvent]) -> None:
    """Store new events; a raw one is unreadable. If any is there already, nothing is stored."""
    with db.cursor() as cursor:
        set_json_dumps(msgspec.json.encode, cursor)
        try:
            with cursor.copy(_COPY) as copy:
                copy.set_types(_COPY_TYPES)
                for event in events:
                    copy.write_row(_row(event))
        except UniqueViolation:
            raise SendtrailError("Another replica has just archived one of these events.") from None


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


def read_back(db: Database, event_ids: Sequence[str]) -> list[Event | RawEvent]:
    """Return archived events as they were read, each with the tenant that it has now."""
    query = """
        SELECT event_id, body, received_at, source, tenant FROM sendtrail.archive
        WHERE event_id = ANY(%b)
    """
    found = []
    for event_id, body, received_at, source, tenant in db.execute(query, [list(event_ids)]):
        event = read_if_readable(RawEvent(event_id, body, received_at, source=source), Tenancy(""))
        found.append(replace(event, tenant=tenant) if isinstance(event, Event) else event)
    return found


def fill_tenants(db: Database, tenants_by_event: Mapping[str, str]) -> list[str]:
    """Give events that have no tenant one, and return their ids. A recorded one never changes."""
    filled = db.execute(
        """
        UPDATE sendtrail.archive SET tenant = filled.tenant
        FROM unnest(%s::text[], %s::text[]) AS filled (event_id, tenant)
        WHERE archive.event_id = filled.event_id AND archive.tenant IS NULL
        RETURNING archive.event_id
        """,
        [list(tenants_by_event), list(tenants_by_event.values())],
    )
    return [event_id for (event_id,) in filled]
