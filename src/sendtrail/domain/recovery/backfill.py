"""Reading in the history from before the reconciler's time. Nothing is delivered again.

Resend does not promise that two webhooks know one event by the same id. So another webhook's
list is read only up to the moment that ours was made, and around that moment events are also
compared by their content.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from sendtrail.domain.events.model import decode_json
from sendtrail.domain.recovery import checkpoint, missing
from sendtrail.domain.recovery import webhook_check as webhook_check
from sendtrail.domain.recovery.on_demand import await_archiver
from sendtrail.domain.recovery.payloads import fetch_payload
from sendtrail.domain.recovery.reconciler import EXPLANATIONS, Reconciler
from sendtrail.domain.recovery.recovery import Feed
from sendtrail.domain.recovery.scanning import lacking
from sendtrail.errors import SendtrailError
from sendtrail.infra.database import Database
from sendtrail.infra.kafka.raw import Source
from sendtrail.infra.settings import Settings
from sendtrail.resend.client import ResendError
from sendtrail.resend.webhooks import Listed, event_pages, named_webhook

_LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)


@dataclass
class Done:
    fetched: int = 0
    doubles: int = 0  # our webhook has them under another id
    failures: dict[str, str] = field(default_factory=dict)


class Backfill:
    def __init__(self, db: Database, reconciler: Reconciler, settings: Settings) -> None:
        self._db = db
        self._resend = reconciler.resend
        self._settings = settings
        self._margin = settings.reconcile_patience
        self._ours = reconciler.look()
        self._seam: dict[str, Listed] = {}  # our webhook's first events
        self._seam_payloads: dict[str, object] = {}
        self.wanted: list[tuple[str, Listed]] = []  # each with its webhook's id
        self.lost = 0  # later events, which are the reconciler's

    def plan(self, since: datetime, webhook_id: str | None, on_page: Callable[[], None]) -> None:
        since = max(since, _LONG_AGO)
        other = self._ours if webhook_id is None else named_webhook(self._resend, webhook_id)
        if other.id != self._ours.id:
            seam_is_listed_at = self._ours.created_at + 3 * self._margin
            time.sleep(max(0, seam_is_listed_at.timestamp() - time.time()))
        await_archiver(self._db)
        self._plan_ours(self._pages(self._ours.id, since - self._margin, on_page), since)
        if other.id != self._ours.id and since < self._ours.created_at + self._margin:
            self._plan_other(self._pages(other.id, since, on_page), other.id)
        self.wanted.sort(key=lambda entry: entry[1].created_at)  # The oldest expire first.

    def run(self, source: Source, on_event: Callable[[], None]) -> Done:
        feed, done = Feed(self._settings), Done()
        for webhook_id, event in self.wanted:
            try:
                payload = fetch_payload(self._resend, webhook_id, event.id)
                is_double = webhook_id != self._ours.id and self._take_double(event, payload)
            except SendtrailError as error:
                if isinstance(error, ResendError) and (error.may_pass or error.refuses_key):
                    raise
                done.failures[event.id] = str(error)
            else:
                if is_double:
                    done.doubles += 1
                else:
                    feed.add(event.id, payload, source)
                    done.fetched += 1
            on_event()
        await_archiver(self._db)
        return done

    def _pages(
        self, webhook_id: str, since: datetime, on_page: Callable[[], None]
    ) -> Iterator[list[Listed]]:
        for page in event_pages(self._resend, webhook_id):
            on_page()
            if not (wanted := [event for event in page if event.created_at >= since]):
                return
            yield wanted

    def _plan_ours(self, pages: Iterator[list[Listed]], since: datetime) -> None:
        proven_since, floor = checkpoint.bounds(self._db)
        seam_ends = self._ours.created_at + 2 * self._margin
        lost = []
        for page in pages:
            self._seam |= {event.id: event for event in page if event.created_at < seam_ends}
            for event in lacking(self._db, page):
                if since <= event.created_at < proven_since:
                    self.wanted.append((self._ours.id, event))
                elif event.created_at >= max(since, floor):
                    lost.append(event)
        watched = webhook_check.read_webhook_check(self._db)
        if watched and watched.ids_match:
            # These must reach their tenants, so they are left to the reconciler.
            missing.note(self._db, self._ours.id, lost, self._margin)
            self.lost = len(lost)
        elif self.wanted:
            raise SendtrailError(f"{EXPLANATIONS['ids_differ']} Try again once one has arrived.")

    def _plan_other(self, pages: Iterator[list[Listed]], webhook_id: str) -> None:
        until = self._ours.created_at + self._margin
        for page in pages:
            archived = missing.archived_sources(self._db, page)
            for event in page:
                is_ours_too = self._seam.pop(event.id, None)
                if event.created_at < until and not is_ours_too and event.id not in archived:
                    self.wanted.append((webhook_id, event))

    def _take_double(self, event: Listed, payload: bytes) -> bool:
        """Whether one of our webhook's first events is the same. Each is the double of only one."""
        if event.created_at < self._ours.created_at - self._margin:
            return False
        content = decode_json(payload)
        for ours in self._seam.values():
            if ours.type == event.type and self._content_of(ours) == content:
                del self._seam[ours.id]
                return True
        return False

    def _content_of(self, event: Listed) -> object:
        if event.id not in self._seam_payloads:
            payload = fetch_payload(self._resend, self._ours.id, event.id)
            self._seam_payloads[event.id] = decode_json(payload)
        return self._seam_payloads[event.id]
