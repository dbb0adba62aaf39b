"""Watching what the router writes, without joining or disturbing any consumer group."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, TopicPartition
from msgspec.structs import asdict

from sendtrail.domain.events.formats import decode_record
from sendtrail.errors import SendtrailError
from sendtrail.infra.kafka.cluster import Cluster
from sendtrail.infra.kafka.scanning import is_end, make_groupless_consumer, scan
from sendtrail.infra.kafka.topics import REASON_HEADER, Topics
from sendtrail.infra.settings import Settings

_DISCOVERY_SECONDS = 1.0


class Tail:
    """Reads the committed records of every topic that is wanted, those made later included."""

    def __init__(self, settings: Settings, wanted: Callable[[str], bool]) -> None:
        self._settings = settings
        self._wanted = wanted
        self._cluster = Cluster(settings)
        self._dead_topic = Topics(settings).dead
        self._assigned: set[tuple[str, int]] = set()

    def stored(self) -> Iterator[dict[str, Any]]:
        """Yield what the topics hold, then end."""
        if not (topics := list(filter(self._wanted, self._cluster.partition_counts()))):
            raise SendtrailError("There is no such topic. A tenant's is made at its first event.")
        return map(self._describe, scan(self._settings, self._cluster.beginnings(topics)))

    def live(
        self, *, from_start: bool, on_notice: Callable[[str], None]
    ) -> Iterator[dict[str, Any]]:
        """Yield records as they come, for ever."""
        with closing(make_groupless_consumer(self._settings)) as consumer:
            self._assign_new(consumer, from_start=from_start)
            later = "" if self._assigned else " No such topic exists yet."
            on_notice(f"Watching until Ctrl-C.{later}")
            while True:
                deadline = time.monotonic() + _DISCOVERY_SECONDS
                while time.monotonic() < deadline:
                    message = consumer.poll(0.2)
                    if message is not None and not is_end(message):
                        yield self._describe(message)
                try:
                    self._assign_new(consumer, from_start=True)
                except SendtrailError as error:
                    on_notice(f"Still trying. {error}")

    def _assign_new(self, consumer: Consumer, *, from_start: bool) -> None:
        topic_partitions = []
        for topic, count in self._cluster.partition_counts().items():
            new = [p for p in range(count) if (topic, p) not in self._assigned]
            if new and self._wanted(topic):
                ends = {} if from_start else self._cluster.state_of(topic).ends
                topic_partitions += [
                    TopicPartition(topic, p, ends.get(p, OFFSET_BEGINNING)) for p in new
                ]
        if topic_partitions:
            consumer.incremental_assign(topic_partitions)
            self._assigned |= {
                (topic_partition.topic, topic_partition.partition)
                for topic_partition in topic_partitions
            }

    def _describe(self, message: Message) -> dict[str, Any]:
        if error := message.error():
            raise SendtrailError(f"Kafka: {error.str()}")
        if message.topic() == self._dead_topic:
            fields = {"event_id": _text(message.key()), "body": _text(message.value())}
        else:
            fields = asdict(decode_record(message))
        reason = dict(message.headers() or []).get(REASON_HEADER)
        return {"topic": message.topic(), "reason": _text(reason) or None, **fields}


def _text(value: bytes | str | None) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value or ""
