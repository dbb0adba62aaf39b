"""Walking down Resend's list of our webhook's events, and noting those that the archive lacks."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta

from sendtrail.domain.recovery import checkpoint
from sendtrail.domain.recovery import metrics
from sendtrail.domain.recovery import missing
from sendtrail.domain.recovery import unprovable
from sendtrail.domain.recovery import webhook_check as watching
from sendtrail.domain.recovery.checkpoint import Walk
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
        watching.note_ids_match(db)
    metrics.LISTED.inc(len(events))
    return [event for event in events if event.id not in sources]


def has_seen_enough(db: Database) -> bool:
    """Whether so many ids have failed to match that only a match makes walking on worthwhile."""
    watched = watching.read_watched(db)
    if not watched or watched.ids_match:
        return False
    return missing.count(db, most=_MOST_UNMATCHED) == _MOST_UNMATCHED


class Walker:
    def __init__(
        self, db: Database, resend: Resend, settings: Settings, look: Callable[[], Webhook]
    ) -> None:
        self._db = db
        self._look = look
        self._resend = resend
        self._settings = settings

    def step(self) -> timedelta | None:
        """Check the next page if one is due, and return how long its walk has taken."""
        if not (walk := checkpoint.take_page(self._db)):
            return None
        pause = timedelta()
        try:
            if has_seen_enough(self._db):
                lacking(self._db, self._list(walk, None).data)  # The newest may bring a match.
                if has_seen_enough(self._db):
                    pause = self._settings.reconcile_interval
            elif self._check_page(walk):
                checkpoint.finish(self._db, walk, self._settings.reconcile_interval)
        finally:
            checkpoint.hand_back(self._db, walk, pause)
        return datetime.now(UTC) - walk.began_at

    def _check_page(self, walk: Walk) -> bool:
        """Move the walk on by a page. Return whether it has reached what was checked before."""
        patience = self._settings.reconcile_patience
        # Nothing may count as proven before we know that the webhook was still enabled.
        if walk.cursor is None and self._look().id != walk.webhook_id:
            return False  # It has just been replaced, and the walk with it.
        page = self._list(walk, walk.cursor)
        if walk.cursor is None:
            walk.head = page.data[0].id if page.data else None
            # The newest events may not be listed yet, and Resend's clock dates them.
            walk.reaches = min(walk.began_at, self._resend.clock) - patience
        ours = [event for event in lacking(self._db, page.data) if event.created_at >= walk.floor]
        missing.note(self._db, walk.webhook_id, ours, patience)

        if not (page.data and page.has_more):
            expired_until = self._resend.clock - RETENTION
            if walk.checked_until < expired_until:
                unprovable.add(self._db, "expired", walk.checked_until, expired_until)
            self._judge_pace(walk, walk.checked_until)
            return True
        last = page.data[-1]
        self._judge_pace(walk, last.created_at)
        walk.cursor = last.id
        # An event that is listed late may carry an old date, so a date alone cannot end the walk.
        if any(event.id == walk.last_head for event in page.data):
            walk.last_head = None
        if all(event.created_at < walk.floor for event in page.data):
            return True
        return walk.last_head is None and last.created_at < walk.checked_until - _OVERLAP * patience

    def _list(self, walk: Walk, cursor: str | None) -> Page[Listed]:
        try:
            return events_after(self._resend, walk.webhook_id, cursor)
        except ResendError as error:
            if not (error.may_pass or error.refuses_key):
                walk.cursor = None  # It may have expired. The next page begins the walk anew.
            raise

    def _judge_pace(self, walk: Walk, reached: datetime) -> None:
        """A long walk falls behind if it takes more time than the events that it covers did."""
        taken = datetime.now(UTC) - walk.began_at
        walk.keeping_up = taken < max(walk.began_at - reached, self._settings.reconcile_interval)
