"""Deciding the records that one batch becomes."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice

from msgspec.structs import replace
from prometheus_client import Counter

from sendtrail.domain.erasure.redaction import leave_erased_out
from sendtrail.domain.events.model import Event, UnreadableError, read_event
from sendtrail.domain.routing import causes, tenant_assignments, unrouted_events
from sendtrail.domain.routing.replay import NO_ROUTE
from sendtrail.domain.routing.routes import Route
from sendtrail.domain.routing.rules import Rules
from sendtrail.infra.consuming.stage import Batch
from sendtrail.infra.database import Database, transaction
from sendtrail.infra.kafka.raw import RawEvent, Replayed
from sendtrail_router.destinations import Destination, Destinations, Obstacle
from sendtrail_router.records import Record, dead_record, event_record, unrouted_record

_REPLAYED_AT_ONCE = _SCREENED_AT_ONCE = 1000
_MISSED = Counter("sendtrail_router_missed_copies", "Copies that a named route's topic refused.")


class Routing:
    """What it notes in the database is committed by the time its records run out, and so before
    Kafka's commit."""

    def __init__(
        self, db: Database, batch: Batch, rules: Rules, destinations: Destinations
    ) -> None:
        self._db = db
        self._batch = batch
        self._rules = rules
        self._destinations = destinations
        self._topics = destinations.topics
        self._unrouted = Destination(self._topics.unrouted, rules.unrouted_format)
        self._route_topics = {
            route.name: self._topics.of_route(route.name) for route in rules.routes
        }
        self._usable_routes = destinations.usable(self._route_topics.values())
        self.erased = 0  # events that were an erased person's alone

    def of_received(self, raws: Iterable[RawEvent]) -> Iterator[Record]:
        """Yield the records of webhooks. Most go straight through; the rest need the database,
        and are set aside to ask it all at once."""
        known = self._destinations.of_tenant
        routes, reasons = self._rules.routes, dict[RawEvent, str]()
        aside, dead, suppressing = [], {}, []
        for event in self._without_erased(self._read(raws, reasons)):
            if isinstance(event, RawEvent):
                dead[event] = reasons[event]
                yield dead_record(event, reasons[event], self._topics.dead)
                continue
            if causes.is_cause(event):
                suppressing.append(event)
            if destination := known.get(event.tenant or ""):
                yield event_record(event, "routed", destination)
                if routes:
                    yield from self._copies(event, routes)
            else:
                aside.append(event)

        causes.note(self._db, suppressing)
        placed = self._place(aside)
        for event, place in placed:
            yield self._record(event, place)
            yield from self._copies(event, routes)
        unrouted = {event.raw: place for event, place in placed if isinstance(place, str)}
        found = {e.raw.event_id: e.tenant for e, _ in placed if e.tenant and e.caused_by}
        if unrouted or dead or found:
            with transaction(self._db):
                unrouted_events.note(self._db, self._batch, unrouted, dead=False)
                unrouted_events.note(self._db, self._batch, dead, dead=True)
                tenant_assignments.offer(self._db, found)

    def of_replayed(self, raws: Sequence[RawEvent]) -> Iterator[Record]:
        """Yield the records of a replay, a part at a time: each part is held as parsed."""
        for start in range(0, len(raws), _REPLAYED_AT_ONCE):
            yield from self._of_replayed_part(raws[start : start + _REPLAYED_AT_ONCE])

    def _of_replayed_part(self, raws: Iterable[RawEvent]) -> Iterator[Record]:
        """A redrive leaves what still cannot be routed as it is."""
        events = []
        for event in self._without_erased(self._read_today(raws)):
            assert isinstance(event, Event)
            if name := _asked(event).route:
                yield from self._copies(event, [r for r in self._rules.routes if r.name == name])
            else:
                events.append(event)
        causes.note(self._db, [event for event in events if causes.is_cause(event)])
        placed = [
            (e, place) for e, place in self._place(events) if _asked(e).only_for in (None, e.tenant)
        ]
        routable = [event for event, place in placed if not isinstance(place, str)]
        unrouted = {
            e.raw: place for e, place in placed if isinstance(place, str) and not _asked(e).redrive
        }
        found = {e.raw.event_id: e.tenant for e in routable if e.tenant and not _asked(e).tenant}
        with transaction(self._db):
            was_dead = unrouted_events.redrive(
                self._db, self._batch, [event.raw for event in routable]
            )
            unrouted_events.note(self._db, self._batch, unrouted, dead=False)
            tenant_assignments.offer(self._db, found)
        for event, place in placed:
            redrive_only, redriven = _asked(event).redrive, (event.raw.event_id, event.raw.offset)
            if not redrive_only or redriven in was_dead:
                yield self._record(event, place)
                # An unrouted event was copied to its routes the first time.
                is_copied = not redrive_only or was_dead[redriven]
                if is_copied and _asked(event).route != NO_ROUTE:
                    yield from self._copies(event, self._rules.routes)

    def _read(
        self, raws: Iterable[RawEvent], reasons: dict[RawEvent, str]
    ) -> Iterator[Event | RawEvent]:
        """An unreadable one stays raw, and the reason is added to those given."""
        tenancy = self._rules.tenancy
        for raw in raws:
            try:
                yield read_event(raw, tenancy)
            except UnreadableError as reason:
                reasons[raw] = str(reason)
                yield raw

    def _without_erased(self, events: Iterator[Event | RawEvent]) -> Iterator[Event | RawEvent]:
        last = self._rules.last_erasure
        return self._screened(events, last) if last else events

    def _screened(
        self, events: Iterator[Event | RawEvent], last_erasure: datetime
    ) -> Iterator[Event | RawEvent]:
        """Keeps their order. Only news of the time before the last erasure is looked into."""
        while part := list(islice(events, _SCREENED_AT_ONCE)):
            left = list(filter(None, leave_erased_out(self._db, part, last_erasure)))
            self.erased += len(part) - len(left)
            yield from left

    def _read_today(self, raws: Iterable[RawEvent]) -> Iterator[Event]:
        now = datetime.now(UTC)
        for raw in raws:
            try:
                event = read_event(raw, self._rules.tenancy, now)
            except UnreadableError:
                continue
            yield replace(event, tenant=_asked(event).tenant or event.tenant)

    def _place(self, events: list[Event]) -> list[tuple[Event, Destination | Obstacle]]:
        """Find each event's tenant's topic, or what stands in the way."""
        events = self._with_causes_tenants(events)
        names = {event.tenant: None for event in events if event.tenant}
        obstacles = self._destinations.resolve(self._db, names)
        known = self._destinations.of_tenant
        return [
            (event, known.get(event.tenant or "") or obstacles.get(event.tenant or "", "no_tenant"))
            for event in events
        ]

    def _with_causes_tenants(self, events: list[Event]) -> list[Event]:
        asked = [cause for event in events if not event.tenant and (cause := event.caused_by)]
        if not asked:
            return events
        known = causes.tenants_of(self._db, asked, self._rules.tenancy)
        default = self._rules.tenancy.default_at(datetime.now(UTC))
        # An unknown email may yet turn out to be another tenant's, unless there is none. By the
        # time of a replay it would have.
        takes_unknown = default and (
            events[0].raw.replayed
            or (
                all(event.tenant in (None, default) for event in events)
                and causes.is_only_tenant(self._db, default)
            )
        )
        fallback = default if takes_unknown else None
        return [
            replace(event, tenant=known.get(event.caused_by, fallback))
            if not event.tenant and event.caused_by
            else event
            for event in events
        ]

    def _record(self, event: Event, place: Destination | Obstacle) -> Record:
        if isinstance(place, str):
            return unrouted_record(event, place, self._unrouted)
        return event_record(event, "routed", place)

    def _copies(self, event: Event, routes: Iterable[Route]) -> Iterator[Record]:
        for route in routes:
            if not route.matches(event):
                continue
            if (topic := self._route_topics[route.name]) in self._usable_routes:
                yield event_record(event, "copied", Destination(topic, route.format))
            else:
                _MISSED.inc()


def _asked(event: Event) -> Replayed:
    assert event.raw.replayed
    return event.raw.replayed
