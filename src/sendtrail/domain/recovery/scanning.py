"""Scanning Resend's list of our webhook's events, and noting those that the archive lacks."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta

from sendtrail.domain.recovery import checkpoint, metrics, missing, unprovable, webhook_check
from sendtrail.domain.recovery.checkpoint import Scan
from sendtrail.infra.database import Database
from sendtrail.infra.settings import Settings
from sendtrail.resend.client import Resend, ResendError
from sendtrail.resend.webhooks import RETENTION, Listed, Page, Webhook, events_after

# If listed ids are not those of deliveries, every event looks missing. This many are enough.
_MOST_UNMATCHED = 1000
# In times the patience. A second chance for an event that Resend listed later than it should.
_OVERLAP = 4


def lacking(db: Database, events: Sequence[Listed]) -> list[Listed]:
    """Return those of our webhook's events that are not archived."""
    sources = missing.archived_sources(db, events)
    if "webhook" in sources.values():
        webhook_check.note_ids_match(db)
    metrics.LISTED.inc(len(events))
    return [event for event in events if event.id not in sources]


def has_seen_enough(db: Database) -> bool:
    """Whether so many ids have failed to match that only a match makes scanning on worthwhile."""
    watched = webhook_check.read_webhook_check(db)
    if not watched or watched.ids_match:
        return False
    return missing.count(db, most=_MOST_UNMATCHED) == _MOST_UNMATCHED


class Scanner:
    def __init__(
        self, db: Database, resend: Resend, settings: Settings, look: Callable[[], Webhook]
    ) -> None:
        self._db = db
        self._look = look
        self._resend = resend
        self._settings = settings

    def step(self) -> timedelta | None:
        """Check the next page if one is due, and return how long its scan has taken."""
        if not (scan := checkpoint.take_page(self._db)):
            return None
        pause = timedelta()
        try:
            if has_seen_enough(self._db):
                lacking(self._db, self._list(scan, None).data)  # The newest may bring a match.
                if has_seen_enough(self._db):
                    pause = self._settings.reconcile_interval
            elif self._check_page(scan):
                checkpoint.finish(self._db, scan, self._settings.reconcile_interval)
        finally:
            checkpoint.hand_back(self._db, scan, pause)
        return datetime.now(UTC) - scan.began_at

    def _check_page(self, scan: Scan) -> bool:
        """Move the scan on by a page. Return whether it has reached what was checked before."""
        patience = self._settings.reconcile_patience
        # Nothing may count as proven before we know that the webhook was still enabled.
        if scan.cursor is None and self._look().id != scan.webhook_id:
            return False  # It has just been replaced, and the scan with it.
        page = self._list(scan, scan.cursor)
        if scan.cursor is None:
            scan.head = page.data[0].id if page.data else None
            # The newest events may not be listed yet, and Resend's clock dates them.
            scan.reaches = min(scan.began_at, self._resend.clock) - patience
        ours = [event for event in lacking(self._db, page.data) if event.created_at >= scan.floor]
        missing.note(self._db, scan.webhook_id, ours, patience)

        if not (page.data and page.has_more):
            expired_until = self._resend.clock - RETENTION
            if scan.checked_until < expired_until:
                unprovable.add(self._db, "expired", scan.checked_until, expired_until)
            self._judge_rate(scan, scan.checked_until)
            return True
        last = page.data[-1]
        self._judge_rate(scan, last.created_at)
        scan.cursor = last.id
        # An event that is listed late may carry an old date, so a date alone cannot end the scan.
        if any(event.id == scan.last_head for event in page.data):
            scan.last_head = None
        if all(event.created_at < scan.floor for event in page.data):
            return True
        return scan.last_head is None and last.created_at < scan.checked_until - _OVERLAP * patience

    def _list(self, scan: Scan, cursor: str | None) -> Page[Listed]:
        try:
            return events_after(self._resend, scan.webhook_id, cursor)
        except ResendError as error:
            if not (error.may_pass or error.refuses_key):
                scan.cursor = None  # It may have expired. The next page begins the scan anew.
            raise

    def _judge_rate(self, scan: Scan, reached: datetime) -> None:
        """A long scan falls behind if it takes more time than the events that it covers did."""
        taken = datetime.now(UTC) - scan.began_at
        scan.keeping_up = taken < max(scan.began_at - reached, self._settings.reconcile_interval)
