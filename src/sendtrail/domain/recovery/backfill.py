"""Reading in the history from before the reconciler's time. Nothing is delivered again.

Resend does not promise that two webhooks know one event by the same id. So another webhook's
list is read only up to the moment that ours was made, and around that moment (the seam) events
are also compared by their content.
"""

import hashlib
import json
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

from sendtrail.domain.events.model import decode_json
from sendtrail.domain.recovery import checkpoint, missing, webhook_check
from sendtrail.domain.recovery.backfill_plan import Plan
from sendtrail.domain.recovery.on_demand import await_archiver
from sendtrail.domain.recovery.payloads import fetch_payload
from sendtrail.domain.recovery.reconciler import EXPLANATIONS, Reconciler
from sendtrail.domain.recovery.recovery import Feed
from sendtrail.domain.recovery.scanning import lacking
from sendtrail.domain.recovery.subscription import named_webhook
from sendtrail.errors import RefusedError, SendtrailError
from sendtrail.infra.kafka.raw import Source
from sendtrail.infra.settings import Settings
from sendtrail.infra.text import storable
from sendtrail.resend.client import ResendError
from sendtrail.resend.webhooks import Listed, events_after

_LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)
_MOST_NAMED_FAILURES = 1000


@dataclass
class Listing:
    """How far the planning has come."""

    stage: Literal["start", "ours", "lost", "other", "planned"] = "start"
    cursor: str | None = None
    pages: int = 0
    lost: int = 0  # later events, which are the reconciler's


@dataclass
class Fetching:
    fetched: int = 0
    doubles: int = 0  # our webhook has them under another id
    failed: int = 0
    failures: dict[str, str] = field(default_factory=dict)  # the first causes, by event id


class Backfill:
    """Its generators yield after each short step. They keep their state in what they are given."""

    def __init__(self, plan: Plan, reconciler: Reconciler, settings: Settings) -> None:
        self._plan, self._db = plan, plan.db
        self._resend = reconciler.resend
        self._feed = Feed(settings)
        self._margin = settings.reconcile_patience
        self._ours = reconciler.look()

    def find(self, state: Listing, since: datetime, webhook_id: str | None) -> Iterator[None]:
        since, ours = max(since, _LONG_AGO), self._ours
        other = None if webhook_id == ours.id else webhook_id
        if state.stage == "start":
            if other is not None:
                named_webhook(self._resend, other)
                while datetime.now(UTC) < ours.created_at + 3 * self._margin:
                    time.sleep(0.2)  # until the seam is listed
                    yield
            await_archiver(self._db)
            state.stage = "ours"
        if state.stage == "ours":
            for page in self._pages(state, ours.id, since - self._margin):
                self._plan_ours(page, since)
                yield
            state.stage, state.cursor = "lost", None
        if state.stage == "lost":
            yield from self._hand_over_lost(state)
            state.stage = "other"
        if state.stage == "other" and other and since < ours.created_at + self._margin:
            for page in self._pages(state, other, since):
                self._plan_other(page, other)
                yield
        state.stage = "planned"

    def fetch(self, state: Fetching, source: Source) -> Iterator[None]:
        while oldest := self._plan.oldest("wanted", 1):  # The oldest expire first.
            [(webhook_id, event)], double = oldest, None
            try:
                # At the seam, first learn what our webhook has, a request at a time.
                if (is_near := self._is_at_seam(webhook_id, event)) and self._read_seam(event):
                    yield
                    continue
                payload = fetch_payload(self._resend, webhook_id, event.id)
            except SendtrailError as error:
                if isinstance(error, ResendError) and (error.may_pass or error.refuses_key):
                    raise
                state.failed += 1
                if state.failed <= _MOST_NAMED_FAILURES:
                    state.failures[event.id] = storable(str(error))
            else:
                if double := self._double_of(event, payload) if is_near else None:
                    state.doubles += 1
                else:
                    self._feed.add(event.id, payload, source)
                    state.fetched += 1
            with self._db.transaction():
                self._plan.remove("wanted", [event.id])
                if double:  # Each is the double of only one.
                    self._plan.remove("seam", [double])
            yield
        await_archiver(self._db)

    def _pages(self, state: Listing, webhook_id: str, since: datetime) -> Iterator[list[Listed]]:
        while True:
            page = events_after(self._resend, webhook_id, state.cursor)
            if not (wanted := [event for event in page.data if event.created_at >= since]):
                return
            state.cursor, state.pages = page.data[-1].id, state.pages + 1
            yield wanted
            if not page.has_more:
                return

    def _plan_ours(self, page: list[Listed], since: datetime) -> None:
        proven_since, floor = checkpoint.bounds(self._db)
        seam_ends, ours = self._ours.created_at + 2 * self._margin, self._ours.id
        absent = [event for event in lacking(self._db, page) if event.created_at >= since]
        self._plan.add("seam", ours, [e for e in page if e.created_at < seam_ends])
        self._plan.add("wanted", ours, [e for e in absent if e.created_at < proven_since])
        self._plan.add(
            "lost", ours, [e for e in absent if e.created_at >= max(proven_since, floor)]
        )

    def _hand_over_lost(self, state: Listing) -> Iterator[None]:
        """These must reach their tenants, so they are left to the reconciler."""
        watched = webhook_check.read_webhook_check(self._db)
        if not (watched and watched.ids_match):
            if self._plan.oldest("wanted", 1):
                cause = f"{EXPLANATIONS['ids_differ']} Try again once one has arrived."
                raise RefusedError("conflict", cause)
            return
        while lost := [event for _, event in self._plan.oldest("lost", 1000)]:
            missing.note(self._db, self._ours.id, lost, self._margin)
            self._plan.remove("lost", [event.id for event in lost])
            state.lost += len(lost)
            yield

    def _plan_other(self, page: list[Listed], webhook_id: str) -> None:
        until = self._ours.created_at + self._margin
        known = self._plan.share([event.id for event in page])
        known |= missing.archived_sources(self._db, page).keys()
        wanted = [event for event in page if event.created_at < until and event.id not in known]
        self._plan.add("wanted", webhook_id, wanted)

    def _is_at_seam(self, webhook_id: str, event: Listed) -> bool:
        ours = self._ours
        return webhook_id != ours.id and event.created_at >= ours.created_at - self._margin

    def _read_seam(self, event: Listed) -> bool:
        """Fetch one more of our webhook's first events of this type, if one is left."""
        for event_id, digest in self._plan.seam(event.type):
            if digest is None:
                payload = fetch_payload(self._resend, self._ours.id, event_id)
                self._plan.note_digest(event_id, _digest(payload))
                return True
        return False

    def _double_of(self, event: Listed, payload: bytes) -> str | None:
        digest = _digest(payload)
        return next((id_ for id_, known in self._plan.seam(event.type) if known == digest), None)


def _digest(payload: bytes) -> bytes:
    return hashlib.sha256(json.dumps(decode_json(payload), sort_keys=True).encode()).digest()
