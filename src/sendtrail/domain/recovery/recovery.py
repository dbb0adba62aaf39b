"""Bringing missing events back: by a replay where that works, else by fetching the payload."""

from datetime import timedelta
from functools import cached_property

import structlog

from sendtrail.domain.recovery import metrics, missing, unprovable, webhook_check
from sendtrail.domain.recovery.missing import Missing
from sendtrail.domain.recovery.payloads import NoPayloadError, fetch_payload
from sendtrail.domain.recovery.webhook_check import WebhookCheck
from sendtrail.infra.database import Database, transaction
from sendtrail.infra.kafka.publisher import Publisher
from sendtrail.infra.kafka.raw import Source, unsigned_headers
from sendtrail.infra.kafka.topics import Topics
from sendtrail.infra.settings import Settings
from sendtrail.resend.client import Resend, ResendError
from sendtrail.resend.webhooks import replay_event

log = structlog.get_logger()

_PROBES, _PROBES_APART = 3, timedelta(hours=1)
_MOST_UNANSWERED = 5
_TRIES_BEFORE_EXPIRED = 3


class Feed:
    """Puts fetched events on the raw topic, where the services take them like any other."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @cached_property
    def _publisher(self) -> Publisher:
        return Publisher(self._settings, Topics(self._settings).raw)

    def add(self, event_id: str, payload: bytes, source: Source) -> None:
        self._publisher.send([(event_id, payload, unsigned_headers(source))])


def note_arrivals(db: Database) -> None:
    for source, replayed, count in missing.sweep(db):
        if source == "webhook":
            webhook_check.note_ids_match(db)
        if source == "webhook" and replayed:
            webhook_check.note_replay(db, arrived=True)
            metrics.OUTCOMES["replayed"].inc(count)
        elif source == "fetched":
            metrics.OUTCOMES["fetched"].inc(count)


class Recoverer:
    def __init__(self, db: Database, resend: Resend, settings: Settings) -> None:
        self._db = db
        self._resend = resend
        self._patience = settings.reconcile_patience
        self._feed = Feed(settings)

    def step(self) -> bool:
        """Try for the most urgent missing event. Return whether any was due."""
        if not (webhook := webhook_check.read_webhook_check(self._db)):
            return False
        if not webhook.ids_match:
            return self._probe(webhook)
        if not (event := missing.take_due(self._db, self._patience)):
            return False
        if event.replayed and event.tries == 1:
            webhook_check.note_replay(self._db, arrived=False)
        if not (self._replay_may_work(webhook, event) and self._replay(event)):
            self._fetch(event)
        return True

    def _probe(self, webhook: WebhookCheck) -> bool:
        """Replay a few events, to learn if they arrive under the ids that they are listed by.

        Until one does, a fetched event could be the double of one that we have.
        """
        db = self._db
        if not (
            webhook.enabled and missing.any_due(db) and webhook_check.take_probe(db, _PROBES_APART)
        ):
            return False
        for _ in range(_PROBES):
            if event := missing.take_due(db, self._patience):
                self._replay(event)
        return True

    def _replay_may_work(self, webhook: WebhookCheck, event: Missing) -> bool:
        if event.tries or not webhook.enabled or event.webhook_id != webhook.id:
            return False
        arriving = webhook.unanswered_replays < _MOST_UNANSWERED
        return arriving or webhook_check.take_probe(self._db, self._patience)

    def _replay(self, event: Missing) -> bool:
        missing.mark_replayed(self._db, event)
        try:
            replay_event(self._resend, event.webhook_id, event.event_id)
        except ResendError as refusal:
            if refusal.may_pass and refusal.status != 429:  # Replays may have a limit of their own.
                raise
            return False
        return True

    def _fetch(self, event: Missing) -> None:
        try:
            payload = fetch_payload(self._resend, event.webhook_id, event.event_id)
        except (ResendError, NoPayloadError) as error:
            if isinstance(error, ResendError) and not error.is_not_found:
                raise
            if event.tries + 1 >= _TRIES_BEFORE_EXPIRED:
                self._give_up(event)
        else:
            self._feed.add(event.event_id, payload, "fetched")

    def _give_up(self, event: Missing) -> None:
        with transaction(self._db):
            unprovable.add(self._db, "expired", event.created_at, event.created_at, events=1)
            missing.forget(self._db, event)
        metrics.OUTCOMES["expired"].inc()
        log.error("event_expired", event_id=event.event_id)
