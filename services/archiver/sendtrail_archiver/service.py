from datetime import datetime

from prometheus_client import Counter

from sendtrail import fills
from sendtrail.consuming.stage import Batch, Stage
from sendtrail.database import Database, transaction
from sendtrail.events import Event, UnreadableError, read_event
from sendtrail.raw import RawEvent
from sendtrail.rules import RuleBook
from sendtrail.running import run_stages
from sendtrail.settings import Settings
from sendtrail.tenancy import Tenancy
from sendtrail_archiver import store

_FILL_LIMIT = 10_000
_RECORDS = Counter("sendtrail_archiver_records", "Raw records, by what became of them.", ["result"])
_ARCHIVED, _DUPLICATE = _RECORDS.labels("archived"), _RECORDS.labels("duplicate")
_EMAILS = Counter("sendtrail_archiver_email_events", "New events of these types.", ["type"])
_EMAILS_BY_TYPE = {
    name: _EMAILS.labels(name)
    for name in ("email.sent", "email.delivered", "email.bounced", "email.complained")
}


class Archiver(Stage):
    name = "archiver"

    def __init__(self, settings: Settings) -> None:
        self._rules = RuleBook(settings.tenant_tag)

    def handle(self, batch: Batch, db: Database) -> None:
        events = batch.first_copies()
        with batch.committing(db):
            tenancy = self._rules.current(db).tenancy
            # COPY is the fastest way in but cannot skip a conflict, hence the look-up. Should a
            # replica get in between, the primary key fails the batch and it is read again.
            archived = store.already_archived(db, [raw.event_id for raw in events])
            new = [_read(raw, tenancy) for raw in events if raw.event_id not in archived]
            store.add(db, new)
        _count_emails(new)
        _ARCHIVED.inc(len(new))
        _DUPLICATE.inc(len(batch.events) - len(new))

    def upkeep(self, db: Database, watermark: datetime) -> None:
        with transaction(db):
            store.fill_tenants(db, fills.take_archived(db, _FILL_LIMIT))


def _count_emails(events: list[Event | RawEvent]) -> None:
    types = [e.type for e in events if isinstance(e, Event) and e.raw.source != "backfill"]
    for event_type, counter in _EMAILS_BY_TYPE.items():
        counter.inc(types.count(event_type))


def _read(raw: RawEvent, tenancy: Tenancy) -> Event | RawEvent:
    try:
        return read_event(raw, tenancy)
    except UnreadableError:
        return raw


def run(settings: Settings) -> None:
    run_stages(settings, Archiver(settings))
