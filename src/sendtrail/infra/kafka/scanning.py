"""Reading topics from outside any consumer group."""

from collections.abc import Iterator, Mapping
from contextlib import closing

from confluent_kafka import Consumer, KafkaError, Message, TopicPartition

from sendtrail.errors import SendtrailError
from sendtrail.infra.kafka.clients import Properties, make_consumer
from sendtrail.infra.kafka.cluster import Cluster, PartitionId
from sendtrail.infra.kafka.topics import Topics
from sendtrail.infra.settings import Settings

_PATIENCE_SECONDS = 60  # well over the time for which a transaction can stay open


def make_groupless_consumer(settings: Settings, changes: Properties | None = None) -> Consumer:
    required = {
        "group.id": Topics(settings).group_of("tail"),  # required, but never joined
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        **(changes or {}),
    }
    return make_consumer(settings, defaults={"fetch.wait.max.ms": 50}, required=required)


def is_end(message: Message) -> bool:
    error = message.error()
    return error is not None and error.code() == KafkaError._PARTITION_EOF


def scan(settings: Settings, offsets: Mapping[PartitionId, int]) -> Iterator[Message]:
    """Yield the committed records from these offsets up to the present ends.

    A commit shows a moment after it has returned, so the first end that the client reports may
    be early.
    """
    ends = Cluster(settings).ends(offsets)
    unfinished = {
        topic_partition
        for topic_partition, end in ends.items()
        if end > max(0, offsets[topic_partition])
    }
    with closing(make_groupless_consumer(settings)) as consumer:
        consumer.assign(
            [
                TopicPartition(*topic_partition, offsets[topic_partition])
                for topic_partition in unfinished
            ]
        )
        while unfinished:
            message = consumer.poll(_PATIENCE_SECONDS)
            if message is None:
                raise SendtrailError(f"Kafka gives no more of {min(unfinished)[0]}.")
            topic_partition = (str(message.topic()), message.partition() or 0)
            if (error := message.error()) and not is_end(message):
                raise SendtrailError(f"Kafka: {error.str()}")
            if (message.offset() or 0) >= ends[topic_partition]:
                unfinished.discard(topic_partition)
            elif not error:
                yield message
