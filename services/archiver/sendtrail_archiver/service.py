from prometheus_client import Counter

from sendtrail.consuming.loop import run_stage
from sendtrail.consuming.stage import Batch, Stage
from sendtrail.database import Database
from sendtrail.events import Event, UnreadableError, read_event
from sendtrail.raw import RawEvent
from sendtrail.settings import Settings
from sendtrail_archiver import store

_RECORDS = Counter("sendtrail_archiver_records", "Raw records, by what became of them.", ["result"])
_ARCHIVED, _DUPLICATE = _RECORDS.labels("archived"), _RECORDS.labels("duplicate")


class Archiver(Stage):
    name = "archiver"

    def __init__(self, settings: Settings) -> None:
        self._tenant_tag = settings.tenant_tag

    def handle(self, batch: Batch, db: Database) -> None:
        events = batch.first_copies()
        with batch.committing(db):
            # COPY is the fastest way in but cannot skip a conflict, hence the look-up. Should a
            # replica get in between, the primary key fails the batch and it is read again.
            archived = store.already_archived(db, [raw.event_id for raw in events])
            new = [raw for raw in events if raw.event_id not in archived]
            store.add(db, map(self._read, new))
        _ARCHIVED.inc(len(new))
        _DUPLICATE.inc(len(batch.events) - len(new))

    def _read(self, raw: RawEvent) -> Event | RawEvent:
        try:
            return read_event(raw, self._tenant_tag)
        except UnreadableError:
            return raw


def run(settings: Settings) -> None:
    run_stage(Archiver(settings), settings)
