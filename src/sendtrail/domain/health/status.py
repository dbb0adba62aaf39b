"""How far the services have come in the raw topic."""

from dataclasses import dataclass
from datetime import datetime

from sendtrail.domain.health.services import CONSUMERS, PIPELINE
from sendtrail.infra.consuming.positions import read_progress
from sendtrail.infra.database import Database
from sendtrail.infra.kafka.cluster import Cluster
from sendtrail.infra.kafka.topics import Topics
from sendtrail.infra.migrations import connect_migrated
from sendtrail.infra.settings import Settings


@dataclass(frozen=True)
class ConsumerStatus:
    name: str
    lag: int
    watermark: datetime | None
    lost: int


def consumer_statuses(settings: Settings) -> list[ConsumerStatus]:
    with connect_migrated(settings) as db:
        return read_consumers(db, Cluster(settings), settings)


def read_consumers(db: Database, cluster: Cluster, settings: Settings) -> list[ConsumerStatus]:
    topic = cluster.state_of(Topics(settings).raw)
    progresses = {name: read_progress(db, name, topic.id) for name in CONSUMERS}
    return [
        ConsumerStatus(name, sum(progress.lags(topic).values()), progress.watermark, progress.lost)
        for name, progress in progresses.items()
        if name in PIPELINE or progress.watermark  # A deployment need not run the sender.
    ]
