"""Writing a batch's records and offsets to Kafka in one transaction."""

import threading
import uuid
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from sendtrail.infra.consuming.stage import Batch
from sendtrail.infra.kafka.clients import failure_in, is_refusal, make_producer
from sendtrail.infra.settings import Settings
from sendtrail_router.records import Record, Result

# Also how long a dead router's open transaction can hold up its successor and the tenants.
_TIMEOUT = 10


class Output:
    """Errors need no sorting. After any of them `open` makes a new producer with the same id,
    at which the broker finishes or aborts whatever the old one left."""

    def __init__(
        self,
        settings: Settings,
        name: str,
        on_refusal: Callable[[str, str], None],
        before_commit: Callable[[], None],
    ) -> None:
        self._before_commit = before_commit
        self._on_refusal = on_refusal
        self._settings = settings
        self._id = f"{settings.topic_prefix}.{name}.{settings.instance_id or uuid.uuid4()}"
        self._producer: Producer | None = None
        self._failure: KafkaError | None = None

    def open(self) -> None:
        self._producer = None
        producer = make_producer(
            self._settings,
            defaults={
                "transaction.timeout.ms": _TIMEOUT * 1000,
                "linger.ms": 1000,  # it is flushed, so each partition gets one full batch
                "retry.backoff.ms": 10,
            },
            required={"transactional.id": self._id, "on_delivery": self._on_delivery},
        )
        producer.init_transactions(_TIMEOUT)
        self._producer = producer

    def commit(self, records: Iterable[Record], batch: Batch) -> Counter[Result]:
        """Write the records, all or none, and return how many there were of each result."""
        # Only a producer that gets through the whole transaction is used again.
        producer, self._producer = self._producer, None
        assert producer is not None, "open() comes first, and again after a failure"
        self._failure = None
        try:
            results = self._send(producer, records, batch)
            if producer.flush(_TIMEOUT) or self._failure:
                raise KafkaException(self._failure or KafkaError(KafkaError._TIMED_OUT))
            self._before_commit()
            producer.commit_transaction(_TIMEOUT)
        except Exception:
            with suppress(KafkaException):
                producer.purge()
                producer.poll(0)  # The reports tell whether a topic was to blame.
            raise
        self._producer = producer
        return results

    def _on_delivery(self, error: KafkaError | None, report: Message) -> None:
        if (failure := failure_in(error, report)) is not None:
            self._failure = self._failure or failure
            if is_refusal(failure):
                self._on_refusal(str(report.topic()), failure.str())

    def _send(self, producer: Producer, records: Iterable[Record], batch: Batch) -> Counter[Result]:
        results: Counter[Result] = Counter()
        producer.begin_transaction()
        for record in records:
            results[record.result] += 1
            try:
                producer.produce(record.topic, record.value, record.key, headers=record.headers)
            except BufferError:
                producer.flush(_TIMEOUT)
                producer.produce(record.topic, record.value, record.key, headers=record.headers)
        _send_offsets(producer, batch)
        return results


def _send_offsets(producer: Producer, batch: Batch) -> None:
    """The broker refuses them if the partitions have gone to another router meanwhile.

    The client ignores its timeout once the group's coordinator, as it remembers it, has left the
    cluster. So the call has a thread of its own, which can be left behind: it commits nothing.
    """
    sent = Future[None]()

    def send() -> None:
        try:
            producer.send_offsets_to_transaction(batch.next_offsets, batch.group_metadata, _TIMEOUT)
            sent.set_result(None)
        except Exception as error:
            sent.set_exception(error)

    threading.Thread(target=send, daemon=True).start()
    try:
        sent.result(_TIMEOUT)
    except TimeoutError:
        raise KafkaException(KafkaError(KafkaError._WAIT_COORD)) from None
