"""The store of claims, which decide the one copy of an event that is routed.

A claim names a record, not just an id. After a crash between the claim and Kafka's commit the
same record finds its own claim and is routed, where a set of seen ids would lose it.
"""

from datetime import datetime, timedelta

from sendtrail.errors import SendtrailError
from sendtrail.infra.consuming.stage import Batch
from sendtrail.infra.database import Database, delete_oldest, transaction, try_advisory_lock
from sendtrail.infra.kafka.raw import RawEvent

LOCK = "claims"  # shared by the routers' batches, and taken alone by `repair`
REPAIR = "repair"  # the id of its replay
_CLAIM = """
    INSERT INTO sendtrail.claims AS held (event_id, position_id, record_offset, received_at)
    SELECT * FROM unnest(%b::text[], %b::integer[], %b::bigint[], %b::timestamptz[])
    ON CONFLICT (event_id) DO UPDATE
    SET (position_id, record_offset, received_at)
      = (excluded.position_id, excluded.record_offset, excluded.received_at)
    WHERE held.received_at < excluded.received_at - make_interval(secs => %s)
"""
_HOLDERS = "SELECT position_id, record_offset FROM sendtrail.claims WHERE event_id = ANY(%b)"


def claim(db: Database, batch: Batch, ttl: timedelta) -> list[RawEvent]:
    """Claim the batch's ids durably, and return the records that hold their claim, in order."""
    claimants = batch.first_copies()
    event_ids = [raw.event_id for raw in claimants]
    position_ids = batch.position_ids
    columns = [
        event_ids,
        [position_ids[raw.partition] for raw in claimants],
        [raw.offset for raw in claimants],
        [raw.received_at for raw in claimants],
    ]
    with transaction(db, durable=True):
        batch.note_claimed(db)
        if db.execute(_CLAIM, [*columns, ttl.total_seconds()]).rowcount == len(batch.events):
            return batch.events
        holders = set(db.execute(_HOLDERS, [event_ids], binary=True).fetchall())
    return [raw for raw in batch.events if (position_ids[raw.partition], raw.offset) in holders]


def dedupe_key(replay_id: str, event_id: str) -> str:
    """Return what is claimed for an event that a replay brings. A repair's is no second copy."""
    return event_id if replay_id == REPAIR else f"{replay_id} {event_id}"


def share_turn(db: Database) -> None:
    if not try_advisory_lock(db, LOCK, shared=True):
        raise SendtrailError("`repair` is at work.")


def any_other_in(db: Database, position_id: int, offsets: range, known: list[int]) -> bool:
    """Return whether an unsettled record in this range, other than these, holds a claim."""
    query = """
        SELECT FROM sendtrail.claims
        WHERE position_id = %s AND record_offset >= %s AND record_offset < %s
          AND record_offset <> ALL(%s::bigint[])
          AND received_at > coalesce(
              (SELECT watermark - interval '1 hour' FROM sendtrail.watermarks
               JOIN sendtrail.positions USING (consumer) WHERE id = %s), '-infinity')
        LIMIT 1
    """
    values = [position_id, offsets.start, offsets.stop, known, position_id]
    return db.execute(query, values).rowcount > 0


def drop_unsettled(db: Database, consumer: str) -> None:
    query = """
        DELETE FROM sendtrail.claims USING sendtrail.positions
        WHERE consumer = %s AND id = position_id AND record_offset >= next_offset
    """
    db.execute(query, [consumer])


def add_routed(db: Database, routed: str) -> None:
    """Claim a query's ids, at its times, for no record."""
    db.execute(f"""
        INSERT INTO sendtrail.claims (position_id, record_offset, event_id, received_at)
        SELECT 0, 0, * FROM ({routed}) AS routed ON CONFLICT DO NOTHING
    """)


def prune(db: Database, received_before: datetime) -> None:
    delete_oldest(db, "claims", received_before)
