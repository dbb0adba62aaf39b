"""The store of claims, which decide the one copy of an event that is routed.

A claim names a record, not just an id. After a crash between the claim and Kafka's commit the
same record finds its own claim and is routed, where a set of seen ids would lose it.
"""

from datetime import datetime, timedelta

from sendtrail.consuming.stage import Batch
from sendtrail.database import Database, delete_oldest, transaction
from sendtrail.raw import RawEvent

TURN = "claims"  # shared by the routers' batches, and taken alone by `repair`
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
        batch.store_positions(db, "claimed_to")
        if db.execute(_CLAIM, [*columns, ttl.total_seconds()]).rowcount == len(batch.events):
            return batch.events
        holders = set(db.execute(_HOLDERS, [event_ids], binary=True).fetchall())
    return [raw for raw in batch.events if (position_ids[raw.partition], raw.offset) in holders]


def ticket(replay_id: str, event_id: str) -> str:
    """Return what is claimed for an event that a replay brings."""
    return f"{replay_id} {event_id}"


def drop_unsettled(db: Database) -> None:
    db.execute("""
        DELETE FROM sendtrail.claims USING sendtrail.positions
        WHERE positions.id = position_id AND record_offset >= next_offset
    """)


def replace_since(db: Database, since: datetime, routed: str) -> None:
    """Make the claims from then on those of a query's ids and times. No record holds a new one."""
    db.execute(
        f"""
        DELETE FROM sendtrail.claims WHERE received_at >= %s AND NOT EXISTS (
            SELECT FROM ({routed}) AS routed (event_id) WHERE routed.event_id = claims.event_id)
        """,
        [since],
    )
    db.execute(f"""
        INSERT INTO sendtrail.claims (position_id, record_offset, event_id, received_at)
        SELECT 0, 0, * FROM ({routed}) AS routed ON CONFLICT DO NOTHING
    """)


def prune(db: Database, received_before: datetime) -> None:
    delete_oldest(db, "claims", received_before)
