"""Handing events to Kafka from the event loop."""

import asyncio
from collections import deque
from collections.abc import Callable
from functools import partial

import structlog
from confluent_kafka import KafkaError, KafkaException

from sendtrail.kafka import make_producer
from sendtrail.raw import raw_headers
from sendtrail.settings import Settings
from sendtrail.topics import Topics
from sendtrail_gateway.outcomes import Outcome, RefusedError
from sendtrail_gateway.verification import Signature

log = structlog.get_logger()

# The client's own timeout cannot be relied on for a request that a frozen broker is holding.
DEADLINE_SECONDS = 8.0
_POLL_SECONDS = 0.001
_LOG_SECONDS = 5.0


class Publisher:
    """Polls the producer from a timer. A polling thread would fight the loop for the GIL."""

    def __init__(self, settings: Settings, on_fatal: Callable[[], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._topic = Topics(settings).raw
        self._on_fatal = on_fatal
        self._waiting: deque[tuple[float, asyncio.Future[bool]]] = deque()
        self._quiet_until = 0.0
        self._producer = make_producer(
            settings,
            defaults={"linger.ms": 2},
            required={
                "message.timeout.ms": int(DEADLINE_SECONDS * 1000) - 1000,
                "delivery.report.only.error": False,
                "error_cb": self._on_client_error,
            },
        )

    def publish(self, body: bytes, signed: Signature) -> asyncio.Future[bool]:
        """Queue the event. The future tells whether Kafka acknowledged it in time."""
        acknowledged: asyncio.Future[bool] = self._loop.create_future()
        try:
            self._producer.produce(
                self._topic,
                body,
                signed.event_id,
                headers=raw_headers(signed.timestamp, signed.signature),
                on_delivery=partial(self._on_delivery, acknowledged),
            )
        except BufferError:
            raise RefusedError(Outcome.OVERLOADED) from None
        except KafkaException as error:
            self._complain(error.args[0])
            raise RefusedError(Outcome.KAFKA_UNAVAILABLE) from None
        if not self._waiting:
            self._loop.call_later(_POLL_SECONDS, self._poll_while_waiting)
        self._waiting.append((self._loop.time() + DEADLINE_SECONDS, acknowledged))
        return acknowledged

    def poll(self) -> None:
        self._producer.poll(0)

    def close(self) -> None:
        """Drop what is still queued: its senders were told to try again."""
        self._producer.purge()
        self.poll()

    def _poll_while_waiting(self) -> None:
        self.poll()
        waiting, now = self._waiting, self._loop.time()
        while waiting and (waiting[0][1].done() or waiting[0][0] <= now):
            _, acknowledged = waiting.popleft()
            if not acknowledged.done():
                acknowledged.set_result(False)
        if waiting:
            self._loop.call_later(_POLL_SECONDS, self._poll_while_waiting)

    def _on_delivery(
        self, acknowledged: asyncio.Future[bool], error: KafkaError | None, _message: object
    ) -> None:
        if error is not None:
            self._complain(error)
        if not acknowledged.done():
            acknowledged.set_result(error is None)

    def _on_client_error(self, error: KafkaError) -> None:
        if error.fatal():
            log.error("producer_broken", error=error.str())
            self._on_fatal()

    def _complain(self, error: KafkaError) -> None:
        if self._loop.time() >= self._quiet_until:
            self._quiet_until = self._loop.time() + _LOG_SECONDS
            log.error("kafka_refused", error=error.str())
