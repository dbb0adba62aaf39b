"""Which topics take events: each is made and checked before its first use."""

import time
from collections.abc import Iterable
from typing import Literal, NamedTuple

import structlog

from sendtrail.domain.tenants import store as tenants
from sendtrail.infra.database import Database
from sendtrail.infra.kafka.cluster import Cluster
from sendtrail.infra.kafka.topics import Topics
from sendtrail.infra.settings import Format, Settings

log = structlog.get_logger()

# Trying a refusing topic can cost every tenant an aborted batch, so it is not tried often.
REFUSAL_SECONDS = 60.0

Obstacle = Literal["no_tenant", "tenant_cap", "tenant_removed", "topic_refused"]


class Destination(NamedTuple):
    topic: str
    format: Format


class Destinations:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.topics = Topics(settings)
        self._cluster = Cluster(settings)
        self._refused_until: dict[str, float] = {}
        self._checked: set[str] = set()
        self.of_tenant: dict[str, Destination] = {}

    def forget(self) -> None:
        """Start afresh, since the rules have changed or a topic may be why a batch failed."""
        self.of_tenant.clear()
        self._checked.clear()

    def resolve(self, db: Database, names: Iterable[str]) -> dict[str, Obstacle]:
        """Enter these tenants in `of_tenant`. Return why not, for those that cannot be."""
        unmet = [name for name in names if name not in self.of_tenant]
        if not unmet:
            return {}
        known = tenants.admit(db, unmet, self._settings.max_tenants, self._settings.format)
        topics = {name: self.topics.of_tenant(name) for name in known if not known[name].removed}
        usable = self.usable(topics.values())
        obstacles: dict[str, Obstacle] = {}
        for name in unmet:
            if name not in topics:
                obstacles[name] = "tenant_removed" if name in known else "tenant_cap"
            elif topics[name] not in usable:
                obstacles[name] = "topic_refused"
            else:
                self.of_tenant[name] = Destination(topics[name], known[name].format)
        return obstacles

    def usable(self, topics: Iterable[str]) -> set[str]:
        wanted = {topic for topic in topics if not self._is_refusing(topic)}
        if untried := sorted(wanted - self._checked):
            provision = self._cluster.ensure_topics(list(map(self.topics.output_spec, untried)))
            if provision.made:
                log.info("topics_made", count=len(provision.made))
            # A transaction that includes a forbidden topic fails without saying which it was.
            existing = sorted({*untried} - {*provision.made, *provision.refused})
            forbidden = dict.fromkeys(self._cluster.unwritable(existing), "Writing is not allowed.")
            for topic, reason in (provision.refused | forbidden).items():
                self.note_refusal(topic, reason)
                wanted.remove(topic)
            self._checked |= wanted
        return wanted

    def note_refusal(self, topic: str, reason: str) -> None:
        if not self._is_refusing(topic):
            log.error("topic_refused", topic=topic, error=reason)
        self._refused_until[topic] = time.monotonic() + REFUSAL_SECONDS

    def _is_refusing(self, topic: str) -> bool:
        return time.monotonic() < self._refused_until.get(topic, 0)
