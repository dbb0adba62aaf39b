"""The state of any deployment, read from its Kafka and its database."""

from dataclasses import dataclass
from datetime import datetime

from sendtrail.cluster import Cluster
from sendtrail.consuming.positions import is_stale, read_damage, read_progress
from sendtrail.database import Database
from sendtrail.installation import read_installation
from sendtrail.migrations import connect_migrated
from sendtrail.settings import Mode, Settings
from sendtrail.topics import Topics
from sendtrail_gap_monitor.store import count_gaps
from sendtrail_ops.services import CONSUMERS, PIPELINE
from sendtrail_reconciler.completeness import Completeness, read_completeness
from sendtrail_sender.backlog import Backlog, read_backlog


@dataclass(frozen=True)
class ConsumerStatus:
    name: str
    lag: int
    watermark: datetime | None
    lost: int


@dataclass(frozen=True)
class DeploymentStatus:
    mode: Mode
    installed_at: datetime
    consumers: list[ConsumerStatus]
    gaps: dict[str, int]
    completeness: Completeness
    sending: Backlog
    damage: str | None

    def problems(self) -> list[str]:
        stale = [consumer.name for consumer in self.consumers if is_stale(consumer.watermark)]
        behind = [f"{name} is stopped or over a minute behind." for name in stale]
        return [self.damage, *behind] if self.damage else behind


def deployment_status(settings: Settings) -> DeploymentStatus:
    with connect_migrated(settings) as db:
        installation, gaps = read_installation(db), count_gaps(db)
        completeness = read_completeness(db)
        sending, damage = read_backlog(db), read_damage(db)
        consumers = read_consumers(db, Cluster(settings), settings)
    return DeploymentStatus(
        installation.mode, installation.installed_at, consumers, gaps, completeness, sending, damage
    )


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
