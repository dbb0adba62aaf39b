"""A topic's events a page at a time. All that a reader has to keep is its cursor."""

import hashlib
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import msgspec

from sendtrail.domain.events.formats import UnreadableRecordError, as_json, replay_id_of
from sendtrail.errors import RefusedError, SendtrailError
from sendtrail.infra.kafka.cluster import Cluster, PartitionId
from sendtrail.infra.kafka.seeking import (
    OffsetGoneError,
    SeekingReader,
    Topic,
    find_topic,
    stable_ends,
)
from sendtrail.infra.settings import Settings

MAX_PAGE_BYTES = 4 * 1024 * 1024
# Digests of the topic's name and of its id, then the offset to read next in each partition.
_CURSOR = re.compile(r"([0-9a-f]{12})\.([0-9a-f]{12})((?:\.[0-9]{1,18})*)")
_NO_TOPIC_YET = "0" * 12
_START_AGAIN = "Read without `after` to begin at the oldest event that is left"


@dataclass(frozen=True)
class PageQuery:
    topic: str
    after: str | None
    limit: int
    with_cursors: bool = False


@dataclass(frozen=True)
class EncodedPage:
    json: bytes
    count: int
    next: str
    offsets: dict[PartitionId, int]  # what `next` stands for. There are none without a topic.
    cpu_seconds: float = 0


class FeedReader:
    """Safe for threads. It has as many consumers as there have been reads at one time."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.cluster = Cluster(settings)
        self._idle: list[SeekingReader] = []  # the longest idle first
        self._lock = threading.Lock()

    def read(self, query: PageQuery) -> EncodedPage:
        topic_id, given = parse_cursor(query.topic, query.after)
        topic = find_topic(self.cluster, query.topic)
        if topic_id not in (_NO_TOPIC_YET, topic and _digest(topic.id)):
            raise _expired(
                "The topic was deleted or rebuilt after this cursor was made. "
                f"{_START_AGAIN}, and skip by `event_id` those that you have handled."
            )
        if topic is None:
            return _page([], f"{_digest(query.topic)}.{_NO_TOPIC_YET}", {})
        if len(given) > topic.partitions:
            raise _not_ours()
        partitions = [(topic.name, partition) for partition in range(topic.partitions)]
        if query.after is None:
            starts = self.cluster.starts(topic.name, range(topic.partitions))
            given = [starts[partition] for _, partition in partitions]
        offsets = given + [0] * (topic.partitions - len(given))  # Partitions can be added.
        ends = self._ends(partitions, offsets)
        started = time.thread_time()
        events = self._events(query, topic, offsets, ends) if offsets != ends else []
        # The consumer knows a topic by its name, and would have read on in a rebuilt one.
        if events and (now := find_topic(self.cluster, topic.name)) != topic:
            raise SendtrailError(f"{topic} became {now} while it was read.")
        cursor = _cursor(_prefix(topic), offsets)
        spent = time.thread_time() - started if events else 0
        return _page(events, cursor, dict(zip(partitions, offsets, strict=True)), spent)

    def rest(self) -> None:
        """Stop the fetching ahead for pages that nobody has come for."""
        with self._lock:
            for reader in self._idle:
                reader.rest_if_idle()

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().close()

    def _ends(self, partitions: list[PartitionId], offsets: list[int]) -> list[int]:
        stable = stable_ends(self.cluster, partitions)
        if len(stable) < len(partitions):
            self.cluster = Cluster(self._settings)  # The client may remember a former leader.
            raise SendtrailError(f"Kafka does not say where {partitions[0][0]} ends.")
        ends = [stable[partition] for partition in partitions]
        for partition, offset, end in zip(partitions, offsets, ends, strict=True):
            if offset > end and offset > self.cluster.ends([partition])[partition]:
                raise _expired(
                    "The cursor is past the end of the topic, so Kafka has lost events. "
                    f"{_START_AGAIN}, and skip by `event_id` those that you have handled."
                )
        return list(map(max, ends, offsets, strict=False))

    def _events(
        self, query: PageQuery, topic: Topic, offsets: list[int], ends: list[int]
    ) -> list[bytes]:
        events: list[bytes] = []
        cursors: list[bytes] = []  # Each is before its event, and past any markers.
        room, prefix = MAX_PAGE_BYTES - 4096, _prefix(topic)
        try:
            with self._reader_at(topic, offsets) as reader:
                # A full page stops at the record that follows, and not at a marker before it.
                for record in reader.read(topic, offsets, ends):
                    if len(events) == query.limit:
                        break
                    event = as_json(record.value() or b"")
                    if replay_id := replay_id_of(record):
                        event = b'%b,"replay_id":%b}' % (event[:-1], msgspec.json.encode(replay_id))
                    room -= len(event) + 1
                    if query.with_cursors:
                        cursors.append(_cursor(prefix, offsets).encode())
                        room -= len(cursors[-1]) + 16
                    if room < 0 and events:
                        break
                    events.append(event)
        except UnreadableRecordError:
            if not events:
                beyond = [at + (p == record.partition()) for p, at in enumerate(offsets)]
                raise RefusedError(
                    "conflict",
                    "The next record on the topic is not one that Sendtrail wrote. To pass over "
                    f"it, give {_cursor(prefix, beyond)} as `after`.",
                ) from None
        except OffsetGoneError:
            if query.after is None:
                raise  # The oldest were dropped this moment, and a retry begins after them.
            raise _expired(
                "Kafka no longer keeps the events that follow this cursor. "
                f"{_START_AGAIN}, and get the missed ones from the archive or by a replay."
            ) from None
        if not query.with_cursors:
            return events
        following = [*cursors[1 : len(events)], _cursor(prefix, offsets).encode()]
        pairs = zip(events, following, strict=False)
        return [b'%b,"cursor":"%b"}' % (event[:-1], cursor) for event, cursor in pairs]

    @contextmanager
    def _reader_at(self, topic: Topic, offsets: list[int]) -> Iterator[SeekingReader]:
        """Prefer the reader that is there already, and then one that no other read may want."""
        with self._lock:
            reader = min(
                self._idle,
                key=lambda r: (r.position != (topic, offsets), r.position is not None),
                default=None,
            )
            if reader:
                self._idle.remove(reader)
        reader = reader or SeekingReader(self._settings)
        try:
            yield reader
        finally:
            with self._lock:
                self._idle.append(reader)


def parse_cursor(topic: str, cursor: str | None) -> tuple[str, list[int]]:
    """Return the digest of the topic's id, and the offsets."""
    if cursor is None:
        return _NO_TOPIC_YET, []
    parts = _CURSOR.fullmatch(cursor)
    if not parts or parts[1] != _digest(topic) or (parts[2] == _NO_TOPIC_YET) == bool(parts[3]):
        raise _not_ours()
    return parts[2], [int(offset) for offset in parts[3].split(".")[1:]]


def _page(
    events: list[bytes], cursor: str, offsets: dict[PartitionId, int], cpu_seconds: float = 0
) -> EncodedPage:
    json = b'{"data":[%b],"next":"%b"}' % (b",".join(events), cursor.encode())
    return EncodedPage(json, len(events), cursor, offsets, cpu_seconds)


def _prefix(topic: Topic) -> str:
    return f"{_digest(topic.name)}.{_digest(topic.id)}."


def _cursor(prefix: str, offsets: list[int]) -> str:
    return prefix + ".".join(map(str, offsets))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _expired(message: str) -> RefusedError:
    return RefusedError("cursor_expired", message, field="after")


def _not_ours() -> RefusedError:
    return RefusedError("invalid_request", "`after` is not a cursor of this feed.", field="after")
