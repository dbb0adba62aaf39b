"""Deciding each event's topic, and the record that it becomes there."""

from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec
import structlog

from sendtrail import avro, tenants
from sendtrail.cluster import Cluster
from sendtrail.database import Database
from sendtrail.events import Event, UnreadableError, read_event
from sendtrail.raw import RawEvent
from sendtrail.settings import Settings
from sendtrail.topics import REASON_HEADER, Topics

log = structlog.get_logger()

Result = Literal["routed", "no_tenant", "tenant_cap", "dead"]
Headers = list[tuple[str, str | bytes | None]]


class Record(msgspec.Struct, frozen=True, gc=False):
    result: Result
    topic: str
    key: str
    value: bytes
    headers: Headers


class Routes:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._topics = Topics(settings)
        self._cluster = Cluster(settings)
        self._tenant_topics: dict[str, str] = {}

    def forget_topics(self) -> None:
        """Check each topic again before its next use: it may be why a batch failed."""
        self._tenant_topics.clear()

    def records_for(self, db: Database, raws: Iterable[RawEvent]) -> Iterator[Record]:
        """Yield a record for each event. Each tenant's keep their order."""
        strangers = []  # set aside, so that a batch's new tenants are met all at once
        for raw in raws:
            try:
                event = read_event(raw, self._settings.tenant_tag)
            except UnreadableError as reason:
                yield self._dead(raw, str(reason))
                continue
            if event.tenant and event.tenant not in self._tenant_topics:
                strangers.append(event)
            else:
                yield self._record(event)
        if strangers:
            self._meet(db, list({event.tenant: None for event in strangers if event.tenant}))
            yield from map(self._record, strangers)

    def _meet(self, db: Database, names: list[str]) -> None:
        admitted = tenants.admit(db, names, self._settings.max_tenants)
        topics = {tenant: self._topics.of_tenant(tenant) for tenant in admitted}
        if topics:
            specs = [self._topics.output_spec(topic) for topic in topics.values()]
            if made := self._cluster.ensure_topics(specs):
                log.info("tenant_topics_made", count=len(made))
            self._tenant_topics |= topics

    def _record(self, event: Event) -> Record:
        headers: Headers = [
            ("ce_specversion", b"1.0"),
            ("ce_id", event.raw.event_id),
            ("ce_source", b"resend"),
            ("ce_type", event.type),
            ("content-type", b"application/avro"),
        ]
        result: Result = "routed"
        topic = self._tenant_topics.get(event.tenant or "")
        if not topic:
            result = "tenant_cap" if event.tenant else "no_tenant"
            topic = self._topics.unrouted
            headers.append((REASON_HEADER, result))
        return Record(result, topic, event.about, avro.encode(event), headers)

    def _dead(self, raw: RawEvent, reason: str) -> Record:
        return Record("dead", self._topics.dead, raw.event_id, raw.body, [(REASON_HEADER, reason)])
