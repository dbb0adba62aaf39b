"""Handing events to Kafka from the event loop, a group at a time.

librdkafka's idempotent producer keeps about one batch of each partition in flight, and its thread
spins while a second one waits. So events wait here instead, until the group before them is
acknowledged. A lone event leaves at once, and groups grow with the load.
"""

import asyncio
import math
from collections import deque
from collections.abc import Callable
from functools import partial

import structlog
from confluent_kafka import KafkaError, KafkaException, Message

from sendtrail.infra.kafka.clients import MAX_QUEUED_BYTES, failure_in, make_producer
from sendtrail.infra.kafka.raw import raw_headers, time_of_receipt
from sendtrail.infra.kafka.topics import Topics
from sendtrail.infra.settings import Settings
from sendtrail_gateway.deadlines import KAFKA_SECONDS
from sendtrail_gateway.outcomes import Outcome
from sendtrail_gateway.verification import Signature

log = structlog.get_logger()

_PATIENCE_SECONDS = 0.05  # for the group before, so that one slow partition holds up no other
_TICK_SECONDS = 0.001
# A busy loop is late for its ticks. This many need not wait for one: Kafka can work meanwhile.
_EAGER_GROUP = 48
_BATCH_BYTES = 2_000_000
_GROUP_BYTES = _BATCH_BYTES * 7 // 8  # leaves room for the event that passes it
_RECORD_OVERHEAD_BYTES = 200
_LOG_SECONDS = 5.0

_Answer = asyncio.Future[Outcome]


class Publisher:
    def __init__(self, settings: Settings, on_fatal: Callable[[], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._topic = Topics(settings).raw
        self._on_fatal = on_fatal
        self._held: deque[tuple[bytes, Signature, _Answer]] = deque()
        self._held_bytes = 0
        self._sent: deque[tuple[float, _Answer]] = deque()
        self._quiet_until = 0.0
        self._producer = make_producer(
            settings,
            defaults={"linger.ms": 1, "batch.size": _BATCH_BYTES},
            required={"message.timeout.ms": int(KAFKA_SECONDS * 1000) - 1000},
        )

    def publish(self, body: bytes, signed: Signature) -> _Answer:
        """The future says ACCEPTED only once Kafka has acknowledged the event."""
        answer: _Answer = self._loop.create_future()
        if self._held_bytes > MAX_QUEUED_BYTES:
            answer.set_result(Outcome.OVERLOADED)
            return answer
        if not (self._held or self._sent):
            self._loop.call_soon(self._tick)
        self._held.append((body, signed, answer))
        self._held_bytes += len(body)
        if len(self._held) % _EAGER_GROUP == 0:
            self._advance()
        return answer

    def poll(self) -> None:
        try:
            self._producer.poll(0)
        except KafkaException as error:  # Only fatal errors come this way.
            log.error("producer_broken", error=error.args[0].str())
            self._on_fatal()

    def close(self) -> None:
        """Drop what is still queued: its senders were told to try again."""
        self._producer.purge()
        self.poll()

    def _tick(self) -> None:
        self._advance()
        if self._sent:
            self._loop.call_later(_TICK_SECONDS, self._tick)

    def _advance(self) -> None:
        # Polling from a thread would fight the loop for the GIL at every record.
        self.poll()
        sent, now = self._sent, self._loop.time()
        while sent and (sent[0][1].done() or now - sent[0][0] > KAFKA_SECONDS):
            _settle(sent.popleft()[1], Outcome.KAFKA_UNAVAILABLE)
        if not sent:
            self._send_group(_GROUP_BYTES, now)
        elif now - sent[0][0] > _PATIENCE_SECONDS:
            self._send_group(math.inf, now)

    def _send_group(self, room: float, now: float) -> None:
        held, received_at = self._held, time_of_receipt()
        while held and room > 0:
            body, signed, answer = held.popleft()
            self._held_bytes -= len(body)
            room -= len(body) + _RECORD_OVERHEAD_BYTES
            self._produce(body, signed, received_at, answer)
            self._sent.append((now, answer))

    def _produce(self, body: bytes, signed: Signature, received_at: str, answer: _Answer) -> None:
        try:
            self._producer.produce(
                self._topic,
                body,
                signed.event_id,
                headers=raw_headers(signed.timestamp, signed.signature, received_at),
                on_delivery=partial(self._on_delivery, answer),
            )
        except BufferError:
            _settle(answer, Outcome.OVERLOADED)
        except KafkaException as error:
            self._refuse(answer, error.args[0])

    def _on_delivery(self, answer: _Answer, error: KafkaError | None, report: Message) -> None:
        if (failure := failure_in(error, report)) is None:
            _settle(answer, Outcome.ACCEPTED)
        else:
            self._refuse(answer, failure)

    def _refuse(self, answer: _Answer, error: KafkaError) -> None:
        _settle(answer, Outcome.KAFKA_UNAVAILABLE)
        if self._loop.time() >= self._quiet_until:
            self._quiet_until = self._loop.time() + _LOG_SECONDS
            log.error("kafka_refused", error=error.str())


def _settle(answer: _Answer, outcome: Outcome) -> None:
    if not answer.done():
        answer.set_result(outcome)
