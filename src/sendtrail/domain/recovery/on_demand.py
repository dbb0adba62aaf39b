"""A single pass, as `sendtrail reconcile` makes it: first find, then recover."""

import time
from collections.abc import Callable

from sendtrail.domain.recovery import checkpoint, missing, unprovable
from sendtrail.domain.recovery import webhook_check as webhook_check
from sendtrail.domain.recovery.reconciler import EXPLANATIONS, Reconciler
from sendtrail.domain.recovery.recovery import note_arrivals
from sendtrail.domain.recovery.scanning import has_seen_enough
from sendtrail.errors import SendtrailError
from sendtrail.infra.consuming.positions import await_watermark
from sendtrail.infra.database import Database, database_time
from sendtrail.infra.settings import Settings

_ARCHIVER_SECONDS = 30
_IDLE_SECONDS = 0.1


def await_archiver(db: Database) -> None:
    if not await_watermark(db, "archiver", database_time(db), _ARCHIVER_SECONDS):
        raise SendtrailError(EXPLANATIONS["archiver_behind"])
    note_arrivals(db)


def find(db: Database, reconciler: Reconciler, on_page: Callable[[], None]) -> None:
    """Check what is new in Resend's list, and give the archiver time to store what it has."""
    started_at = database_time(db)
    while not checkpoint.has_scanned_since(db, started_at):
        if reconciler.scan():
            on_page()
        else:
            time.sleep(_IDLE_SECONDS)  # A running service has this page.
        if has_seen_enough(db):
            break
    await_archiver(db)


def recover(
    db: Database, reconciler: Reconciler, settings: Settings, on_arrivals: Callable[[int], None]
) -> tuple[int, int]:
    """Recover what is missing now, until nothing helps. Count what remains, and what expired."""
    started_at = database_time(db)
    longest_idle = 2 * settings.reconcile_patience.total_seconds() + 5
    webhook_check.allow_probe(db)
    expired_before = unprovable.expired_events(db)
    remaining = missing.count(db, listed_before=started_at)
    moved_at = counted_at = time.monotonic()
    while remaining and time.monotonic() - moved_at < longest_idle:
        if reconciler.recover():
            moved_at = time.monotonic()
        else:
            time.sleep(_IDLE_SECONDS)
        if time.monotonic() - counted_at > 0.5:
            counted_at, before = time.monotonic(), remaining
            remaining = missing.count(db, listed_before=started_at)
            on_arrivals(before - remaining)
    return remaining, unprovable.expired_events(db) - expired_before
