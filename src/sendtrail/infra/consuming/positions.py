"""The store of consumers' positions and watermarks. Both only ever rise."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

from sendtrail.errors import SendtrailError
from sendtrail.infra.database import Database
from sendtrail.infra.kafka.cluster import TopicState

Mark = Literal["next_offset", "claimed_to"]
UNCLAIMED = (
    "The database was restored, or the router's offsets in Kafka were moved. "
    "Run `sendtrail repair`, with --routing-only if nothing was restored."
)
GONE = (
    "Kafka has cleaned away or lost a record that the router had claimed. "
    "Run `sendtrail repair --routing-only`."
)


@dataclass(frozen=True)
class Position:
    id: int
    next_offset: int
    claimed_to: int

    @property
    def furthest(self) -> int:
        return max(self.next_offset, self.claimed_to)


@dataclass(frozen=True)
class Progress:
    """How far one consumer, with all its replicas, has come."""

    next_offsets: dict[int, int]
    watermark: datetime | None
    lost: int

    def lags(self, topic: TopicState) -> dict[int, int]:
        return {
            partition: max(0, end - self.next_offsets.get(partition, 0))
            for partition, end in topic.ends.items()
        }


def open_positions(
    db: Database, consumer: str, topic_id: str, partitions: Iterable[int]
) -> dict[int, Position]:
    """Return the partitions' positions, starting from zero those that have none.

    It writes to each row, and so waits for a former owner's transaction to end.
    """
    rows = db.execute(
        """
        INSERT INTO sendtrail.positions AS stored (consumer, topic_id, partition)
        SELECT %s, %s, unnest(%s::integer[])
        ON CONFLICT (consumer, topic_id, partition) DO UPDATE SET lost = stored.lost
        RETURNING partition, id, next_offset, claimed_to
        """,
        [consumer, topic_id, sorted(partitions)],
    )
    return {partition: Position(*position) for partition, *position in rows}


def read_positions(db: Database, consumer: str, topic_id: str) -> dict[int, Position]:
    query = """
        SELECT partition, id, next_offset, claimed_to FROM sendtrail.positions
        WHERE consumer = %s AND topic_id = %s
    """
    return {partition: Position(*at) for partition, *at in db.execute(query, [consumer, topic_id])}


def knows_only_other_topics(db: Database, consumer: str, topic_id: str) -> bool:
    query = "SELECT bool_and(topic_id <> %s) FROM sendtrail.positions WHERE consumer = %s"
    [[only_others]] = db.execute(query, [topic_id, consumer])
    return bool(only_others)


def advance(
    db: Database,
    offsets: Mapping[int, int],
    mark: Mark = "next_offset",
    starts: Mapping[int, int] | None = None,
) -> None:
    """Raise positions, given by their ids, provided that they have reached the starts.

    Behind a pooler, a database can be restored without any connection breaking.
    """
    raised = db.execute(
        f"""
        UPDATE sendtrail.positions SET {mark} = greatest({mark}, to_offset)
        FROM unnest(%s::integer[], %s::bigint[], %s::bigint[]) AS moved (id, from_offset, to_offset)
        WHERE positions.id = moved.id AND next_offset >= from_offset
        """,
        [list(offsets), [(starts or {}).get(id_, 0) for id_ in offsets], list(offsets.values())],
    )
    if raised.rowcount < len(offsets):
        raise SendtrailError("A stored position has gone back, as after a restore of the database.")


def note_halt_reason(db: Database, seen: Position, halt_reason: str) -> None:
    """Stop the consumer, unless `repair` has moved the position since it was read."""
    db.execute(
        """
        UPDATE sendtrail.positions SET damage = %s
        WHERE (id, next_offset, claimed_to) = (%s, %s, %s)
        """,
        [halt_reason, *astuple(seen)],
    )


def read_halt_reason(db: Database, consumer: str | None = None) -> str | None:
    """Say why the consumer, or any, has stopped."""
    query = "SELECT max(damage) FROM sendtrail.positions WHERE consumer = coalesce(%s, consumer)"
    [[halt_reason]] = db.execute(query, [consumer])
    return str(halt_reason) if halt_reason else None


def mark_repaired(db: Database) -> None:
    db.execute(
        """
        UPDATE sendtrail.positions SET damage = NULL, claimed_to = next_offset
        WHERE damage IS NOT NULL OR claimed_to > next_offset
        """
    )


def skip_lost(db: Database, position_id: int, oldest_offset: int) -> None:
    """Move a position up to the oldest record that Kafka still has, and count what it missed."""
    db.execute(
        """
        UPDATE sendtrail.positions SET lost = lost + %(to)s - next_offset, next_offset = %(to)s
        WHERE id = %(id)s AND next_offset < %(to)s
        """,
        {"id": position_id, "to": oldest_offset},
    )


def start_over(db: Database, position_id: int, oldest_offset: int) -> None:
    """Begin a new reading of a log whose offsets no longer mean what they did."""
    query = """
        UPDATE sendtrail.positions SET id = DEFAULT, next_offset = %s, claimed_to = 0 WHERE id = %s
    """
    db.execute(query, [oldest_offset, position_id])


def raise_watermark(db: Database, consumer: str, watermark: datetime) -> None:
    db.execute(
        """
        INSERT INTO sendtrail.watermarks AS stored VALUES (%s, %s)
        ON CONFLICT (consumer)
        DO UPDATE SET watermark = greatest(stored.watermark, excluded.watermark)
        """,
        [consumer, watermark],
    )


def read_watermark(db: Database, consumer: str) -> datetime | None:
    query = "SELECT watermark FROM sendtrail.watermarks WHERE consumer = %s"
    row = db.execute(query, [consumer]).fetchone()
    return row[0] if row else None


def await_watermark(db: Database, consumer: str, moment: datetime, seconds: float) -> bool:
    """Give the consumer time to handle all that came before the moment. Return whether it has."""
    deadline = time.monotonic() + seconds
    while not ((watermark := read_watermark(db, consumer)) and watermark >= moment):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


def is_stale(watermark: datetime | None) -> bool:
    return not watermark or datetime.now(UTC) - watermark > timedelta(minutes=1)


def read_progress(db: Database, consumer: str, topic_id: str) -> Progress:
    query = "SELECT coalesce(sum(lost), 0)::bigint FROM sendtrail.positions WHERE consumer = %s"
    [[lost]] = db.execute(query, [consumer])  # on earlier topics of this name too
    stored = read_positions(db, consumer, topic_id)
    next_offsets = {partition: position.next_offset for partition, position in stored.items()}
    return Progress(next_offsets, read_watermark(db, consumer), lost)
