"""Which tenants have a topic that takes their events."""

import time

import structlog

from sendtrail import tenants
from sendtrail.cluster import Cluster
from sendtrail.database import Database
from sendtrail.settings import Settings
from sendtrail.topics import Topics

log = structlog.get_logger()

# Trying a refusing topic can cost every tenant an aborted batch, so it is not tried often.
REFUSAL_SECONDS = 60.0


class Destinations:
    def __init__(self, settings: Settings) -> None:
        self._cap = settings.max_tenants
        self._topics = Topics(settings)
        self._cluster = Cluster(settings)
        self._refused_until: dict[str, float] = {}
        self.checked: dict[str, str] = {}  # topics, by tenant

    def meet(self, db: Database, names: list[str]) -> set[str]:
        """Admit these tenants, and make and check their topics. Return those within the cap."""
        admitted = tenants.admit(db, names, self._cap)
        topics = {tenant: self._topics.of_tenant(tenant) for tenant in admitted}
        if untried := [topic for topic in topics.values() if not self._is_refusing(topic)]:
            provision = self._cluster.ensure_topics(list(map(self._topics.output_spec, untried)))
            if provision.made:
                log.info("tenant_topics_made", count=len(provision.made))
            # A transaction that includes a forbidden topic fails without saying which it was.
            existing = sorted({*untried} - {*provision.made, *provision.refused})
            forbidden = dict.fromkeys(self._cluster.unwritable(existing), "Writing is not allowed.")
            for topic, reason in (provision.refused | forbidden).items():
                self.note_refusal(topic, reason)
        self.checked |= {t: topic for t, topic in topics.items() if not self._is_refusing(topic)}
        return admitted

    def note_refusal(self, topic: str, reason: str) -> None:
        if not self._is_refusing(topic):
            log.error("topic_refused", topic=topic, error=reason)
        self._refused_until[topic] = time.monotonic() + REFUSAL_SECONDS

    def _is_refusing(self, topic: str) -> bool:
        return time.monotonic() < self._refused_until.get(topic, 0)
