from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import get_args

from prometheus_client import Counter

from sendtrail.domain.routing import causes, claims, unrouted_events
from sendtrail.domain.routing.rules import DefaultTenantSetting, RuleBook
from sendtrail.infra.consuming.stage import Batch, Stage
from sendtrail.infra.database import Database, connect, transaction
from sendtrail.infra.kafka.raw import RawEvent
from sendtrail.infra.running import run_stages
from sendtrail.infra.settings import Settings
from sendtrail_router.destinations import Destinations
from sendtrail_router.output import Output
from sendtrail_router.records import Record, Result
from sendtrail_router.routing import Routing
from sendtrail_router.unsettled import check_unsettled

_RECORDS = Counter("sendtrail_router_records", "Records, by what they became.", ["topic", "result"])
_RESULTS = [
    "backfill",
    "duplicate",
    "erased",
    *(result for part in get_args(Result) for result in get_args(part)),
]
# By then the archive answers for them.
_CAUSES_KEPT = timedelta(days=14)


class Router(Stage):
    name = "router"
    gather_seconds = 0.05
    commits_offsets = True

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._rule_book = RuleBook(settings.tenant_tag)
        self._default_tenant = DefaultTenantSetting(settings.default_tenant, decides=True)
        self._rules_version = 0
        self._destinations = Destinations(settings)
        self._output = Output(
            settings,
            self.name,
            on_refusal=self._destinations.note_refusal,
            before_commit=self._confirm_locks,
        )
        self._counters = {result: _RECORDS.labels(self.topic, result) for result in _RESULTS}
        # Holds the rules still, and `repair` off, while the other connection commits a batch.
        self._rules_db: Database | None = None
        self._settled_partitions: set[int] = set()

    def start(self, db: Database) -> None:
        claims.share_turn(db)
        self.close()
        self._default_tenant.store(db)
        self._rules_db = connect(self._settings)
        self._destinations.forget()
        self._settled_partitions.clear()
        self._output.open()

    def handle(self, batch: Batch, db: Database) -> None:
        # The commits come in an order that is safe to die in: docs/design.md goes through it.
        # A backfilled event is left unclaimed too, in case it still comes as a webhook.
        routable = [raw for raw in batch.events if raw.source != "backfill" or raw.replayed]
        assert self._rules_db
        with transaction(self._rules_db):
            claims.share_turn(self._rules_db)
            check_unsettled(db, batch)
            claimed = self._claim(db, replace(batch, events=routable))
            if partitions := {raw.partition for raw in batch.events} - self._settled_partitions:
                unrouted_events.forget_unsettled(db, batch)
                self._settled_partitions |= partitions
            rules = self._rule_book.for_routing(self._rules_db)
            if rules.version != self._rules_version:
                self._rules_version = rules.version
                self._destinations.forget()
            routing = Routing(db, batch, rules, self._destinations)
            results = self._output.commit(self._records(routing, claimed), batch)
        batch.store_positions(db)

        self._counters["backfill"].inc(len(batch.events) - len(routable))
        self._counters["duplicate"].inc(len(routable) - len(claimed))
        self._counters["erased"].inc(routing.erased)
        for result, count in results.items():
            self._counters[result].inc(count)

    def upkeep(self, db: Database, watermark: datetime) -> None:
        # By the watermark, not the clock: a backlog may hold copies that a claim must still stop.
        claims.prune(db, watermark - self._settings.dedupe_ttl)
        causes.prune(db, watermark - _CAUSES_KEPT)

    def close(self) -> None:
        if self._rules_db:
            self._rules_db.close()

    def _confirm_locks(self) -> None:
        """Raise if Kafka took so long that they lapsed: the rules may have changed since."""
        assert self._rules_db
        self._rules_db.execute("SELECT")

    def _claim(self, db: Database, batch: Batch) -> list[RawEvent]:
        return claims.claim(db, batch, self._settings.dedupe_ttl)

    def _records(self, routing: Routing, claimed: list[RawEvent]) -> Iterator[Record]:
        return routing.of_received(claimed)


class ReplayRouter(Router):
    """Has a group of its own, so that live events never queue behind a replay."""

    name = "router-replay"
    topic = "replay"
    gather_seconds = 0.25

    def upkeep(self, db: Database, watermark: datetime) -> None:
        """The live router's watermark is the one to prune by."""

    def _claim(self, db: Database, batch: Batch) -> list[RawEvent]:
        # An interrupted replay sends its last page twice, so each event is claimed for the replay.
        now = datetime.now(UTC)
        dedupe_keys = [
            RawEvent(
                claims.dedupe_key(raw.replayed.replay_id, raw.event_id),
                b"",
                now,
                raw.partition,
                raw.offset,
            )
            for raw in batch.events
            if raw.replayed
        ]
        held = {
            (t.partition, t.offset) for t in super()._claim(db, replace(batch, events=dedupe_keys))
        }
        return [raw for raw in batch.events if (raw.partition, raw.offset) in held]

    def _records(self, routing: Routing, claimed: list[RawEvent]) -> Iterator[Record]:
        return routing.of_replayed(claimed)


def run(settings: Settings) -> None:
    run_stages(settings, Router(settings), ReplayRouter(settings))
