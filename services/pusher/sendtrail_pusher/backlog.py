"""What one endpoint has yet to get. A little is in memory, and the rest waits where it is."""

import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from sendtrail.domain.push.archived import CLOCK_SKEW, LATE_ARRIVAL
from sendtrail.domain.push.model import Delivery, Endpoint, Position, Span
from sendtrail_pusher.reader import OVERHEAD_BYTES, Chunk

_OVERLAP = timedelta(seconds=5)  # The last events of a span may come from the topic too.


@dataclass(frozen=True)
class TopicView:
    id: str
    ends: dict[int, int]
    watermark: datetime | None  # What was received before this lies before the ends.
    seen_at: datetime  # What lies before the ends was received before this.


class Backlog:
    # How far it has read. What it has settled may lie before that.
    topic_id: str | None
    _offsets: dict[int, int]
    _watermark: datetime
    _span: Span | None

    def __init__(self, endpoint: Endpoint, position: Position) -> None:
        self.endpoint = endpoint
        self.capacity = 0  # in bytes
        self.has_moved = False
        self.served_at = time.monotonic()  # when it last got what it had asked for
        self.asked_at = 0.0
        self._waiting: deque[Delivery] = deque()
        self._unsettled: dict[Delivery, None] = {}  # those and the ones in flight, in order
        self._size = 0
        self._view: TopicView | None = None
        self._goal: TopicView | None = None
        self._ends: dict[int, int] = {}
        self._overlap: set[str] = set()
        self._resume(position)

    def __len__(self) -> int:
        return len(self._waiting)

    @property
    def room(self) -> int:
        return self.capacity - self._size

    def take(self) -> Delivery:
        delivery = self._waiting.popleft()
        self._size -= len(delivery.body) + OVERHEAD_BYTES
        return delivery

    def settle(self, delivery: Delivery) -> None:
        """Let the position pass an event, which has arrived or is queued for a retry."""
        self._unsettled.pop(delivery, None)
        self.has_moved = True

    def position(self) -> Position:
        return self._before(self._unsettled)

    def wanted_span(self) -> Span | None:
        return self._span if self._size * 2 < self.capacity else None

    def wanted_offsets(self) -> list[tuple[int, int]]:
        """Return where to read on, if there is room and the topic has more."""
        if self._span or not self._view or self._size * 2 >= self.capacity:
            return []
        return [(p, at) for p, end in self._ends.items() if (at := self._offsets.get(p, 0)) < end]

    def add_page(self, span: Span, page: list[Delivery], rest: Span | None) -> None:
        if span is self._span:
            self._span, self.has_moved, self.served_at = rest, True, time.monotonic()
            for delivery in page:
                self._append(delivery)
                if delivery.received_at > span.until - _OVERLAP:
                    self._overlap.add(delivery.event_id)

    def add_chunk(self, chunk: Chunk) -> None:
        """Take what follows the present offset, as far as there is room."""
        if chunk.topic_id != self.topic_id:
            return
        partition = chunk.partition[1]
        at = self._offsets.get(partition, 0)
        self._ends[partition] = max(chunk.end, self._ends.get(partition, 0))
        if self._span or not chunk.start <= at <= chunk.end:
            return
        if chunk.is_gone and self._view:
            self._turn_to_archive(self._view)
            return
        endpoint, reached = self.endpoint, chunk.end
        for record in chunk.records:
            if record.offset < at or not endpoint.takes(record.type, record.tags):
                continue
            if not record.is_replay and (
                record.received_at < endpoint.starts_at or record.event_id in self._overlap
            ):
                continue
            if self._size >= self.capacity or not record.is_exact:
                reached = record.offset
                break
            fields = (record.event_id, record.type, record.received_at, record.body)
            self._append(Delivery(*fields, "topic", partition, record.offset))
        if reached > at:
            self._offsets[partition] = reached
            self.has_moved, self.served_at = True, time.monotonic()

    def follow(self, view: TopicView | None, before: Position) -> None:
        """Take in the topic's state. `before` is the position from before Kafka was asked."""
        self._view, self._ends = view, dict(view.ends) if view else {}
        if not view:
            return
        is_past_end = any(at > view.ends.get(p, 0) for p, at in before.offsets.items())
        if view.id != self.topic_id or (is_past_end and view.id == before.topic_id):
            self._turn_to_archive(view)
            return
        goal = self._goal = self._goal or view
        if not before.span and all(before.offsets.get(p, 0) >= e for p, e in goal.ends.items()):
            # It is stored with the next move, so that an idle endpoint costs no write.
            self._watermark = max(self._watermark, goal.watermark or self._watermark)
            self._goal = view
            if goal is not view:
                self._overlap.clear()

    def read_again(self) -> None:
        """Drop what is waiting in memory, since a filter has changed or a person was erased."""
        self._resume(self._before(self._waiting))

    def _turn_to_archive(self, view: TopicView) -> None:
        """The offsets mean nothing any more: Kafka has dropped them, or the topic is a new one."""
        unfinished = self.position().span
        since = max(self._watermark - LATE_ARRIVAL, self.endpoint.starts_at)
        span = Span(unfinished.after if unfinished else (since, ""), view.seen_at + CLOCK_SKEW)
        self._unsettled.clear()
        self._resume(Position(view.id, view.ends, self._watermark, span))
        self._goal, self.has_moved = None, True

    def _resume(self, position: Position) -> None:
        while self._waiting:
            self._unsettled.pop(self.take(), None)
        self.topic_id, self._offsets = position.topic_id, dict(position.offsets)
        self._watermark, self._span = position.watermark, position.span
        if position.span:
            self._span_until = position.span.until

    def _append(self, delivery: Delivery) -> None:
        self._waiting.append(delivery)
        self._unsettled[delivery] = None
        self._size += len(delivery.body) + OVERHEAD_BYTES

    def _before(self, deliveries: Iterable[Delivery]) -> Position:
        """Return the position from which all of these would come again."""
        firsts, span = dict[int, int](), None
        for delivery in deliveries:
            if delivery.origin == "archive":
                span = span or Span((delivery.received_at, ""), self._span_until)
                continue
            firsts.setdefault(delivery.partition, delivery.offset)
            if len(firsts) == len(self._offsets):
                break
        return Position(self.topic_id, self._offsets | firsts, self._watermark, span or self._span)
