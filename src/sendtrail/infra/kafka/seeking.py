"""Reading a topic a little at a time, from offsets that the caller keeps."""

import time
from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]

from sendtrail.errors import SendtrailError
from sendtrail.infra.kafka.cluster import Cluster, PartitionId
from sendtrail.infra.kafka.scanning import is_end, make_groupless_consumer
from sendtrail.infra.settings import Settings

_TIMEOUT = 5.0
_BATCH = 500
IDLE_SECONDS = 0.5
_PROPERTIES = {
    "auto.offset.reset": "error",
    # A fetch that waits at a partition's end delays the word of that end, and the next topic.
    "fetch.wait.max.ms": 2,
}


class OffsetGoneError(SendtrailError):
    """Kafka has dropped the records at an offset."""


@dataclass(frozen=True)
class Topic:
    name: str
    id: str  # A topic that is deleted and made anew gets another.
    partitions: int


def find_topic(cluster: Cluster, name: str) -> Topic | None:
    with cluster.explaining(name):
        asked = cluster.admin.describe_topics(TopicCollection([name]), request_timeout=_TIMEOUT)
        try:
            found = asked[name].result()
        except KafkaException as failure:
            if failure.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                return None
            raise
    return Topic(name, str(found.topic_id), len(found.partitions))


def stable_ends(
    cluster: Cluster, partitions: Collection[PartitionId], *, beyond_open: bool = False
) -> dict[PartitionId, int]:
    """Return where the first open transaction begins, or else the end. With `beyond_open` it is
    always the end. A partition for which Kafka gives no answer is left out."""
    level = IsolationLevel.READ_UNCOMMITTED if beyond_open else IsolationLevel.READ_COMMITTED
    latest = OffsetSpec.latest()  # type: ignore[no-untyped-call]
    with cluster.explaining():
        asked = cluster.admin.list_offsets(
            {TopicPartition(*partition): latest for partition in partitions},
            isolation_level=level,
            request_timeout=_TIMEOUT,
        )
        return {
            (partition.topic, partition.partition): answer.result().offset
            for partition, answer in asked.items()
            if not answer.exception() and answer.result().offset >= 0
        }


class SeekingReader:
    """A consumer that keeps what it has fetched ahead, for a read that goes on where the last
    one stopped. One thread uses it at a time."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._consumer: Consumer | None = None
        self._topic_ids: dict[str, str] = {}
        self._fetched: deque[Message] = deque()
        self._used_at = 0.0
        self.position: tuple[Topic, list[int]] | None = None

    def read(self, topic: Topic, offsets: list[int], ends: list[int]) -> Iterator[Message]:
        """Yield the committed records up to `ends` at least, and keep `offsets` up to date.

        While a record is with the caller, its partition's offset is that record's. It counts as
        read only when the next is asked for.
        """
        unfinished = {p for p, end in enumerate(ends) if offsets[p] < end}
        consumer = self._seek(topic, offsets)
        fetched = self._fetched
        while unfinished:
            if not fetched:
                self._fetch(consumer, topic)
            message = fetched[0]
            partition, offset = message.partition() or 0, message.offset() or 0
            if error := message.error():
                if not is_end(message):
                    self.close()
                    gone = error.code() == KafkaError._AUTO_OFFSET_RESET
                    raise (OffsetGoneError if gone else SendtrailError)(f"Kafka: {error.str()}")
                # This passes the markers and the aborted records after the last event.
                offsets[partition] = max(offsets[partition], offset)
            else:
                offsets[partition] = offset
                yield message
                offsets[partition] = offset + 1
            fetched.popleft()
            if offsets[partition] >= ends[partition]:
                unfinished.discard(partition)
        self._unassign()

    def rest_if_idle(self) -> None:
        if time.monotonic() - self._used_at >= IDLE_SECONDS:
            self._unassign()

    def close(self) -> None:
        consumer, self._consumer, self.position = self._consumer, None, None
        self._topic_ids.clear()
        if consumer is not None:
            consumer.close()

    def _unassign(self) -> None:
        """Once it has fetched up to the end, it asks for more hundreds of times a second."""
        if self.position and self._consumer is not None:
            self.position = None
            self._fetched.clear()
            self._consumer.unassign()

    def _seek(self, topic: Topic, offsets: list[int]) -> Consumer:
        if self._topic_ids.get(topic.name, topic.id) != topic.id:
            self.close()  # The client remembers the old topic's id and its leaders' epochs.
        if self._consumer is None:
            self._consumer = make_groupless_consumer(self._settings, _PROPERTIES)
        if topic.name not in self._topic_ids:
            try:  # Left to itself, the client looks for a new topic's leaders once a second.
                self._consumer.list_topics(topic.name, _TIMEOUT)
            except KafkaException as failure:
                raise SendtrailError(f"Kafka: {failure.args[0].str()}") from None
            self._topic_ids[topic.name] = topic.id
        if self.position != (topic, offsets):
            self._fetched.clear()
            self._consumer.assign([TopicPartition(topic.name, *at) for at in enumerate(offsets)])
        self.position, self._used_at = (topic, offsets), time.monotonic()
        return self._consumer

    def _fetch(self, consumer: Consumer, topic: Topic) -> None:
        # In batches, since each call lets go of the GIL. With a timeout it would wait to fill one.
        self._fetched.extend(consumer.consume(_BATCH, 0))
        if not self._fetched:
            if (message := consumer.poll(_TIMEOUT)) is None:
                self.close()
                raise SendtrailError(f"Kafka gives no more of {topic.name}.")
            self._fetched.append(message)
