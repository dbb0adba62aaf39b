"""Telling the first body under an event id from any later one. Only the first counts.

The archive knows, but the sender must not wait for the archiver. So it keeps the ids that it reads
ahead of it, until the archiver has passed them.
"""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from sendtrail.infra.consuming.positions import read_watermark
from sendtrail.infra.consuming.stage import Batch
from sendtrail.infra.database import Database, delete_oldest
from sendtrail.infra.kafka.raw import RawEvent

# An event is dated on receipt, which can be a while before Kafka has it.
_OVERLAP = timedelta(minutes=10)


def note_seen(db: Database, batch: Batch) -> set[str]:
    """Remember the batch's ids that the archiver has not come to. Return those seen before."""
    query = """
        SELECT ours.partition, its.next_offset
        FROM sendtrail.positions AS ours JOIN sendtrail.positions AS its USING (topic_id, partition)
        WHERE ours.id = ANY(%s) AND its.consumer = 'archiver'
    """
    archived_to: dict[int, int] = dict(db.execute(query, [[*batch.position_ids.values()]]))
    ahead = [raw for raw in batch.first_copies() if raw.offset >= archived_to.get(raw.partition, 0)]
    if not ahead:
        return set()
    query = """
        WITH noted AS (
            INSERT INTO sendtrail.sender_seen SELECT unnest(%(ids)b::text[]), %(at)s
            ON CONFLICT DO NOTHING RETURNING event_id)
        SELECT unnest(%(ids)b::text[]) EXCEPT SELECT event_id FROM noted
    """
    values = {"ids": [raw.event_id for raw in ahead], "at": max(raw.received_at for raw in ahead)}
    return {event_id for (event_id,) in db.execute(query, values)}


def as_first_received(db: Database, raws: Sequence[RawEvent]) -> list[RawEvent]:
    """Leave out those that the archive has another body for, and date repeats like their first."""
    query = """
        SELECT event_id, received_at, body FROM sendtrail.archive WHERE event_id = ANY(%(ids)b)
        UNION ALL
        SELECT event_id, received_at, NULL FROM sendtrail.forgotten
        WHERE event_id = ANY(%(ids)b) AND received_at IS NOT NULL
    """
    rows = db.execute(query, {"ids": [raw.event_id for raw in raws]}, binary=True) if raws else ()
    known = {event_id: first for event_id, *first in rows}
    firsts = []
    for raw in raws:
        received_at, body = known.get(raw.event_id, (raw.received_at, None))
        # An erasure may have changed the archive's copy of this very record.
        if received_at == raw.received_at or body == raw.body:
            firsts.append(replace(raw, received_at=received_at))
    return firsts


def prune(db: Database, kept_at_most: timedelta) -> None:
    oldest = datetime.now(UTC) - kept_at_most
    archived = read_watermark(db, "archiver") or oldest
    delete_oldest(db, "sender_seen", max(oldest, archived - _OVERLAP))
