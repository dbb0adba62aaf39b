"""The records that were claimed and not committed. Each must come again: a later copy of its
event would be dropped as a repeat."""

from sendtrail.domain.routing import claims
from sendtrail.errors import SendtrailError
from sendtrail.infra.consuming import positions
from sendtrail.infra.consuming.stage import Batch
from sendtrail.infra.database import Database


def check_unsettled(db: Database, batch: Batch) -> None:
    """Call it before the batch is claimed."""
    for moved in batch.next_offsets:
        partition = moved.partition
        at = positions.Position(
            batch.position_ids[partition], batch.starts[partition], batch.claimed_to[partition]
        )
        if not (passed := range(at.next_offset, min(at.claimed_to, moved.offset))):
            continue
        come = [r.offset for r in batch.events if r.partition == partition and r.offset in passed]
        if len(come) < len(passed) and claims.any_other_in(db, at.id, passed, come):
            positions.note_halt_reason(db, at, positions.GONE)
            raise SendtrailError(positions.GONE)
