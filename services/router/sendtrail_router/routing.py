"""Deciding each event's topic, and the record that it becomes there."""

from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec

from sendtrail import avro
from sendtrail.database import Database
from sendtrail.events import Event, UnreadableError, read_event
from sendtrail.raw import RawEvent
from sendtrail.settings import Settings
from sendtrail.topics import REASON_HEADER, Topics
from sendtrail_router.destinations import Destinations

Result = Literal["routed", "no_tenant", "tenant_cap", "topic_refused", "dead"]
Headers = list[tuple[str, str | bytes | None]]


class Record(msgspec.Struct, frozen=True, gc=False):
    result: Result
    topic: str
    key: str
    value: bytes
    headers: Headers


class Routes:
    def __init__(self, settings: Settings, destinations: Destinations) -> None:
        self._tenant_tag = settings.tenant_tag
        self._topics = Topics(settings)
        self._destinations = destinations

    def records_for(self, db: Database, raws: Iterable[RawEvent]) -> Iterator[Record]:
        """Yield a record for each event. Each tenant's keep their order."""
        checked = self._destinations.checked
        strangers: dict[str, list[Event]] = {}  # set aside, to be met all at once
        for raw in raws:
            try:
                event = read_event(raw, self._tenant_tag)
            except UnreadableError as reason:
                headers: Headers = [(REASON_HEADER, str(reason))]
                yield Record("dead", self._topics.dead, raw.event_id, raw.body, headers)
                continue
            if not event.tenant:
                yield self._unrouted(event, "no_tenant")
            elif event.tenant in checked:
                yield _record(event, "routed", checked[event.tenant])
            else:
                strangers.setdefault(event.tenant, []).append(event)

        admitted = self._destinations.meet(db, list(strangers)) if strangers else set()
        for tenant, events in strangers.items():
            for event in events:
                if tenant in checked:
                    yield _record(event, "routed", checked[tenant])
                else:
                    yield self._unrouted(
                        event, "topic_refused" if tenant in admitted else "tenant_cap"
                    )

    def _unrouted(self, event: Event, reason: Result) -> Record:
        record = _record(event, reason, self._topics.unrouted)
        record.headers.append((REASON_HEADER, reason))
        return record


def _record(event: Event, result: Result, topic: str) -> Record:
    headers: Headers = [
        ("ce_specversion", b"1.0"),
        ("ce_id", event.raw.event_id),
        ("ce_source", b"resend"),
        ("ce_type", event.type),
        ("content-type", b"application/avro"),
    ]
    return Record(result, topic, event.about, avro.encode(event), headers)
