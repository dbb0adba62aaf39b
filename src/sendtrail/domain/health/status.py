"""The state of any deployment, read from its Kafka and its database."""

from dataclasses import dataclass
from datetime import datetime

from sendtrail.domain.health.checks import assess
from sendtrail.domain.health.findings import Finding
from sendtrail.domain.health.services import CONSUMERS, PIPELINE
from sendtrail.domain.recovery.completeness import Completeness
from sendtrail.domain.sending.backlog import Backlog
from sendtrail.errors import SendtrailError
from sendtrail.infra.consuming.positions import read_halt_reason, read_progress
from sendtrail.infra.database import Database
from sendtrail.infra.installation import read_installation
from sendtrail.infra.kafka.cluster import Cluster
from sendtrail.infra.kafka.topics import Topics
from sendtrail.infra.migrations import connect_migrated
from sendtrail.infra.settings import Mode, Settings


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
    health: list[Finding]


def deployment_status(settings: Settings) -> DeploymentStatus:
    with connect_migrated(settings) as db:
        installation, health = read_installation(db), assess(db, settings)
        consumers, findings = [], health.findings
        try:
            consumers = read_consumers(db, Cluster(settings), settings)
        except SendtrailError as error:
            findings = [Finding("kafka", "failed", str(error)), *findings]
        return DeploymentStatus(
            *(installation.mode, installation.installed_at, consumers, health.gaps),
            *(health.completeness, health.sending, read_halt_reason(db), findings),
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
