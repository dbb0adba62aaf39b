"""Deciding where to read from, and whether to, after a start, a rebalance or a failure."""

from collections.abc import Mapping

import structlog

from sendtrail.infra.consuming import positions
from sendtrail.infra.consuming.metrics import LoopMetrics
from sendtrail.infra.consuming.positions import Position
from sendtrail.infra.database import Database
from sendtrail.infra.kafka.cluster import TopicState

log = structlog.get_logger()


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
    kafkas = committed.get(partition, 0)
    next_offset = kafkas if stored.next_offset < kafkas <= end else stored.next_offset
    if next_offset > stored.furthest:
        # Going on would route repeats again, or skip what lies between.
        positions.note_halt_reason(db, stored, positions.UNCLAIMED)
    elif stored.claimed_to > next_offset and (next_offset < start or stored.claimed_to > end):
        positions.note_halt_reason(db, stored, positions.GONE)
    elif next_offset > end:
        log.error("log_truncated", partition=partition, position=next_offset, end=end)
        metrics.truncations.inc()
        positions.start_over(db, stored.id, start)
    else:
        positions.advance(db, {stored.id: next_offset})
        if next_offset < start:
            log.error("records_lost", partition=partition, count=start - next_offset)
            positions.skip_lost(db, stored.id, start)
