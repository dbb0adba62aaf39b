"""One turn of reconciling, for the service and the command alike.

Every step takes its piece of work in the database before it calls Resend. So any number of
replicas and commands can run at once, and any can die at any point.
"""

import time
from datetime import UTC, datetime, timedelta
from functools import partial

from sendtrail.domain.recovery import checkpoint, diagnosis, missing, webhook_check
from sendtrail.domain.recovery.completeness import Obstacle
from sendtrail.domain.recovery.recovery import Recoverer, note_arrivals
from sendtrail.domain.recovery.scanning import Scanner
from sendtrail.errors import SendtrailError
from sendtrail.infra.consuming.positions import is_stale, read_watermark
from sendtrail.infra.database import Database
from sendtrail.infra.periodic import PeriodicTask
from sendtrail.infra.service import Sleep
from sendtrail.infra.settings import Settings
from sendtrail.resend.client import Resend
from sendtrail.resend.rate_limiter import background_limiter

_LONGEST_UNWATCHED = timedelta(minutes=1)
_LONG_WALK = timedelta(minutes=1)
EXPLANATIONS: dict[Obstacle, str] = {
    "archiver_behind": "The archiver is stopped or behind, so nothing can be judged.",
    "ids_differ": "No id in Resend's list has ever matched a webhook that arrived. Either none "
    "reaches the gateway, or the list uses other ids. Nothing is fetched until one matches.",
}


class Reconciler:
    def __init__(
        self,
        db: Database,
        settings: Settings,
        sleep: Sleep = time.sleep,
        *,
        follows_secret: bool = False,
    ) -> None:
        """Only the service follows its secret to another webhook. A shell may hold any."""
        self._db = db
        self._settings = settings
        self.resend = Resend(settings, background_limiter(db, settings, sleep))
        self.look = partial(
            webhook_check.look, db, self.resend, settings, may_replace=follows_secret
        )
        self._scanner = Scanner(db, self.resend, settings, self.look)
        self._recoverer = Recoverer(db, self.resend, settings)
        watch_every = min(settings.reconcile_interval, _LONGEST_UNWATCHED).total_seconds()
        self._watch = PeriodicTask(self.look, watch_every)
        self._note_arrivals = PeriodicTask(lambda: note_arrivals(db), 0.5)
        self._notice_gaps = PeriodicTask(self._hurry_for_new_gaps, 2)

    def close(self) -> None:
        self.resend.close()

    def turn(self) -> bool:
        """Do the most pressing thing. Return whether there was any."""
        self._watch()
        self._notice_gaps()
        # A scan goes first, so that the most urgent events are known. But not for long.
        scanning_for = None if self._archiver_is_behind() else self._scanner.step()
        if scanning_for is not None and scanning_for < _LONG_WALK:
            return True
        interval = self._settings.reconcile_interval
        return (
            self.recover()
            or scanning_for is not None
            or diagnosis.ask_next(self._db, self.resend, interval)
        )

    def scan(self) -> bool:
        """Check the next page without waiting for the schedule. Return whether we had a turn."""
        self._watch()
        if self._archiver_is_behind():
            raise SendtrailError(EXPLANATIONS["archiver_behind"])
        checkpoint.hurry(self._db)
        return self._scanner.step() is not None

    def recover(self) -> bool:
        self._watch()
        self._note_arrivals()
        return self._recoverer.step()

    def obstacle(self) -> Obstacle | None:
        if self._archiver_is_behind():
            return "archiver_behind"
        watched = webhook_check.read_webhook_check(self._db)
        if watched and not watched.ids_match:
            probes_overdue = datetime.now(UTC) - 3 * self._settings.reconcile_patience
            if missing.count(self._db, listed_before=probes_overdue, most=1):
                return "ids_differ"
        return None

    def _archiver_is_behind(self) -> bool:
        return is_stale(read_watermark(self._db, "archiver"))

    def _hurry_for_new_gaps(self) -> None:
        patience = self._settings.reconcile_patience
        # Resend is asked about a gap only once recovery has had its chance.
        if diagnosis.notice_gaps(self._db, first_wait=3 * patience):
            checkpoint.hurry(self._db, apart=patience)
