"""How far the routers have read, by Postgres and by Kafka."""

from dataclasses import dataclass, replace

from sendtrail.infra.consuming.positions import Position, read_positions
from sendtrail.infra.database import Database
from sendtrail.infra.kafka.cluster import Cluster, TopicState
from sendtrail.infra.kafka.topics import Topics


@dataclass(frozen=True)
class Reach:
    consumer: str
    topic: TopicState  # ending at the later of the two, where the routers go on
    unclaimed: dict[int, int]  # Kafka's offsets, where they lie beyond all claims


def read_reaches(db: Database, cluster: Cluster, topics: Topics) -> list[Reach]:
    """Return the live router's, and then the replay router's."""
    reaches = []
    for consumer, name in [("router", topics.raw), ("router-replay", topics.replay)]:
        committed = cluster.group_offsets(topics.group_of(consumer), name)
        stored = read_positions(db, consumer, cluster.state_of(name).id)
        topic = cluster.state_of(name)  # only now, so that no sound position has passed its ends
        reached, unclaimed = {}, {}
        for partition, end in topic.ends.items():
            ours, kafkas = stored.get(partition, Position(0, 0, 0)), committed.get(partition, 0)
            reached[partition] = max(at if at <= end else 0 for at in (ours.next_offset, kafkas))
            if kafkas > ours.furthest:
                unclaimed[partition] = kafkas
        reaches.append(Reach(consumer, replace(topic, ends=reached), unclaimed))
    return reaches
