"""The topics: their names and their settings."""

import hashlib
import re
from dataclasses import dataclass
from datetime import timedelta

from sendtrail.infra.kafka.raw import MAX_BODY_BYTES
from sendtrail.infra.settings import Settings

# The largest body, with the capped fields that are derived from it.
MAX_RECORD_BYTES = MAX_BODY_BYTES + 1024 * 1024
REASON_HEADER = "reason"
RESPACED_HEADER = "respaced"  # The JSON format has dropped spacing from the body.
MOST_REPLICAS = 3
# Lets a broker that lacks acknowledged events become the leader. On MSK it is on by default.
UNCLEAN_ELECTION = "unclean.leader.election.enable"
_CLUSTER_PARTITIONS = 6
_PLAIN_NAME = re.compile(r"[a-z0-9_-]{1,64}")


@dataclass(frozen=True)
class Layout:
    name: str
    partitions: int
    replicas: int
    config: dict[str, str]


@dataclass(frozen=True)
class TopicSpec:
    name: str
    partitions: int | None  # None: as many as suit the cluster
    config: dict[str, str]

    def on(self, brokers: int) -> Layout:
        # A lone broker flushes each partition's every batch, so there more partitions only cost.
        partitions = self.partitions or (1 if brokers == 1 else _CLUSTER_PARTITIONS)
        in_sync = {"min.insync.replicas": str(min(2, brokers))}
        return Layout(self.name, partitions, min(MOST_REPLICAS, brokers), self.config | in_sync)


class Topics:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.raw = f"{settings.topic_prefix}.raw"
        self.replay = f"{settings.topic_prefix}.replay"
        self.unrouted = f"{settings.topic_prefix}.unrouted"
        self.dead = f"{settings.topic_prefix}.dead"
        self.tenant_prefix = f"{settings.topic_prefix}.tenant."
        self.route_prefix = f"{settings.topic_prefix}.route."
        self.output_prefixes = (self.tenant_prefix, self.route_prefix)

    def of_tenant(self, tenant: str) -> str:
        return self.tenant_prefix + topic_safe(tenant)

    def of_route(self, route: str) -> str:
        return self.route_prefix + topic_safe(route)

    def is_tenants(self, topic: str) -> bool:
        return topic.startswith(self.tenant_prefix) and "." not in topic[len(self.tenant_prefix) :]

    def group_of(self, consumer: str) -> str:
        return f"{self._settings.topic_prefix}.{consumer}"

    def fixed_specs(self) -> list[TopicSpec]:
        compacted = {
            "cleanup.policy": "compact,delete",
            # Keeps the cleaner away from records that the router has claimed but not committed.
            "min.compaction.lag.ms": _milliseconds(timedelta(days=7)),
        }
        raw = TopicSpec(self.raw, self._settings.topic_partitions, self._config() | compacted)
        return [raw, *map(self.output_spec, (self.replay, self.unrouted, self.dead))]

    def output_spec(self, name: str) -> TopicSpec:
        return TopicSpec(name, 1, self._config())

    def _config(self) -> dict[str, str]:
        return {
            "cleanup.policy": "delete",
            "max.message.bytes": str(MAX_RECORD_BYTES),
            "retention.ms": _milliseconds(self._settings.topic_retention),
            UNCLEAN_ELECTION: "false",
        }


def topic_safe(tenant: str) -> str:
    """Return the tenant's part of its topic's name, which no other tenant can have.

    Kafka confuses `.` with `_`, and some disks confuse letter case. So any name that is not plain
    becomes a slug and a hash, which together are longer than a plain name can be.
    """
    if _PLAIN_NAME.fullmatch(tenant):
        return tenant
    slug = re.sub(r"[^a-z0-9]+", "-", tenant.lower())[:32].strip("-") or "tenant"
    return f"{slug}-{hashlib.sha256(tenant.encode()).hexdigest()}"


def _milliseconds(duration: timedelta) -> str:
    return str(duration // timedelta(milliseconds=1))
