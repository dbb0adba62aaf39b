"""A tenant's way in from Python. It needs only the topic and the settings from `tenants add`."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any, Literal

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from sendtrail.errors import SendtrailError
from sendtrail.formats import Event, decode_record

log = logging.getLogger("sendtrail")

OnFailure = Literal["stop", "retry"] | Callable[[Event, Exception], object]

_LONGEST_PAUSE = 60.0
_HOPELESS = (
    KafkaError._AUTHENTICATION,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.SASL_AUTHENTICATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
)


class HandlerFailedError(SendtrailError):
    """The handler kept failing. The event is the first that the next `subscribe` gets."""

    def __init__(self, event: Event) -> None:
        super().__init__(f"The handler failed on {event.event_id}.")
        self.event = event


def subscribe(
    handler: Callable[[Event], object],
    *,
    topic: str,
    kafka: Mapping[str, Any],
    on_failure: OnFailure,
    attempts: int = 5,
    first_pause: float = 1.0,
    skip_expired: bool = False,
    stop: threading.Event | None = None,
) -> None:
    """Call `handler` with each of the topic's events, in order, until `stop` is set.

    An event's offset is stored only after the handler returns, so after a crash the last second's
    events come again. A handler that raises is tried `attempts` times, with pauses that double
    from `first_pause` seconds up to a minute. Then `on_failure` decides:

    - "stop" raises `HandlerFailedError`;
    - "retry" goes on trying for ever;
    - a function is given the event and the error, say to park it. If it returns, the event counts
      as handled; if it raises, so does this.

    Raises `SendtrailError` if access is refused or revoked, or if Kafka has dropped events that
    the group had not read, unless `skip_expired` accepts that. While Kafka is away it waits.
    """
    if not (callable(on_failure) or on_failure in ("stop", "retry")):
        raise ValueError('on_failure must be "stop", "retry" or a function.')
    if attempts < 1:
        raise ValueError("attempts must be at least 1.")
    stop = stop or threading.Event()
    with closing(_Feed(topic, kafka, skip_expired=skip_expired)) as feed:
        failures: dict[str, int] = {}
        while not stop.is_set():
            if (message := feed.next()) is None:
                continue
            event = decode_record(message)
            try:
                _refuse_coroutine(handler(event))
            except _AsyncHandlerError:
                raise
            except Exception as error:
                failed = failures[event.event_id] = failures.get(event.event_id, 0) + 1
                log.warning("Attempt %d at %s failed: %r", failed, event.event_id, error)
                if failed < attempts or on_failure == "retry":
                    pause = first_pause * 2 ** min(failed - 1, 30)
                    feed.bring_again(message, after=min(pause, _LONGEST_PAUSE))
                    continue
                if isinstance(on_failure, str):
                    raise HandlerFailedError(event) from error
                _refuse_coroutine(on_failure(event, error))
            failures.pop(event.event_id, None)
            feed.mark_handled(message)


class _AsyncHandlerError(TypeError):
    pass


def _refuse_coroutine(result: object) -> None:
    # It has done nothing yet, and would otherwise count as a success.
    if hasattr(result, "__await__"):
        raise _AsyncHandlerError("subscribe() takes plain functions, not async ones.")


class _Feed:
    """A consumer that keeps polling, and so its place in the group, while an event waits."""

    def __init__(self, topic: str, kafka: Mapping[str, Any], *, skip_expired: bool) -> None:
        self._topic = topic
        self._resume_at: dict[int, float] = {}
        self._errors: list[KafkaError] = []
        defaults = {
            "auto.commit.interval.ms": 1000,
            "fetch.queue.backoff.ms": 10,
            "session.timeout.ms": 10_000,
            "logger": log,
        }
        required = {
            "auto.offset.reset": "earliest" if skip_expired else "error",
            "enable.auto.commit": True,
            "enable.auto.offset.store": False,
            "enable.partition.eof": False,
            "error_cb": self._errors.append,
            "group.protocol": "classic",
            "isolation.level": "read_committed",
            "partition.assignment.strategy": "range",
        }
        try:
            self._consumer = Consumer({**defaults, **kafka, **required})
        except KafkaException as error:
            raise SendtrailError(f"A Kafka setting is wrong: {error.args[0].str()}") from None
        self._consumer.subscribe([topic], on_assign=self._start_new_groups_at_the_oldest)

    def next(self) -> Message | None:
        for partition, due in list(self._resume_at.items()):
            if time.monotonic() >= due:
                self._consumer.resume([TopicPartition(self._topic, partition)])
                del self._resume_at[partition]
        try:
            message = self._consumer.poll(0.1)
        except KafkaException as failure:
            raise SendtrailError(f"Cannot read {self._topic}: {failure.args[0].str()}") from None
        if message is not None and (error := message.error()):
            self._errors.append(error)
            message = None
        while self._errors:
            self._raise_if_hopeless(self._errors.pop())
        return message

    def mark_handled(self, message: Message) -> None:
        self._consumer.store_offsets(message)

    def bring_again(self, message: Message, *, after: float) -> None:
        place = TopicPartition(self._topic, message.partition() or 0, message.offset() or 0)
        self._consumer.pause([place])
        self._consumer.seek(place)
        self._resume_at[place.partition] = time.monotonic() + after

    def close(self) -> None:
        self._consumer.close()

    def _start_new_groups_at_the_oldest(
        self, consumer: Consumer, places: list[TopicPartition]
    ) -> None:
        # The reset policy would do this, but then also hide a loss.
        self._resume_at.clear()
        starts = consumer.committed(places)
        for place in starts:
            if place.offset < 0 and not place.error:
                place.offset = OFFSET_BEGINNING
        consumer.assign(starts)
        consumer.resume(starts)

    def _raise_if_hopeless(self, error: KafkaError) -> None:
        if error.code() == KafkaError._AUTO_OFFSET_RESET:
            raise SendtrailError(
                f"Kafka no longer has the next events of {self._topic} for this group. "
                "Ask the operator for a replay, then go on with skip_expired=True."
            )
        if error.fatal() or error.code() in _HOPELESS:
            raise SendtrailError(f"Cannot read {self._topic}: {error.str()}")
