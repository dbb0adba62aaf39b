"""The transactional outbox for Sendtrail's own events, and the relay that empties it.

An event is stored together with the change that it tells of, so no change waits for Kafka. It is
published at least once, and the archiver and the router drop repeats by its id.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

import msgspec

from sendtrail.domain.events.own import OwnEvent
from sendtrail.infra.database import Database, transaction
from sendtrail.infra.kafka.publisher import Publisher
from sendtrail.infra.kafka.raw import unsigned_headers
from sendtrail.infra.kafka.topics import Topics
from sendtrail.infra.service import Sleep
from sendtrail.infra.settings import Settings

_AT_ONCE = 1000
_IDLE_SECONDS = 0.5


class Outbox(Protocol):
    def oldest(self, db: Database, most: int) -> list[OwnEvent]: ...

    def remove(self, db: Database, events: Sequence[OwnEvent]) -> None: ...


def add(db: Database, event: OwnEvent) -> None:
    query = """
        INSERT INTO sendtrail.outbox (event_id, added_at, event) VALUES (%s, clock_timestamp(), %s)
        ON CONFLICT DO NOTHING
    """
    db.execute(query, [event.event_id, msgspec.json.encode(event)])


class _Added:
    def oldest(self, db: Database, most: int) -> list[OwnEvent]:
        rows = db.execute("SELECT event FROM sendtrail.outbox ORDER BY added_at LIMIT %s", [most])
        return [msgspec.json.decode(event, type=OwnEvent) for (event,) in rows]

    def remove(self, db: Database, events: Sequence[OwnEvent]) -> None:
        ids = [event.event_id for event in events]
        db.execute("DELETE FROM sendtrail.outbox WHERE event_id = ANY(%s)", [ids])


class Relay:
    """Holds no lock while it waits for Kafka, so two replicas may both publish an event."""

    def __init__(
        self, db: Database, _sleep: Sleep, settings: Settings, outbox: Outbox | None = None
    ) -> None:
        self._db = db
        self._settings = settings
        self._outbox = outbox or _Added()

    def turn(self) -> float:
        with transaction(self._db):
            events = self._outbox.oldest(self._db, _AT_ONCE)
        if not events:
            return _IDLE_SECONDS
        tag = self._settings.tenant_tag
        self._publisher.send((e.event_id, e.body(tag), unsigned_headers(e.source)) for e in events)
        with transaction(self._db):
            self._outbox.remove(self._db, events)
        return 0

    def close(self) -> None:
        pass

    @cached_property
    def _publisher(self) -> Publisher:
        return Publisher(self._settings, Topics(self._settings).raw)
