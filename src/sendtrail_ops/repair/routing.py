"""Afterwards an event is claimed if a topic has it. If none has, it is routed once: from a raw
record that still waits, or else from the archive."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sendtrail import fills, tenants
from sendtrail.cluster import Cluster, TopicState
from sendtrail.consuming import positions
from sendtrail.database import Database, database_time
from sendtrail.errors import SendtrailError
from sendtrail.rules import changing_rules
from sendtrail.scanning import scan
from sendtrail.settings import Format, Settings
from sendtrail.tenants import Tenant
from sendtrail.topics import Topics
from sendtrail_ops.repair.evidence import Evidence
from sendtrail_ops.replay import run_replay
from sendtrail_ops.replay_store import Replay, Selection
from sendtrail_router import claims, strays

# The same at every run, so that the router drops what an interrupted one has sent already.
REPLAY_ID = "repair"
_CLOCK_SKEW = timedelta(minutes=10)
_ARCHIVER_PATIENCE = 60.0  # seconds without progress
_PAGE_EVENTS = 10_000

_LACKING = """
    CREATE TEMPORARY TABLE lacking ON COMMIT DROP AS
    SELECT event_id, received_at, tenant FROM sendtrail.events AS archived
    WHERE received_at >= %s AND source <> 'backfill' AND type IS NOT NULL
      AND NOT EXISTS (SELECT FROM written WHERE event_id = archived.event_id)
      AND NOT EXISTS (SELECT FROM waiting WHERE event_id = archived.event_id)
      AND NOT EXISTS (SELECT FROM sendtrail.tenants WHERE name = tenant AND removed)
"""
_FILLED = """
    SELECT event_id, filled_tenant FROM written JOIN sendtrail.events USING (event_id)
    WHERE filled_tenant IS NOT NULL AND tenant IS NULL
"""
_ROUTED = """
    SELECT claimed, to_timestamp(milliseconds / 1000.0)
    FROM written, LATERAL (VALUES (event_id), (ticket)) AS ids (claimed) WHERE claimed IS NOT NULL
    UNION ALL SELECT event_id, received_at FROM lacking
"""


@dataclass(frozen=True)
class Findings:
    since: datetime
    on_topics: int
    waiting: int
    lacking: dict[str | None, int]  # by tenant


class RoutingRepair:
    def __init__(self, db: Database, settings: Settings, since: datetime | None) -> None:
        self._db = db
        self._settings = settings
        self._cluster = Cluster(settings, timeout=30)
        self._topics = topics = Topics(settings)
        self._outputs = [
            topics.unrouted,
            topics.dead,
            *(t for t in self._cluster.partition_counts() if t.startswith(topics.tenant_prefix)),
        ]
        self._inputs = {"router": topics.raw, "router-replay": topics.replay}
        self._asked_since = since
        retained_since = database_time(db) - self._shortest_retention() * 0.99
        self._since = max(since or retained_since, retained_since)
        self._committed = self._read_committed()
        self._formats: dict[str, Format] = {}

    def examine(self, on_record: Callable[[], None]) -> Findings:
        db, settings, raw = self._db, self._settings, self._topics.raw
        reached = self._reached("router")
        evidence = Evidence(db, self._topics, on_record)
        # A record is stamped after its event was received, if by another clock.
        stamped_since = self._asked_since and self._asked_since - _CLOCK_SKEW
        firsts = self._cluster.beginnings(self._outputs, stamped_since)
        on_topics = evidence.take_written(scan(settings, firsts))
        self._formats = evidence.formats()
        self._await_archiver(reached)
        waiting = evidence.take_waiting(
            scan(settings, {(raw, p): o for p, o in reached.ends.items()})
        )
        db.execute(_LACKING, [self._since])
        lacking = db.execute("SELECT tenant, count(*) FROM lacking GROUP BY 1 ORDER BY 1")
        return Findings(self._since, on_topics, waiting, dict(lacking.fetchall()))

    def mend(self, on_sent: Callable[[int], None]) -> None:
        db = self._db
        self._send_lacking(on_sent)
        for consumer in self._inputs:
            read = self._reached(consumer)
            stored = positions.open_positions(db, consumer, read.id, read.ends)
            positions.advance(
                db, {stored[partition].id: end for partition, end in read.ends.items()}
            )
        claims.drop_unsettled(db)
        claims.replace_since(db, self._since, _ROUTED)
        strays.restore(db, "SELECT event_id, dead, reason FROM written")
        fills.offer(db, dict(db.execute(_FILLED).fetchall()))
        positions.mark_repaired(db)
        if self._read_committed() != self._committed:
            raise SendtrailError("A router committed a batch meanwhile. Run this again.")
        self._restore_tenants()

    def _shortest_retention(self) -> timedelta:
        retentions = [self._settings.dedupe_ttl]  # An older claim would only be pruned again.
        for config in self._cluster.configs(self._outputs).values():
            if not config:
                retentions.append(self._settings.topic_retention)
            elif 0 <= (milliseconds := int(config["retention.ms"])) < 10**13:
                retentions.append(timedelta(milliseconds=milliseconds))
        return min(retentions)

    def _read_committed(self) -> dict[str, dict[int, int]]:
        return {
            consumer: self._cluster.group_offsets(self._topics.group_of(consumer), topic)
            for consumer, topic in self._inputs.items()
        }

    def _reached(self, consumer: str) -> TopicState:
        """Return the topic as far as it was read, by the later of our position and Kafka's."""
        topic = self._cluster.state_of(self._inputs[consumer])
        known = (
            positions.read_progress(self._db, consumer, topic.id).next_offsets,
            self._committed[consumer],
        )
        return replace(
            topic,
            ends={
                partition: max(
                    offset if (offset := source.get(partition, 0)) <= end else 0 for source in known
                )
                for partition, end in topic.ends.items()
            },
        )

    def _await_archiver(self, goal: TopicState) -> None:
        """What the router has passed can only be found in the archive."""
        least, deadline = math.inf, 0.0
        while lag := sum(
            positions.read_progress(self._db, "archiver", goal.id).lags(goal).values()
        ):
            if lag < least:
                least, deadline = lag, time.monotonic() + _ARCHIVER_PATIENCE
            elif time.monotonic() > deadline:
                raise SendtrailError(
                    f"The archiver is {lag} records behind the router. Start it, and try again."
                )
            time.sleep(0.2)

    def _send_lacking(self, on_sent: Callable[[int], None]) -> None:
        now = database_time(self._db)
        with self._db.cursor("lacking") as cursor:
            cursor.execute("SELECT event_id FROM lacking ORDER BY received_at")
            while page := cursor.fetchmany(_PAGE_EVENTS):
                chosen = Selection(event_ids=[event_id for (event_id,) in page])
                replay = Replay(REPLAY_ID, chosen, now)
                run_replay(self._db, self._settings, replay, rate=None, on_sent=on_sent)

    def _restore_tenants(self) -> None:
        """One that was added after the backup would come back in the default format."""
        known = tenants.find(self._db)
        wanted = [
            replace(known.get(name, Tenant(name, format)), format=format)
            for name, format in self._formats.items()
        ]
        if changed := [tenant for tenant in wanted if tenant != known.get(tenant.name)]:
            with changing_rules(self._db):
                for tenant in changed:
                    tenants.save(self._db, tenant)
