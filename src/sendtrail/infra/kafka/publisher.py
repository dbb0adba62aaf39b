"""Putting events on a topic from anywhere but the gateway."""

from collections.abc import Iterable

from confluent_kafka import KafkaError, KafkaException, Message

from sendtrail.errors import SendtrailError
from sendtrail.infra.kafka.clients import failure_in, make_producer
from sendtrail.infra.kafka.cluster import Cluster
from sendtrail.infra.kafka.raw import Headers
from sendtrail.infra.settings import Settings

_DELIVERY_SECONDS = 15


class Publisher:
    def __init__(self, settings: Settings, topic: str, partition: int = -1) -> None:
        """Without a partition, each event goes to the one of its id."""
        self._topic, self._partition = topic, partition
        Cluster(settings).state_of(topic)  # fails at once, and clearly, if it is not there
        errors: list[KafkaError] = []
        self._errors = errors

        def note(error: KafkaError | None, report: Message) -> None:
            if (failure := failure_in(error, report)) is not None:
                errors.append(failure)

        self._producer = make_producer(
            settings,
            defaults={"linger.ms": 1000, "message.timeout.ms": _DELIVERY_SECONDS * 1000},
            required={"on_delivery": note},
        )

    def send(self, events: Iterable[tuple[str, bytes, Headers]]) -> None:
        """Send ids with their bodies and headers. Return once Kafka has them all."""
        self._errors.clear()
        try:
            for event_id, body, headers in events:
                self._producer.produce(
                    self._topic, body, event_id, self._partition, headers=headers
                )
            unsent = self._producer.flush(_DELIVERY_SECONDS + 5)
        except KafkaException as failure:
            raise SendtrailError(f"Kafka: {failure.args[0].str()}") from None
        if unsent or self._errors:
            cause = self._errors[0].str() if self._errors else "it did not answer"
            raise SendtrailError(f"Kafka did not take the events: {cause}")
