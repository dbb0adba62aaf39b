"""The loop: gather a batch, hand it to the stage, and after any failure go back and try again."""

import math
import time
from datetime import UTC, datetime

import structlog
from confluent_kafka import KafkaException

from sendtrail.errors import SendtrailError
from sendtrail.infra.backoff import Backoff
from sendtrail.infra.consuming import positions
from sendtrail.infra.consuming.metrics import LoopMetrics
from sendtrail.infra.consuming.pacing import Pacing
from sendtrail.infra.consuming.reader import ExpelledError, GroupReader
from sendtrail.infra.consuming.resuming import fit_to_log
from sendtrail.infra.consuming.stage import Batch, Stage
from sendtrail.infra.consuming.watermark import WatermarkTracker
from sendtrail.infra.database import DISCONNECTS, Database
from sendtrail.infra.kafka.cluster import Cluster
from sendtrail.infra.kafka.topics import Topics
from sendtrail.infra.migrations import connect_migrated
from sendtrail.infra.periodic import PeriodicTask
from sendtrail.infra.service import STUCK_SECONDS
from sendtrail.infra.settings import Settings

log = structlog.get_logger()

_DOUBT_SECONDS = 11.0  # longer than a client keeps its list of leaders
_BACKOFF = Backoff(0.1, 5)
_EXPECTED_FAILURES = (KafkaException, SendtrailError, *DISCONNECTS)


