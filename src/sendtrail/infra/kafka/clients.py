"""Kafka clients. Users may change any property but those that the guarantees rest on."""

import logging
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from sendtrail.errors import SendtrailError
from sendtrail.infra.invocation import command
from sendtrail.infra.kafka.topics import MAX_RECORD_BYTES
from sendtrail.infra.settings import KAFKA_PREFIX, Settings

Properties = Mapping[str, Any]

MAX_QUEUED_BYTES = 32 * 1024 * 1024
_COMMON_DEFAULTS = {
    "client.id": "sendtrail",
    "reconnect.backoff.max.ms": 1000,
    "socket.keepalive.enable": True,
    "socket.nagle.disable": True,
    # How soon a new topic or partition is noticed.
    "topic.metadata.refresh.interval.ms": 10_000,
}
_PRODUCER_DEFAULTS = {"queue.buffering.max.kbytes": MAX_QUEUED_BYTES // 1024}
_PRODUCER_REQUIRED = {
    "acks": "all",
    "delivery.report.only.error": False,
    "enable.idempotence": True,
    "message.max.bytes": MAX_RECORD_BYTES,
    "partitioner": "murmur2_random",  # as Java's
}
_CONSUMER_DEFAULTS = {
    "fetch.max.bytes": 4 * 1024 * 1024,
    "max.partition.fetch.bytes": 2 * 1024 * 1024,
    "fetch.queue.backoff.ms": 10,  # the default stalls for a second whenever the queue fills
    "heartbeat.interval.ms": 1000,
    "queued.max.messages.kbytes": 4 * 1024,
    "session.timeout.ms": 10_000,
}
_CONSUMER_REQUIRED = {"isolation.level": "read_committed"}

# What a broker says of one topic, and will say again however often it is asked.
_REFUSALS = (
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_PARTITIONS,
    KafkaError.INVALID_RECORD,
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.POLICY_VIOLATION,
    KafkaError.RECORD_LIST_TOO_LARGE,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_EXCEPTION,
)


def is_refusal(error: KafkaError) -> bool:
    return error.code() in _REFUSALS


def failure_in(error: KafkaError | None, report: Message) -> KafkaError | None:
    """Judge a delivery report. Only an offset proves that Kafka has the record.

    If a producer's first batch to a partition fails and its second gets in, the broker notices no
    hole (KAFKA-15591), and the client reports the first as delivered too, with no offset.
    """
    if error is None and report.offset() is None:
        return KafkaError(KafkaError._GAPLESS_GUARANTEE, "Kafka did not confirm a record.")
    return error


def committed_offsets(
    consumer: Consumer, topic: str, partitions: Iterable[int], timeout: float
) -> dict[int, int]:
    """Return the offsets that the consumer's group has. Waits while a transaction holds one."""
    answers = consumer.committed([TopicPartition(topic, p) for p in partitions], timeout)
    for answer in answers:
        if answer.error:
            raise KafkaException(answer.error)
    return {answer.partition: answer.offset for answer in answers if answer.offset >= 0}


def make_producer(settings: Settings, *, defaults: Properties, required: Properties) -> Producer:
    return _make(
        Producer, settings, {**_PRODUCER_DEFAULTS, **defaults}, {**_PRODUCER_REQUIRED, **required}
    )


def make_consumer(settings: Settings, *, defaults: Properties, required: Properties) -> Consumer:
    return _make(
        Consumer, settings, {**_CONSUMER_DEFAULTS, **defaults}, {**_CONSUMER_REQUIRED, **required}
    )


def make_admin(settings: Settings, *, required: Properties) -> AdminClient:
    return _make(AdminClient, settings, {}, required)


def _make[Client](
    client: Callable[[dict[str, Any]], Client],
    settings: Settings,
    defaults: Properties,
    required: Properties,
) -> Client:
    if not settings.has_kafka:
        raise SendtrailError(
            f"No Kafka is configured. Set {KAFKA_PREFIX}BOOTSTRAP_SERVERS, "
            f"or start the local stack:\n  {command('up', data_dir=settings.data_dir)}"
        )
    logger = logging.getLogger("librdkafka")
    try:
        return client(
            {**_COMMON_DEFAULTS, **defaults, **settings.kafka, **required, "logger": logger}
        )
    except KafkaException as error:
        raise SendtrailError(f"A {KAFKA_PREFIX} setting is wrong: {error.args[0].str()}") from None
