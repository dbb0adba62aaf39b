"""A member of a consumer group that reads only from offsets that it is given."""

import math
import threading
import time
from collections.abc import Mapping
from functools import partial
from typing import NoReturn

import structlog
from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from sendtrail.infra.consuming.stage import Stage
from sendtrail.infra.kafka.clients import committed_offsets, make_consumer
from sendtrail.infra.kafka.raw import RawEvent, read_raw
from sendtrail.infra.kafka.topics import Topics
from sendtrail.infra.settings import Settings

log = structlog.get_logger()

MAX_BATCH_BYTES = 12 * 1024 * 1024
# The client bounds a call in records only. Few at a time keeps the overshoot in bytes small.
_RECORDS_PER_CALL = 16
_COMMITTED_TIMEOUT = 5.0
_REJOIN_SECONDS = 20.0  # twice what a rebalance takes when a member has died


class ExpelledError(Exception):
    """The client is beyond use, as when another process took its instance id."""


class GroupReader:
    """Owning a partition and reading it are kept apart: while not `reading`, it fetches nothing
    but stays in the group. A rebalance stops the reading."""

    def __init__(self, settings: Settings, stage: Stage, topic: str, gather_seconds: float) -> None:
        self._topic = topic
        self._quiet_seconds = 2 * gather_seconds
        self._commits = not stage.commits_offsets
        self.next_offsets: Mapping[int, int] = {}
        self.owned: list[int] | None = None  # None between two assignments
        self.reading = False
        self._forgiven_until = 0.0
        identity = {"group.instance.id": settings.instance_id} if settings.instance_id else {}
        self._make_consumer = partial(
            make_consumer,
            settings,
            # Otherwise the broker answers every consumer at every append.
            defaults={
                "fetch.min.bytes": 1024 * 1024,
                "fetch.wait.max.ms": int(gather_seconds * 1000),
            },
            required={
                "group.id": Topics(settings).group_of(stage.name),
                "group.protocol": "classic",
                "partition.assignment.strategy": "range",
                "auto.offset.reset": "error",
                "auto.commit.interval.ms": 1000,
                "enable.auto.commit": self._commits,
                "enable.auto.offset.store": False,
                "enable.partition.eof": False,
                **identity,
            },
        )
        self._consumer = self._make_consumer()
        self._rejoin_at = math.inf

    @property
    def has_joined(self) -> bool:
        return self._rejoin_at < math.inf

    def join(self) -> None:
        self._consumer.subscribe([self._topic], on_assign=self._assigned, on_revoke=self._revoked)
        self._rejoin_at = time.monotonic() + _REJOIN_SECONDS

    def read_from(self, offsets: dict[int, int]) -> None:
        self._consumer.assign(self._places(offsets))
        self.next_offsets = dict(offsets)
        self.reading = True
        self.mark_done(self._places(offsets))

    def stop_reading(self) -> None:
        if self.reading:
            self.reading = False
            self._consumer.assign([])

    def gather(self, seconds: float, most: int) -> tuple[list[RawEvent], list[TopicPartition]]:
        """Wait for a batch. Return its events, and the next offset of each partition that moved.

        The wait ends early once the topic has gone quiet.
        """
        if self.owned is None and time.monotonic() > self._rejoin_at:
            self._replace_client()
        events: list[RawEvent] = []
        size = 0
        deadline = time.monotonic() + seconds
        while len(events) < most and size < MAX_BATCH_BYTES:
            remaining = deadline - time.monotonic()
            wait = min(max(0, remaining), self._quiet_seconds)
            messages = self._consumer.consume(_RECORDS_PER_CALL, wait)
            for message in messages:
                if error := message.error():
                    self._fail(error)
                events.append(read_raw(message))
                size += len(message)
            if not messages or (remaining <= 0 and len(messages) < _RECORDS_PER_CALL):
                break
        if not self.reading:  # A rebalance came in between, so these may no longer be ours.
            return [], []
        return events, self._moved()

    def mark_done(self, next_offsets: list[TopicPartition]) -> None:
        """Have the offsets committed to Kafka soon, for the sake of the usual lag tools."""
        if self._commits and next_offsets:
            self._consumer.store_offsets(offsets=next_offsets)

    def committed(self, partitions: list[int]) -> dict[int, int]:
        return committed_offsets(self._consumer, self._topic, partitions, _COMMITTED_TIMEOUT)

    def group_metadata(self) -> object:
        return self._consumer.consumer_group_metadata()

    def close(self) -> None:
        self._consumer.close()

    def _fail(self, error: KafkaError) -> NoReturn:
        """A client with an instance id can fence itself, as it rejoins after Kafka was away.

        So only the second time in a short while shows that the id is another's.
        """
        if error.fatal() or error.code() == KafkaError._FATAL:
            if time.monotonic() < self._forgiven_until:
                raise ExpelledError(error.str())
            self._forgiven_until = time.monotonic() + _REJOIN_SECONDS
            self.owned, self.reading = None, False
            self._replace_client()
        raise KafkaException(error)

    def _replace_client(self) -> None:
        """After a moment with no broker in the cluster, a client may never find its group again."""
        log.warning("rejoining", topic=self._topic)
        stuck, self._consumer = self._consumer, self._make_consumer()
        self.join()
        threading.Thread(target=stuck.close, daemon=True).start()  # That too may never return.

    def _moved(self) -> list[TopicPartition]:
        # The client's position also passes transaction markers, which no record's offset shows.
        moved = {
            topic_partition.partition: topic_partition.offset
            for topic_partition in self._consumer.position(self._places(self.next_offsets))
            if topic_partition.offset > self.next_offsets[topic_partition.partition]
        }
        self.next_offsets = {**self.next_offsets, **moved}
        return self._places(moved)

    def _places(self, offsets: Mapping[int, int]) -> list[TopicPartition]:
        return [
            TopicPartition(self._topic, *topic_partition) for topic_partition in offsets.items()
        ]

    def _assigned(self, consumer: Consumer, topic_partitions: list[TopicPartition]) -> None:
        if consumer is self._consumer:
            self.owned = [topic_partition.partition for topic_partition in topic_partitions]
            self.reading = False
        consumer.assign([])

    def _revoked(self, consumer: Consumer, _places: list[TopicPartition]) -> None:
        if consumer is self._consumer:
            self.owned = None
            self.reading = False
            self._rejoin_at = time.monotonic() + _REJOIN_SECONDS
