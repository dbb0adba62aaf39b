"""Deciding the records that one batch becomes."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from msgspec.structs import replace
from prometheus_client import Counter

from sendtrail import fills
from sendtrail.consuming.stage import Batch
from sendtrail.database import Database, transaction
from sendtrail.events import Event, UnreadableError, read_event
from sendtrail.raw import RawEvent
from sendtrail.routes import Route
from sendtrail.rules import Rules
from sendtrail_router import causes, strays
from sendtrail_router.destinations import Destination, Destinations, Obstacle
from sendtrail_router.records import Record, dead_record, event_record, unrouted_record

_MISSED = Counter("sendtrail_router_missed_copies", "Copies that a named route's topic refused.")


class Routing:
    """What a routing notes in the database is committed before its last record is yielded, and so
    before Kafka's commit."""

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
        self._fills: dict[str, str] = {}

    def of_received(self, raws: Iterable[RawEvent]) -> Iterator[Record]:
        """Yield the records of webhooks. Most go straight through; the rest need the database,
        and are set aside to ask it all at once."""
        known, tenancy, routes = (
            self._destinations.of_tenant,
            self._rules.tenancy,
            self._rules.routes,
        )
        aside, dead, suppressing = [], [], []
        for raw in raws:
            try:
                event = read_event(raw, tenancy)
            except UnreadableError as reason:
                dead.append(raw)
                yield dead_record(raw, str(reason), self._topics.dead)
                continue
            if event.type in causes.TYPES and event.tenant and event.email_id:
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
        unrouted = [event.raw for event, place in placed if isinstance(place, str)]
        if unrouted or dead or self._fills:
            with transaction(self._db):
                strays.note(self._db, self._batch, unrouted, dead=False)
                strays.note(self._db, self._batch, dead, dead=True)
                fills.offer(self._db, self._fills)

    def of_replayed(self, raws: Iterable[RawEvent]) -> Iterator[Record]:
        """Yield the records of a replay. What still cannot be routed is left where it is."""
        events = []
        for event in self._read_today(raws):
            if event.raw.replayed and (name := event.raw.replayed.route):
                yield from self._copies(event, [r for r in self._rules.routes if r.name == name])
            else:
                events.append(event)
        placed = self._place(events)
        with transaction(self._db):
            routable = [event.raw for event, place in placed if not isinstance(place, str)]
            was_dead = strays.rescue(self._db, self._batch, routable)
            fills.offer(self._db, self._fills)
        for event, place in placed:
            rescue_only = event.raw.replayed and event.raw.replayed.rescue
            rescued = (event.raw.event_id, event.raw.offset)
            if not rescue_only or rescued in was_dead:
                yield self._record(event, place)
                # An unrouted event was copied to its routes the first time.
                if not rescue_only or was_dead[rescued]:
                    yield from self._copies(event, self._rules.routes)

    def _read_today(self, raws: Iterable[RawEvent]) -> Iterator[Event]:
        now = datetime.now(UTC)
        for raw in raws:
            try:
                event = read_event(raw, self._rules.tenancy, now)
            except UnreadableError:
                continue
            if raw.replayed and raw.replayed.tenant:
                event = replace(event, tenant=raw.replayed.tenant)
            elif event.tenant:
                self._fills[raw.event_id] = event.tenant
            yield event

    def _place(self, events: list[Event]) -> list[tuple[Event, Destination | Obstacle]]:
        """Find each event's tenant's topic, or what stands in the way."""
        asked = [cause for event in events if not event.tenant and (cause := event.caused_by)]
        by_cause = causes.tenants_of(self._db, asked)
        for index, event in enumerate(events):
            if not event.tenant and (tenant := by_cause.get(event.caused_by or "")):
                events[index] = replace(event, tenant=tenant)
                self._fills[event.raw.event_id] = tenant
        names = {event.tenant: None for event in events if event.tenant}
        obstacles = self._destinations.meet(self._db, names)
        known = self._destinations.of_tenant
        return [
            (event, known.get(event.tenant or "") or obstacles.get(event.tenant or "", "no_tenant"))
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
