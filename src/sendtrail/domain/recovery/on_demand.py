"""A single pass, as `sendtrail reconcile` makes it: first find, then recover."""

import time
from collections.abc import Iterator
from datetime import datetime, timedelta

from sendtrail.domain.recovery import checkpoint, missing
from sendtrail.domain.recovery.reconciler import EXPLANATIONS, Reconciler
from sendtrail.domain.recovery.recovery import note_arrivals
from sendtrail.domain.recovery.scanning import has_seen_enough, lacking
from sendtrail.domain.recovery.webhook_check import read_webhook_check
from sendtrail.errors import SendtrailError
from sendtrail.infra.consuming.positions import await_watermark
from sendtrail.infra.database import Database, database_time
from sendtrail.resend.webhooks import events_after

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
        if has_seen_enough(db):
            break
        yield had_turn


def check_again(
    db: Database, reconciler: Reconciler, since: datetime, cursor: str | None
) -> tuple[int, str | None]:
    """Check a page of what is proven already. Return how many it lacks, and the next cursor.

    The checkpoint is left alone, so the proof stands and new losses are found meanwhile.
    """
    if not (webhook := read_webhook_check(db)):
        return 0, None
    page = events_after(reconciler.resend, webhook.id, cursor)
    since, until = max(since, checkpoint.bounds(db)[1]), checkpoint.checked_until(db)
    lost = [event for event in lacking(db, page.data) if since <= event.created_at < until]
    missing.note(db, webhook.id, lost, patience=timedelta())
    goes_on = page.has_more and any(event.created_at >= since for event in page.data)
    return len(lost), page.data[-1].id if goes_on else None


def recover_some(reconciler: Reconciler) -> bool:
    """Recover events for a moment. Return whether any was due."""
    ends, tried = time.monotonic() + _STEP_SECONDS, False
    while time.monotonic() < ends:
        if reconciler.recover():
            tried = True
        else:
            time.sleep(_IDLE_SECONDS)
    return tried
