"""Questions to the Kafka cluster, and the making of topics."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_INVALID,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AclOperation,
    ClusterMetadata,
    ConfigResource,
    OffsetSpec,
    PartitionMetadata,
    ResourceType,
)
from confluent_kafka.cimpl import NewPartitions, NewTopic

from sendtrail.errors import SendtrailError
from sendtrail.infra.environment import stack_hint
from sendtrail.infra.invocation import command
from sendtrail.infra.kafka.clients import committed_offsets, is_refusal, make_admin, make_consumer
from sendtrail.infra.kafka.topics import MOST_REPLICAS, UNCLEAN_ELECTION, TopicSpec
from sendtrail.infra.settings import Settings

_CREATE_TIMEOUT = 30.0
_UNANSWERED = (KafkaError._TRANSPORT, KafkaError._TIMED_OUT)
_SETTING_REFUSED = (KafkaError.INVALID_CONFIG, KafkaError.POLICY_VIOLATION)

PartitionId = tuple[str, int]  # a topic and a partition


@dataclass(frozen=True)
class TopicState:
    id: str
    ends: dict[int, int]  # each partition's next offset


@dataclass(frozen=True)
class Provision:
    made: list[str]
    refused: dict[str, str]  # the broker's reason, by topic


def await_kafka(condition: Callable[[], bool], what: str) -> None:
    """Wait for a change that the controller has accepted to show on the brokers."""
    deadline = time.monotonic() + 10
    while not condition():
        if time.monotonic() > deadline:
            raise SendtrailError(f"Kafka did not {what}.")
        time.sleep(0.05)


def _new_topic(spec: TopicSpec, brokers: int) -> NewTopic:
    layout = spec.on(brokers)
    return NewTopic(layout.name, layout.partitions, layout.replicas, config=layout.config)


class Cluster:
    def __init__(self, settings: Settings, timeout: float = 5.0) -> None:
        self._settings = settings
        self._timeout = timeout
        # A failed request only says that it timed out; the cause comes through the callback.
        causes: dict[str, str] = {}
        self._causes = causes

        def note_cause(error: KafkaError) -> None:
            if error.code() != KafkaError._ALL_BROKERS_DOWN:
                causes["latest"] = error.str()

        self._make_admin = partial(make_admin, settings, required={"error_cb": note_cause})
        self.admin = self._make_admin()

    def partition_counts(self) -> dict[str, int]:
        return {name: len(topic.partitions) for name, topic in self._metadata().topics.items()}

    def replica_counts(self) -> dict[str, int]:
        return self._least(lambda partition: len(partition.replicas))

    def in_sync_counts(self) -> dict[str, int]:
        return self._least(lambda partition: len(partition.isrs) if partition.leader >= 0 else 0)

    def suited_replicas(self, spec: TopicSpec) -> int:
        return spec.on(self._count_brokers(self._metadata(), spec)).replicas

    def state_of(self, topic: str) -> TopicState:
        with self.explaining(topic):
            asked = self.admin.describe_topics(
                TopicCollection([topic]), request_timeout=self._timeout
            )
            described = asked[topic].result()
        ends = self.ends((topic, partition.id) for partition in described.partitions)
        return TopicState(str(described.topic_id), {p: end for (_, p), end in ends.items()})

    def ends(self, topic_partitions: Iterable[PartitionId]) -> dict[PartitionId, int]:
        """Return each one's next offset. That lies beyond any open transaction's records."""
        return self._offsets(topic_partitions, OffsetSpec.latest())  # type: ignore[no-untyped-call]

    def beginnings(
        self, topics: Iterable[str], since: datetime | None = None
    ) -> dict[PartitionId, int]:
        """Return where to begin reading each partition that has records, or has any since then."""
        counts = self.partition_counts()
        topic_partitions = [(topic, p) for topic in topics for p in range(counts[topic])]
        if not since:
            return dict.fromkeys(topic_partitions, OFFSET_BEGINNING)
        spec = OffsetSpec.for_timestamp(int(since.timestamp() * 1000))
        return {
            topic_partition: first
            for topic_partition, first in self._offsets(topic_partitions, spec).items()
            if first >= 0
        }

    def starts(self, topic: str, partitions: Iterable[int]) -> dict[int, int]:
        """Return the oldest offset that each partition still has."""
        starts = self._offsets(((topic, p) for p in partitions), OffsetSpec.earliest())  # type: ignore[no-untyped-call]
        return {partition: start for (_, partition), start in starts.items()}

    def group_offsets(self, group: str, topic: str) -> dict[int, int]:
        """Return a group's offsets, each as it is at a moment when no transaction holds it.

        A consumer asks, without joining. The admin client's call can abort the process.
        """
        partitions = range(self.partition_counts().get(topic, 0))
        quick = {"retry.backoff.ms": 10, "retry.backoff.max.ms": 10}
        required = {"group.id": group, "enable.auto.commit": False, **quick}
        consumer = make_consumer(self._settings, defaults={}, required=required)
        offsets: dict[int, int] = {}
        with closing(consumer), self.explaining(topic):
            for partition in partitions:  # A busy group may never leave all of them free at once.
                offsets |= committed_offsets(consumer, topic, [partition], self._timeout)
        return offsets

    def ensure_topics(self, specs: Sequence[TopicSpec]) -> Provision:
        """Make the topics that are missing. A failure that may pass raises; a refusal does not."""
        metadata = self._metadata()
        missing = [spec for spec in specs if spec.name not in metadata.topics]
        provision = Provision([], {})
        if not missing:
            return provision
        brokers = self._count_brokers(metadata, missing[0])
        for name, error in self._create(missing, brokers).items():
            with self.explaining(name):
                if not error:
                    provision.made.append(name)
                elif is_refusal(error):
                    provision.refused[name] = error.str()
                elif error.code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise KafkaException(error)
        return provision

    def require_topics(self, specs: Sequence[TopicSpec]) -> list[str]:
        """Make the topics that are missing and return their names, or raise."""
        provision = self.ensure_topics(specs)
        for topic, reason in provision.refused.items():
            raise SendtrailError(f"Kafka refuses to make {topic}: {reason}")
        return provision.made

    def is_serving(self, topic: str) -> bool:
        """A broker lists a new topic a moment before it leads its partitions."""
        try:
            self.state_of(topic)
        except SendtrailError:
            return False
        return True

    def was_written_to(self, topic: str) -> bool:
        return topic in self.partition_counts() and any(self.state_of(topic).ends.values())

    def delete_topic(self, topic: str) -> None:
        if topic in self.partition_counts():
            with self.explaining(topic):
                self.admin.delete_topics([topic], operation_timeout=_CREATE_TIMEOUT)[topic].result()
            await_kafka(lambda: topic not in self.partition_counts(), f"delete {topic}")

    def unwritable(self, topics: Sequence[str]) -> list[str]:
        """Return those of these existing topics that our account may not write to."""
        if not topics:
            return []
        with self.explaining():
            asked = self.admin.describe_topics(
                TopicCollection(list(topics)),
                include_authorized_operations=True,
                request_timeout=self._timeout,
            )
            allowed = {name: said.result().authorized_operations for name, said in asked.items()}
        # None means that the broker does not tell.
        return [
            n for n, ops in allowed.items() if ops is not None and AclOperation.WRITE not in ops
        ]

    def configs(self, topics: Sequence[str]) -> dict[str, dict[str, str] | None]:
        """Return each topic's settings, if we may know them."""
        if not topics:
            return {}
        resources = [ConfigResource(ResourceType.TOPIC, topic) for topic in topics]
        answers = self.admin.describe_configs(resources, request_timeout=self._timeout)
        return {
            resource.name: None
            if answer.exception()
            else {name: entry.value for name, entry in answer.result().items()}
            for resource, answer in answers.items()
        }

    def record_limit(self, topic: str) -> int | None:
        """Return the size of the largest record that the topic takes, if we may know it."""
        config = self.configs([topic])[topic]
        return int(config["max.message.bytes"]) if config else None

    def grow(self, topic: str, partitions: int) -> None:
        """Add partitions, if the topic has fewer."""
        if self.partition_counts().get(topic, partitions) < partitions:
            with self.explaining(topic):
                wanted = [NewPartitions(topic, partitions)]
                self.admin.create_partitions(wanted, request_timeout=_CREATE_TIMEOUT)[
                    topic
                ].result()

    def _create(
        self, specs: Sequence[TopicSpec], brokers: int, *, validate_only: bool = False
    ) -> dict[str, KafkaError | None]:
        asked = self.admin.create_topics(
            [_new_topic(spec, brokers) for spec in specs],
            validate_only=validate_only,
            request_timeout=_CREATE_TIMEOUT,
            operation_timeout=_CREATE_TIMEOUT,
        )
        failures = {name: answer.exception() for name, answer in asked.items()}
        errors = {name: e.args[0] if e else None for name, e in failures.items()}
        # A hosted Kafka may keep this setting to itself. `doctor` checks what it has chosen.
        plainer = [
            replace(spec, config={k: v for k, v in spec.config.items() if k != UNCLEAN_ELECTION})
            for spec in specs
            if UNCLEAN_ELECTION in spec.config
            and (error := errors[spec.name])
            and error.code() in _SETTING_REFUSED
        ]
        if plainer:
            errors |= self._create(plainer, brokers, validate_only=validate_only)
        return errors

    def _count_brokers(self, metadata: ClusterMetadata, sample: TopicSpec) -> int:
        """Count those that are down too, or a topic made meanwhile would lack replicas for good.

        The metadata names them only where they hold a replica, but Kafka would place one on any.
        """
        parts = (part for topic in metadata.topics.values() for part in topic.partitions.values())
        known = len(set(metadata.brokers).union(*(part.replicas for part in parts)))
        probe = replace(sample, name=f"{sample.name}.probe")
        for brokers in range(MOST_REPLICAS, known, -1):
            with self.explaining(sample.name):
                if not (error := self._create([probe], brokers, validate_only=True)[probe.name]):
                    return brokers
                if not (error.code() == KafkaError.INVALID_REPLICATION_FACTOR or is_refusal(error)):
                    raise KafkaException(error)
        return known

    def _least(self, count: Callable[[PartitionMetadata], int]) -> dict[str, int]:
        topics = self._metadata().topics.items()
        return {name: min(map(count, t.partitions.values()), default=0) for name, t in topics}

    def _metadata(self) -> ClusterMetadata:
        with self.explaining():
            return self.admin.list_topics(timeout=self._timeout)

    def _offsets(
        self, topic_partitions: Iterable[PartitionId], spec: OffsetSpec
    ) -> dict[PartitionId, int]:
        if not (
            wanted := {
                TopicPartition(*topic_partition): spec for topic_partition in topic_partitions
            }
        ):
            return {}
        with self.explaining(next(iter(wanted)).topic):
            asked = self.admin.list_offsets(wanted, request_timeout=self._timeout)
            found = {(p.topic, p.partition): answer.result().offset for p, answer in asked.items()}
            # The client gives this, and no error, for a partition whose leader it cannot ask.
            if OFFSET_INVALID in found.values():
                raise KafkaException(KafkaError(KafkaError.LEADER_NOT_AVAILABLE))
        return found

    @contextmanager
    def explaining(self, topic: str | None = None) -> Iterator[None]:
        admin = self.admin  # Kept alive, should another thread replace it meanwhile.
        try:
            yield
        except KafkaException as failure:
            admin.poll(0)
            explanation = self._explain(failure.args[0], topic)
            # A client that has once been told of no leader may never find the controller again.
            if failure.args[0].code() in _UNANSWERED:
                self.admin = self._make_admin()
            raise SendtrailError(explanation) from None
        admin.poll(0)
        self._causes.clear()

    def _explain(self, error: KafkaError, topic: str | None) -> str:
        if error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
            init = command("init", data_dir=self._settings.data_dir)
            return f"Kafka has no topic {topic}. Make it with:\n  {init}"
        servers = self._settings.kafka["bootstrap.servers"]
        concerning = f", topic {topic}" if topic else ""
        cause = self._causes.get("latest", error.str())
        if not self._causes and error.code() in _UNANSWERED:
            cause += ". It is not answering, or it wants authentication or TLS."
        return f"Kafka at {servers}{concerning}: {cause}{stack_hint(self._settings)}"
