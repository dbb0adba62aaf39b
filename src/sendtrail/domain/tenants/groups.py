"""Asking Kafka about the consumer groups of tenants and routes, in a process of its own.

The admin client's calls on groups can abort their process, or hang, when a broker restarts
(librdkafka's issues 4605 and 3663). So this module runs itself as a child, and only that may die.
"""

import logging
import pickle
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import zip_longest

import msgspec
from confluent_kafka import ConsumerGroupTopicPartitions, KafkaException, TopicPartition

from sendtrail.errors import SendtrailError
from sendtrail.infra.kafka.clients import make_consumer
from sendtrail.infra.kafka.cluster import Cluster, PartitionId
from sendtrail.infra.kafka.scanning import is_end
from sendtrail.infra.kafka.topics import Topics
from sendtrail.infra.settings import Settings

MAX_GROUPS = 20  # of one topic, since a tenant can make any number
_DESERTED = ("EMPTY", "DEAD", "UNKNOWN")  # An old broker does not tell a group's state.
_COUNTED_IN_ALL, _COUNTED_AT_LEAST = 10_000, 20  # records, in all and for each group that is behind
_PATIENCE_SECONDS = 12.0
_CHILD = [sys.executable, "-P", "-m", "sendtrail.domain.tenants.groups"]
_Position = tuple[PartitionId, int]


@dataclass(frozen=True)
class Group:
    name: str
    running: bool  # whether it has a member
    lag: int | None  # the events that it has yet to read; None if that cannot be read
    exact: bool  # A long backlog is estimated from its beginning.


def read_groups(
    settings: Settings, only_topic: str | None = None, pause: Callable[[float], None] = time.sleep
) -> dict[str, list[Group]]:
    """Return each topic's groups, the running ones first. `pause` may raise to give up."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    question: bytes | None = pickle.dumps((settings, only_topic))
    pipe = subprocess.PIPE
    with subprocess.Popen(_CHILD, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as child:
        try:
            while time.monotonic() < deadline:
                with suppress(subprocess.TimeoutExpired):
                    return _understand(child.communicate(question, timeout=0.2)[0])
                question = None
                pause(0)
        finally:
            child.kill()
    raise SendtrailError(f"Kafka did not tell of its consumer groups in {_PATIENCE_SECONDS:g} s.")


def _understand(output: bytes) -> dict[str, list[Group]]:
    try:
        answer = msgspec.json.decode(output, type=dict[str, list[Group]] | str)
    except msgspec.DecodeError:
        answer = "Kafka's client failed while it read the consumer groups. Try again."
    if isinstance(answer, str):
        raise SendtrailError(answer)
    return dict(answer)


def _survey(settings: Settings, only_topic: str | None) -> dict[str, list[Group]]:
    deadline = time.monotonic() + _PATIENCE_SECONDS * 2 / 3
    cluster = Cluster(settings)
    partitions = cluster.partition_counts()
    prefixes = Topics(settings).output_prefixes
    topics = {t for t in partitions if t.startswith(prefixes) and only_topic in (None, t)}
    listed = _list(cluster, topics)
    asked = {
        group: cluster.admin.list_consumer_group_offsets(
            [ConsumerGroupTopicPartitions(group, [TopicPartition(topic, p) for p in range(count)])],
            request_timeout=4,
        )[group]
        for group, (topic, _) in listed.items()
        if (count := partitions[topic])
    }
    positions: dict[str, list[_Position]] = {}
    for group, answer in asked.items():
        topic, _ = listed[group]
        with suppress(KafkaException):
            positions[group] = [
                # Where a group has no offset, all is still to read.
                ((topic, committed.partition), max(0, committed.offset))
                for committed in answer.result().topic_partitions
                if not committed.error
            ]
    wanted = {position for of_group in positions.values() for position in of_group}
    backlogs = _backlogs(settings, cluster, wanted, deadline)
    groups: dict[str, list[Group]] = defaultdict(list)
    for group, (topic, running) in listed.items():
        parts = [backlogs[at] for at in positions.get(group, ()) if at in backlogs]
        known = len(parts) == partitions[topic]
        lag = sum(count for count, _ in parts) if known else None
        groups[topic].append(Group(group, running, lag, known and all(e for _, e in parts)))
    return groups


def _list(cluster: Cluster, topics: set[str]) -> dict[str, tuple[str, bool]]:
    """Return the topic of each group that is named after one, and whether the group is running."""
    with cluster.explaining():
        answer = cluster.admin.list_consumer_groups(request_timeout=4).result()
        for error in answer.errors:
            raise KafkaException(error)
    listed, counts = {}, Counter[str]()
    for deserted, group in sorted((g.state.name in _DESERTED, g.group_id) for g in answer.valid):
        before_dots = (group[:at] for at, character in enumerate(group) if character == ".")
        if (topic := next(filter(topics.__contains__, before_dots), None)) is not None:
            counts[topic] += 1
            if counts[topic] <= MAX_GROUPS:
                listed[group] = topic, not deserted
    return listed


def _backlogs(
    settings: Settings, cluster: Cluster, positions: set[_Position], deadline: float
) -> dict[_Position, tuple[int, bool]]:
    """Return how many events follow each position, and whether that is exact.

    Offsets do not tell: the end of each transaction takes one, and so does an aborted record.
    """
    ends = cluster.ends({partition for partition, _ in positions})
    backlogs = {position: (0, True) for position in positions if position[1] == ends[position[0]]}
    behind: dict[PartitionId, list[_Position]] = defaultdict(list)
    for position in positions - backlogs.keys():
        behind[position[0]].append(position)
    most = max(_COUNTED_AT_LEAST, _COUNTED_IN_ALL // max(1, len(positions) - len(backlogs)))
    # A consumer reads a partition at one place at a time.
    for turn in zip_longest(*behind.values()):
        backlogs |= _count(settings, dict(filter(None, turn)), ends, most, deadline)
    return backlogs


def _count(
    settings: Settings,
    starts: Mapping[PartitionId, int],
    ends: Mapping[PartitionId, int],
    most: int,
    deadline: float,
) -> Iterable[tuple[_Position, tuple[int, bool]]]:
    required = {
        "group.id": Topics(settings).group_of("tail"),  # required, but never joined
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "fetch.wait.max.ms": 10,
        "max.partition.fetch.bytes": 64 * 1024,
    }
    unfinished, counts = set(starts), Counter[PartitionId]()
    firsts: dict[PartitionId, int] = {}
    with closing(make_consumer(settings, defaults={}, required=required)) as consumer:
        consumer.assign([TopicPartition(*partition, at) for partition, at in starts.items()])
        while unfinished and time.monotonic() < deadline:
            if (message := consumer.poll(0.1)) is None:
                continue
            partition, offset = (str(message.topic()), message.partition() or 0), message.offset()
            if partition not in unfinished or offset is None:
                continue
            if is_end(message):
                yield (partition, starts[partition]), (counts[partition], True)
            elif not message.error():
                first = firsts.setdefault(partition, offset)
                if counts[partition] < most:
                    counts[partition] += 1
                    continue
                estimate = round(most * (ends[partition] - first) / (offset - first))
                yield (partition, starts[partition]), (max(most + 1, estimate), False)
            unfinished.remove(partition)
            consumer.pause([TopicPartition(*partition)])


if __name__ == "__main__":
    logging.getLogger().addHandler(logging.NullHandler())
    try:
        result: object = _survey(*pickle.load(sys.stdin.buffer))
    except SendtrailError as failure:
        result = str(failure)
    sys.stdout.buffer.write(msgspec.json.encode(result))
