"""The store of events that reached no tenant, and of the replayed records that redrove them."""

from collections.abc import Iterator, Mapping, Sequence

from sendtrail.infra.consuming.stage import Batch
from sendtrail.infra.database import Database, Row, select_matching
from sendtrail.infra.kafka.raw import RawEvent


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
    db: Database,
    limit: int | None,
    *,
    dead: bool | None = None,
    before: tuple[int, int] | None = None,
) -> Iterator[Row]:
    """Yield the archived events that have reached no tenant, roughly the newest first."""
    query = """
        SELECT unrouted.*, received_at, type, tenant, recipients FROM sendtrail.unrouted,
        LATERAL (SELECT * FROM sendtrail.events WHERE event_id = unrouted.event_id LIMIT 1) AS event
        WHERE {matching} ORDER BY position_id DESC, record_offset DESC
    """
    conditions = {"dead = %s": dead, "(position_id, record_offset) < (%s, %s)": before}
    return select_matching(db, query, conditions, limit)


def _columns(position_ids: Mapping[int, int], raws: Sequence[RawEvent]) -> list[object]:
    return [
        [raw.event_id for raw in raws],
        [position_ids[raw.partition] for raw in raws],
        [raw.offset for raw in raws],
    ]
