"""A subscriber's consumer: it can hold an event back, and it notices what it would skip."""

import logging
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient

from sendtrail.errors import SendtrailError

log = logging.getLogger("sendtrail")

_HOPELESS = (
    KafkaError._AUTHENTICATION,
    KafkaError._MAX_POLL_EXCEEDED,  # The same event would come, and take too long, for ever.
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.SASL_AUTHENTICATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
)


class Feed:
    def __init__(
        self, topic: str, kafka: Mapping[str, Any], stop: threading.Event, *, skip_expired: bool
    ) -> None:
        self._topic = topic
        self._stop = stop
        self._skip_expired = skip_expired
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
            self._identity = _TopicIdentity(topic, kafka)
        except KafkaException as error:
            raise SendtrailError(f"A Kafka setting is wrong: {error.args[0].str()}") from None
        self._consumer.subscribe([topic], on_assign=self._start_new_groups_at_the_oldest)

    def next(self) -> Message | None:
        """Poll once. It polls on while an event is held back, to keep its place in the group."""
        if self._identity.has_changed():
            self._start_over()
        if self._resume_at:
            self._resume_what_is_due()
        message = self._consumer.poll(0.1)
        if message is not None and (error := message.error()):
            self._errors.append(error)
            message = None
        while self._errors:
            self._raise_if_hopeless(self._errors.pop())
        return message

    def mark_handled(self, message: Message) -> None:
        self._consumer.store_offsets(message)

    def bring_again(self, message: Message, *, after: float) -> None:
        topic_partition = TopicPartition(
            self._topic, message.partition() or 0, message.offset() or 0
        )
        self._consumer.pause([topic_partition])
        self._consumer.seek(topic_partition)
        self._resume_at[topic_partition.partition] = time.monotonic() + after

    def close(self) -> None:
        self._consumer.close()

    def _resume_what_is_due(self) -> None:
        for partition, due in list(self._resume_at.items()):
            if time.monotonic() >= due:
                self._consumer.resume([TopicPartition(self._topic, partition)])
                del self._resume_at[partition]

    def _start_new_groups_at_the_oldest(
        self, consumer: Consumer, topic_partitions: list[TopicPartition]
    ) -> None:
        # The reset policy would do this, but then also hide a loss.
        self._resume_at.clear()
        while not self._stop.is_set():
            try:
                starts = consumer.committed(topic_partitions, 2)
            except KafkaException as failure:
                self._raise_if_hopeless(failure.args[0])
                continue
            for topic_partition in starts:
                if topic_partition.offset < 0 and not topic_partition.error:
                    topic_partition.offset = OFFSET_BEGINNING
            consumer.assign(starts)
            consumer.resume(starts)
            return

    def _start_over(self) -> None:
        """The client would carry its offset over to the new topic, and skip that many records."""
        starts = [TopicPartition(self._topic, p.partition, 0) for p in self._consumer.assignment()]
        if starts:
            self._consumer.assign(starts)
            self._consumer.store_offsets(offsets=starts)
            self._consumer.commit(offsets=starts, asynchronous=False)
        if not self._skip_expired:
            raise SendtrailError(
                f"{self._topic} was deleted and created again. Any events that this group had not "
                "read are gone. The next run reads the new topic from its start."
            )

    def _raise_if_hopeless(self, error: KafkaError) -> None:
        if error.code() == KafkaError._AUTO_OFFSET_RESET:
            raise SendtrailError(
                f"Kafka no longer has the next events of {self._topic} for this group. "
                "Ask the operator for a replay, then go on with skip_expired=True."
            )
        if error.fatal() or error.code() in _HOPELESS:
            raise SendtrailError(f"Cannot read {self._topic}: {error.str()}")
        log.warning("Still trying to read %s: %s", self._topic, error.str())


class _TopicIdentity:
    """Asks for the topic's id once a second, without waiting for the answer."""

    def __init__(self, topic: str, kafka: Mapping[str, Any]) -> None:
        self._topic = topic
        # Quiet: it would only repeat the consumer's complaints, and warn of its properties.
        self._admin = AdminClient({**kafka, "log_level": 0})
        self._id: str | None = None
        self._ask()

    def has_changed(self) -> bool:
        if time.monotonic() < self._next_at or not self._answer.done():
            return False
        known, answer = self._id, self._answer
        self._ask()
        if not answer.exception():
            self._id = str(answer.result().topic_id)
        return known not in (None, self._id)

    def _ask(self) -> None:
        self._admin.poll(0)
        asked = self._admin.describe_topics(TopicCollection([self._topic]), request_timeout=5)
        self._answer: Future[Any] = asked[self._topic]
        self._next_at = time.monotonic() + 1
