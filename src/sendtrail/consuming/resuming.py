"""Deciding where to read from, after a start, a rebalance or a failure."""

from collections.abc import Mapping

import structlog

from sendtrail.cluster import TopicState
from sendtrail.consuming import positions
from sendtrail.consuming.metrics import LoopMetrics
from sendtrail.consuming.positions import Position
from sendtrail.database import Database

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
    if stored.next_offset > end:
        log.error("log_truncated", partition=partition, position=stored.next_offset, end=end)
        metrics.truncations.inc()
        positions.start_over(db, stored.id, start)
        return
    next_offset = stored.next_offset
    if next_offset < committed.get(partition, 0) <= end:
        next_offset = committed[partition]
        positions.advance(db, {stored.id: next_offset})
    if next_offset < start:
        log.error("records_lost", partition=partition, count=start - next_offset)
        positions.skip_lost(db, stored.id, start)
