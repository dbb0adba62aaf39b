"""Deciding where to read from, and whether to, after a start, a rebalance or a failure."""

from collections.abc import Mapping

import structlog

from sendtrail.cluster import TopicState
from sendtrail.consuming import positions
from sendtrail.consuming.metrics import LoopMetrics
from sendtrail.consuming.positions import Position
from sendtrail.consuming.stage import Batch
from sendtrail.database import Database

log = structlog.get_logger()

_UNCLAIMED = "The database was restored, or the router's offsets in Kafka were moved."
_GONE = "Kafka has cleaned away or lost a record that the router had claimed."


def fit_to_log(
    db: Database,
    partition: int,
    stored: Position,
    *,
    committed: Mapping[int, int],
    starts: Mapping[int, int],
    topic: TopicState,
    metrics: LoopMetrics,
) -> None:
    """Bring a stored position within what Kafka has, and never silently."""
    start, end = starts[partition], topic.ends[partition]
    if stored.next_offset > end:
        if stored.claimed_to > stored.next_offset:
            positions.note_damage(db, stored.id, _GONE)
        log.error("log_truncated", partition=partition, position=stored.next_offset, end=end)
        metrics.truncations.inc()
        positions.start_over(db, stored.id, start)
        return
    next_offset = stored.next_offset
    if next_offset < committed.get(partition, 0) <= end:
        if committed[partition] > stored.claimed_to:
            # Going on would route repeats again, or skip what lies between.
            positions.note_damage(db, stored.id, _UNCLAIMED)
            return
        next_offset = committed[partition]
        positions.advance(db, {stored.id: next_offset})
    if next_offset < start:
        if stored.claimed_to > next_offset:
            positions.note_damage(db, stored.id, _GONE)
        log.error("records_lost", partition=partition, count=start - next_offset)
        positions.skip_lost(db, stored.id, start)


class Unsettled:
    """The records that were claimed and not committed. Each must come again: a later copy of its
    event would be dropped as a repeat."""

    def __init__(self, stored: Mapping[int, Position]) -> None:
        self._due = {
            partition: range(position.next_offset, position.claimed_to)
            for partition, position in stored.items()
        }

    def have_come(self, db: Database, batch: Batch) -> bool:
        for place in batch.next_offsets:
            if due := self._due[place.partition]:
                passed = range(due.start, min(due.stop, place.offset))
                self._due[place.partition] = range(passed.stop, due.stop)
                offsets = {raw.offset for raw in batch.events if raw.partition == place.partition}
                if not offsets.issuperset(passed):
                    positions.note_damage(db, batch.position_ids[place.partition], _GONE)
                    return False
        return True
