"""The records that were claimed and not committed. Each must come again: a later copy of its
event would be dropped as a repeat."""

from sendtrail.domain.routing import claims
from sendtrail.errors import SendtrailError
from sendtrail.infra.consuming import positions
from sendtrail.infra.consuming.stage import Batch
from sendtrail.infra.database import Database


class Unsettled:
    def __init__(self) -> None:
        self._due: dict[int, range] = {}

    def check(self, db: Database, batch: Batch) -> None:
        """Give it each batch since the last resumption, before that is claimed."""
        for topic_partition in batch.next_offsets:
            position_id = batch.position_ids[topic_partition.partition]
            if position_id not in self._due:
                stored = positions.read_position(db, position_id)
                self._due[position_id] = range(stored.next_offset, stored.claimed_to)
            due = self._due[position_id]
            if not (passed := range(due.start, min(due.stop, topic_partition.offset))):
                continue
            self._due[position_id] = range(passed.stop, due.stop)
            come = [
                r.offset
                for r in batch.events
                if r.partition == topic_partition.partition and r.offset in passed
            ]
            if len(come) < len(passed) and claims.any_other_in(db, position_id, passed, come):
                positions.note_halt_reason(
                    db, positions.read_position(db, position_id), positions.GONE
                )
                raise SendtrailError(positions.GONE)
