"""The store of events that reached no tenant, and of the replayed records that redrove them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sendtrail.infra.consuming.stage import Batch
from sendtrail.infra.database import Database, fill_in_matching, select_matching, transaction
from sendtrail.infra.kafka.raw import RawEvent

Reason = Literal[
    "no_tenant",
    "tenant_cap",
    "tenant_removed",
    "topic_refused",
    "not_utf8",
    "not_json",
    "not_an_object",
    "no_type",
    "too_deep",
]
_DISMISSED_AT_ONCE = 10_000
_OF_EVENT = "(SELECT {} FROM sendtrail.events WHERE event_id = unrouted.event_id LIMIT 1)".format


@dataclass(frozen=True)
class UnroutedEvent:
    event_id: str
    dead: bool
    reason: str
    received_at: datetime
    type: str | None
    tenant: str | None
    recipients: list[str]
    position_id: int
    record_offset: int


@dataclass(frozen=True)
class Filter:
    dead: bool | None = None
    reason: Reason | None = None
    tenant: str | None = None
    type: str | None = None
    event_id: str | None = None
    until: datetime | None = None
    noted_before: datetime | None = None

    def conditions(self) -> dict[str, object]:
        return {
            "dead = %s": self.dead,
            "reason = %s": self.reason,
            "unrouted.event_id = %s": self.event_id,
            "noted_at <= %s": self.noted_before,
            f"{_OF_EVENT('tenant')} = %s": self.tenant,
            f"{_OF_EVENT('type')} = %s": self.type,
            f"{_OF_EVENT('received_at')} < %s": self.until,
        }


_ALL = Filter()


def forget_unsettled(db: Database, batch: Batch) -> None:
    """Drop what an earlier, failed try at these records noted: this one may decide otherwise."""
    firsts = {raw.partition: raw.offset for raw in reversed(batch.events)}
    for partition, offset in firsts.items():
        place = [batch.position_ids[partition], offset]
        db.execute(
            "DELETE FROM sendtrail.strays WHERE position_id = %s AND record_offset >= %s", place
        )
        db.execute(
            """
            UPDATE sendtrail.strays SET rescue_position_id = NULL, rescue_offset = NULL
            WHERE rescue_position_id = %s AND rescue_offset >= %s
            """,
            place,
        )


def note(db: Database, batch: Batch, reasons: Mapping[RawEvent, str], *, dead: bool) -> None:
    if reasons:
        db.execute(
            """
            INSERT INTO sendtrail.strays (dead, event_id, position_id, record_offset, reason)
            SELECT %s, * FROM unnest(%b::text[], %b::integer[], %b::bigint[], %b::text[])
                AS new (id)
            WHERE (SELECT true FROM sendtrail.forgotten WHERE event_id = id) IS NULL
            ORDER BY 2 ON CONFLICT DO NOTHING
            """,
            [dead, *_columns(batch.position_ids, list(reasons)), list(reasons.values())],
        )


def redrive(db: Database, batch: Batch, raws: Sequence[RawEvent]) -> dict[tuple[str, int], bool]:
    """Let these records redrive their events, if no other has.

    Returns whether the event was dead, by the id and offset of each record that did.
    """
    redriven = db.execute(
        """
        UPDATE sendtrail.strays
        SET rescue_position_id = replayed.position_id, rescue_offset = replayed.record_offset
        FROM unnest(%b::text[], %b::integer[], %b::bigint[])
            AS replayed (event_id, position_id, record_offset)
        WHERE strays.event_id = replayed.event_id AND rescue_position_id IS NULL
        RETURNING strays.event_id, rescue_offset, dead
        """,
        _columns(batch.position_ids, raws),
    )
    return {(event_id, offset): dead for event_id, offset, dead in redriven}


def restore(db: Database, written: str) -> None:
    """Bring the notes into line with a query's `event_id`, `dead` and `reason` for each record.

    A tenant's record has no reason. No position has the id 0, so these notes hold at once.
    """
    db.execute(f"""
        INSERT INTO sendtrail.strays (event_id, dead, reason, position_id, record_offset)
        SELECT event_id, dead, reason, 0, row_number() OVER () + (
            SELECT coalesce(max(record_offset), 0) FROM sendtrail.strays WHERE position_id = 0)
        FROM ({written}) AS written WHERE reason IS NOT NULL
          AND NOT EXISTS (SELECT FROM sendtrail.forgotten WHERE event_id = written.event_id)
        ON CONFLICT DO NOTHING
    """)
    db.execute(f"""
        UPDATE sendtrail.strays SET rescue_position_id = 0, rescue_offset = 0
        WHERE rescue_position_id IS NULL
          AND event_id IN (SELECT event_id FROM ({written}) AS written WHERE reason IS NULL)
    """)


def list_unrouted(
    db: Database, limit: int | None, chosen: Filter = _ALL, before: tuple[int, int] | None = None
) -> Iterator[UnroutedEvent]:
    """Yield the archived events that have reached no tenant, roughly the newest first."""
    query = """
        SELECT unrouted.event_id, dead, reason, received_at, type, tenant, recipients,
               position_id, record_offset
        FROM sendtrail.unrouted,
        LATERAL (SELECT * FROM sendtrail.events WHERE event_id = unrouted.event_id LIMIT 1) AS event
        WHERE {matching} ORDER BY position_id DESC, record_offset DESC
    """
    conditions = chosen.conditions() | {"(position_id, record_offset) < (%s, %s)": before}
    return (UnroutedEvent(**row) for row in select_matching(db, query, conditions, limit))


def count_unrouted(db: Database, chosen: Filter, most: int | None = None) -> dict[str, int]:
    query = """
        SELECT reason, count(*)
        FROM (SELECT reason FROM sendtrail.unrouted WHERE {matching} LIMIT %s) AS counted
        GROUP BY 1 ORDER BY 1
    """
    statement, values = fill_in_matching(query, chosen.conditions())
    return dict(db.execute(statement, [*values, most]).fetchall())


def dismiss(db: Database, chosen: Filter, start: tuple[int, int]) -> list[tuple[int, int]]:
    """Dismiss a bounded number, from this position and offset on, and return those of each."""
    query = """
        UPDATE sendtrail.strays SET dismissed_at = now() WHERE event_id = ANY(ARRAY(
            SELECT event_id FROM sendtrail.unrouted WHERE {matching}
            ORDER BY position_id, record_offset LIMIT %s))
        RETURNING position_id, record_offset
    """
    conditions = chosen.conditions() | {"(position_id, record_offset) >= (%s, %s)": start}
    statement, values = fill_in_matching(query, conditions)
    with transaction(db):
        return db.execute(statement, [*values, _DISMISSED_AT_ONCE]).fetchall()


def _columns(position_ids: Mapping[int, int], raws: Sequence[RawEvent]) -> list[object]:
    return [
        [raw.event_id for raw in raws],
        [position_ids[raw.partition] for raw in raws],
        [raw.offset for raw in raws],
    ]
