"""A single pass, as `sendtrail reconcile` makes it: first find, then recover.

Each function yields after every short step, and can be begun again with the same arguments.
"""

import time
from collections.abc import Iterator
from datetime import datetime, timedelta

from sendtrail.domain.recovery import checkpoint, missing
from sendtrail.domain.recovery.reconciler import EXPLANATIONS, Reconciler
from sendtrail.domain.recovery.recovery import note_arrivals
from sendtrail.domain.recovery.scanning import has_seen_enough
from sendtrail.errors import SendtrailError
from sendtrail.infra.consuming.positions import await_watermark
from sendtrail.infra.database import Database, database_time

_ARCHIVER_SECONDS = 25  # less than a job's step may take
_IDLE_SECONDS = 0.1
_STEP_SECONDS = 0.5


def await_archiver(db: Database) -> None:
    if not await_watermark(db, "archiver", database_time(db), _ARCHIVER_SECONDS):
        raise SendtrailError(EXPLANATIONS["archiver_behind"])
    note_arrivals(db)


def find(db: Database, reconciler: Reconciler, asked_at: datetime) -> Iterator[bool]:
    """Check what is new in Resend's list. Yield whether the step read a page."""
    while not checkpoint.has_scanned_since(db, asked_at):
        if not (had_turn := reconciler.scan()):
            time.sleep(_IDLE_SECONDS)  # A running service has this page.
        yield had_turn
        if has_seen_enough(db):
            break


def recover(
    db: Database,
    reconciler: Reconciler,
    listed_before: datetime,
    moved_at: datetime,
    patience: timedelta,
) -> Iterator[tuple[int, datetime]]:
    """Recover events until nothing helps. Yield how many remain, and when one was last tried."""
    longest_idle = 2 * patience + timedelta(seconds=5)
    while True:
        step_ends, moved = time.monotonic() + _STEP_SECONDS, False
        while time.monotonic() < step_ends:
            if reconciler.recover():
                moved = True
            else:
                time.sleep(_IDLE_SECONDS)
        now, remaining = database_time(db), missing.count(db, listed_before=listed_before)
        moved_at = now if moved else moved_at
        yield remaining, moved_at
        if not remaining or now - moved_at > longest_idle:
            return