class BatchLoop:
    def __init__(self, stage: Stage, settings: Settings) -> None:
        self._stage = stage
        self._settings = settings
        self._topic = getattr(Topics(settings), stage.topic)
        self._cluster = Cluster(settings)
        self._interval = settings.watermark_interval.total_seconds()
        gather_seconds = min(stage.gather_seconds, self._interval / 2)
        self._reader = GroupReader(settings, stage, self._topic, gather_seconds)
        self._metrics = LoopMetrics(stage.topic)
        self._tracker = WatermarkTracker(stage.name, self._metrics)
        self._db: Database | None = None
        self._topic_id = ""
        self._position_ids: dict[int, int] = {}
        self._claimed_to: dict[int, int] = {}
        self._pacing = Pacing(gather_seconds)
        self._retries = 0
        self._turned_at = time.monotonic()
        self._retry_at = self._surveyed_at = 0.0
        self._has_moved = False  # since the last survey
        self._doubted_at = math.inf
        self._upkeep = PeriodicTask(stage.upkeep, self._interval / 2)

    def is_alive(self) -> bool:
        return time.monotonic() - self._turned_at < STUCK_SECONDS

    def is_ready(self) -> bool:
        return self._reader.reading and self.is_alive()

    def turn(self) -> None:
        self._turned_at = time.monotonic()
        try:
            self._step()
        except ExpelledError as error:
            raise SendtrailError(f"Kafka removed this consumer from its group: {error}") from None
        except Exception as error:
            self._back_off(error)

    def close(self) -> None:
        self._reader.close()
        self._stage.close()
        self._disconnect()

    def _step(self) -> None:
        # A replica that has never been able to work, as before a migration, takes no partitions.
        if not self._reader.has_joined and time.monotonic() >= self._retry_at:
            self._connect()
            self._reader.join()
        # Gathering comes first even while paused: it is what keeps us in the group.
        seconds = self._pacing.begin_gathering()
        starts = self._reader.next_offsets
        events, next_offsets = self._reader.gather(seconds, self._pacing.most_records)
        if time.monotonic() < self._retry_at:
            return
        db = self._connect()
        if next_offsets:
            group = self._reader.group_metadata()
            batch = Batch(events, next_offsets, self._position_ids, group, starts, self._claimed_to)
            self._handle(batch, db)
        elif not self._reader.reading and self._reader.owned is not None:
            self._resume(db, self._reader.owned)
        # Whoever waits for the watermark need not wait long once a burst has been handled.
        share = 0.25 if self._has_moved and not next_offsets else 1
        if time.monotonic() >= self._surveyed_at + share * self._interval:
            self._survey(db)

    def _handle(self, batch: Batch, db: Database) -> None:
        with self._pacing.handling(), self._metrics.batch_seconds.time():
            self._stage.handle(batch, db)
        self._reader.mark_done(batch.next_offsets)
        self._metrics.records.inc(len(batch.events))
        self._retries, self._has_moved = 0, True

    def _resume(self, db: Database, partitions: list[int]) -> None:
        self._refuse_if_halted(db)
        self._stage.start(db)
        name = self._stage.name
        self._topic_id = self._cluster.state_of(self._topic).id
        if positions.knows_only_other_topics(db, name, self._topic_id):
            log.error("topic_replaced", topic=self._topic)
            self._metrics.truncations.inc()
        if partitions:
            committed = self._reader.committed(partitions) if self._stage.commits_offsets else {}
            stored = positions.open_positions(db, name, self._topic_id, partitions)
            # The ends are fetched after the positions, which therefore cannot have passed them.
            starts = self._cluster.starts(self._topic, partitions)
            topic = self._cluster.state_of(self._topic)
            self._doubt({p: at.furthest for p, at in stored.items()}, topic.ends)
            for partition, position in stored.items():
                fit_to_log(
                    db,
                    partition,
                    position,
                    committed=committed,
                    starts=starts,
                    topic=topic,
                    metrics=self._metrics,
                )
        self._refuse_if_halted(db)
        stored = positions.open_positions(db, name, self._topic_id, partitions)
        self._position_ids = {partition: position.id for partition, position in stored.items()}
        self._claimed_to = {p: position.claimed_to for p, position in stored.items()}
        offsets = {partition: position.next_offset for partition, position in stored.items()}
        self._reader.read_from(offsets)
        log.info("reading", topic=self._topic, offsets=offsets)

    def _doubt(self, offsets: dict[int, int], ends: dict[int, int]) -> None:
        """A broker that has not heard of its successor gives an old end. Give it time to."""
        self._doubted_at = min(self._doubted_at, now := time.monotonic())
        for partition, offset in offsets.items():
            if offset > ends[partition] and now - self._doubted_at < _DOUBT_SECONDS:
                raise SendtrailError(
                    f"The stored offset {offset} is past the end of {self._topic} partition "
                    f"{partition} ({ends[partition]}). Kafka may have lost data; "
                    f"checking again for {_DOUBT_SECONDS:.0f} s."
                )
        self._doubted_at = math.inf

    def _refuse_if_halted(self, db: Database) -> None:
        halt_reason = positions.read_halt_reason(db, self._stage.name)
        self._metrics.needs_repair.set(bool(halt_reason))
        if halt_reason:
            raise SendtrailError(halt_reason)

    def _survey(self, db: Database) -> None:
        noted_at = datetime.now(UTC)
        topic = self._cluster.state_of(self._topic)
        if self._reader.reading and topic.id != self._topic_id:
            raise SendtrailError(f"{self._topic} was deleted and created again.")
        watermark = self._tracker.update(db, noted_at, topic)
        self._surveyed_at, self._has_moved = time.monotonic(), False
        if watermark:
            self._upkeep(db, watermark)

    def _back_off(self, error: Exception) -> None:
        surprise = not isinstance(error, _EXPECTED_FAILURES)
        pause = _BACKOFF.pause(self._retries)
        log.error("paused", topic=self._topic, error=str(error), retry_in=pause, exc_info=surprise)
        self._metrics.failures.inc()
        self._reader.stop_reading()
        self._disconnect()
        self._retry_at = time.monotonic() + pause
        self._retries += 1

    def _connect(self) -> Database:
        self._db = self._db or connect_migrated(self._settings)
        return self._db

    def _disconnect(self) -> None:
        if self._db:
            self._db.close()
            self._db = None
