"""What a service supplies to the batch loop, and what it is handed."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import ClassVar, Literal

from confluent_kafka import TopicPartition

from sendtrail.infra.consuming import positions
from sendtrail.infra.database import Database, transaction
from sendtrail.infra.kafka.raw import RawEvent


@dataclass(frozen=True)
class Batch:
    events: list[RawEvent]  # in order within each partition; empty if only markers were passed
    next_offsets: list[TopicPartition]
    position_ids: dict[int, int]  # by partition
    group_metadata: object
    starts: Mapping[int, int]  # where it begins, by partition
    # How far records had been claimed when reading was resumed, by partition.
    claimed_to: Mapping[int, int] = field(default_factory=dict)

    def first_copies(self) -> list[RawEvent]:
        """Return one record for each event id, sorted, so that replicas cannot deadlock."""
        by_id = {raw.event_id: raw for raw in reversed(self.events)}
        return [by_id[event_id] for event_id in sorted(by_id)]

    def store_positions(self, db: Database) -> None:
        self._advance(db, "next_offset")

    def note_claimed(self, db: Database) -> None:
        self._advance(db, "claimed_to")

    @contextmanager
    def committing(self, db: Database) -> Iterator[None]:
        """Commit the block's writes together with the positions, or neither."""
        with transaction(db):
            yield
            self.store_positions(db)

    def _advance(self, db: Database, mark: positions.Mark) -> None:
        ids = self.position_ids
        offsets = {
            ids[topic_partition.partition]: topic_partition.offset
            for topic_partition in self.next_offsets
        }
        positions.advance(db, offsets, mark, {ids[p]: start for p, start in self.starts.items()})


class Stage(ABC):
    """Any method may raise. The loop then backs off, calls `start`, and reads again from the
    stored positions, so `handle` may see an event any number of times."""

    name: ClassVar[str]
    topic: ClassVar[Literal["raw", "replay"]] = "raw"
    # How long to gather a batch at the least. Longer is cheaper; shorter is sooner.
    gather_seconds: ClassVar[float] = 0.25
    # True for a stage that commits Kafka's offsets with its effects, which makes them binding.
    commits_offsets: ClassVar[bool] = False

    def start(self, db: Database) -> None:  # noqa: B027
        """Get ready: called after each rebalance or failure, before positions are read."""

    @abstractmethod
    def handle(self, batch: Batch, db: Database) -> None:
        """Make the batch's effects durable, and store its positions with them or after them."""

    def close(self) -> None:  # noqa: B027
        """Let go of what `start` took."""

    def upkeep(self, db: Database, watermark: datetime) -> None:  # noqa: B027
        """Do a bounded piece of background work. Called about once a second."""
