"""Reading many topics at once, each from an offset that the caller chooses."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import msgspec
import structlog
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from sendtrail.domain.events import formats
from sendtrail.domain.events.bodies import JsonEvent
from sendtrail.domain.routing.replay_store import REBUILD_PREFIX
from sendtrail.infra.kafka.clients import Properties
from sendtrail.infra.kafka.cluster import PartitionId
from sendtrail.infra.kafka.scanning import is_end, make_groupless_consumer
from sendtrail.infra.kafka.topics import RESPACED_HEADER
from sendtrail.infra.settings import Settings

log = structlog.get_logger()

OVERHEAD_BYTES = 400  # that an event takes in memory beside its body
_BATCH = 500
_MOST_LOOKUPS = 32
_PAGE_SECONDS = 10
_decode_json = msgspec.json.Decoder(JsonEvent).decode


class Record(msgspec.Struct, gc=False):
    offset: int
    event_id: str
    type: str
    received_at: datetime
    tags: dict[str, str]
    body: bytes
    is_replay: bool
    is_exact: bool  # If not, only the archive has the body byte for byte.


@dataclass
class Chunk:
    """All that a partition has from one offset up to another."""

    partition: PartitionId
    topic_id: str
    start: int
    end: int
    records: list[Record] = field(default_factory=list)
    is_gone: bool = False  # Kafka does not have the offset `start`.


@dataclass
class Cursor:
    topic_id: str
    offset: int
    room: float = math.inf  # With a limit, reading ends after so many bytes or at the end.
    made_at: float = field(default_factory=time.monotonic)


class Reader:
    """Its methods block, and one thread calls them at a time."""

    def __init__(self, settings: Settings, properties: Properties) -> None:
        self._settings = settings
        self._properties = {"auto.offset.reset": "error", **properties}
        self._consumer: Consumer | None = None
        self._topic_ids: dict[str, str] = {}
        self.cursors: dict[PartitionId, Cursor] = {}

    def follow(self, wanted: Mapping[PartitionId, Cursor]) -> None:
        """Read these partitions and no others. Those that are being read go on where they are."""
        self._stop([partition for partition in self.cursors if partition not in wanted])
        self.start(wanted)

    def start(self, wanted: Mapping[PartitionId, Cursor]) -> None:
        ids = {topic: cursor.topic_id for (topic, _), cursor in wanted.items()}
        if any(self._topic_ids.get(topic, id_) != id_ for topic, id_ in ids.items()):
            self.close()  # The client remembers the old topic's id and its leaders' epochs.
        if not (new := {p: cursor for p, cursor in wanted.items() if p not in self.cursors}):
            return
        if self._consumer is None:
            self._consumer = make_groupless_consumer(self._settings, self._properties)
        for topic in list(ids.keys() - self._topic_ids.keys())[:_MOST_LOOKUPS]:
            self._consumer.list_topics(topic, 5)  # Else it finds the leader only a second later.
        self._topic_ids |= ids
        self._consumer.incremental_assign([TopicPartition(*p, c.offset) for p, c in new.items()])
        self.cursors |= new

    def poll(self, seconds: float) -> list[Chunk]:
        overdue = time.monotonic() - _PAGE_SECONDS  # as when its topic was deleted
        self._stop(
            [p for p, c in self.cursors.items() if c.room < math.inf and c.made_at < overdue]
        )
        if self._consumer is None or (first := self._consumer.poll(seconds)) is None:
            return []
        chunks, finished = dict[PartitionId, Chunk](), set[PartitionId]()
        messages: list[Any] = [first, *self._consumer.consume(_BATCH, 0)]
        for message in messages:
            partition = (message.topic(), message.partition())
            if partition in finished or not (cursor := self.cursors.get(partition)):
                continue
            if not (chunk := chunks.get(partition)):
                chunk = Chunk(partition, cursor.topic_id, cursor.offset, cursor.offset)
                chunks[partition] = chunk
            if not _add(message, chunk, cursor):
                finished.add(partition)
        self._stop(list(finished))
        return list(chunks.values())

    def close(self) -> None:
        consumer, self._consumer = self._consumer, None
        self._topic_ids, self.cursors = {}, {}
        if consumer is not None:
            with suppress(KafkaException):
                consumer.close()

    def _stop(self, partitions: list[PartitionId]) -> None:
        if partitions and self._consumer is not None:
            self._consumer.incremental_unassign([TopicPartition(*p) for p in partitions])
            for partition in partitions:
                del self.cursors[partition]


def _add(message: Any, chunk: Chunk, cursor: Cursor) -> bool:
    """Return whether to read on."""
    if not (error := message.error()):
        if record := _read(message):
            chunk.records.append(record)
        chunk.end = cursor.offset = message.offset() + 1
        cursor.room -= len(record.body if record else b"") + OVERHEAD_BYTES
        return cursor.room > 0
    if is_end(message):  # This passes the markers and the aborted records after the last event.
        chunk.end = cursor.offset = max(cursor.offset, message.offset())
        return cursor.room == math.inf
    chunk.is_gone = error.code() == KafkaError._AUTO_OFFSET_RESET and chunk.start == chunk.end
    return False


def _read(message: Message) -> Record | None:
    headers: Any = message.headers()
    headers, value, offset = dict(headers or ()), message.value() or b"", message.offset() or 0
    replay_id = headers.get(formats.REPLAY_HEADER) or b""
    if replay_id.startswith(REBUILD_PREFIX.encode()):
        return None  # It is no news. What an endpoint has missed comes from the archive.
    try:
        event, body, is_exact = _decode(value)
    except formats.UnreadableRecordError:
        log.warning("record_not_ours", topic=message.topic(), offset=offset)
        return None
    fields = (event.event_id, event.type, event.received_at, event.tags, body)
    return Record(offset, *fields, bool(replay_id), is_exact and RESPACED_HEADER not in headers)


def _decode(value: bytes) -> tuple[formats.Event | JsonEvent, bytes, bool]:
    if not (is_avro := formats.format_of(value) == "avro"):
        with suppress(ValueError):
            return (quick := _decode_json(value)), bytes(quick.payload), True
    event = formats.decode(value)
    return event, event.json.encode(), is_avro
