"""Finding what was routed without our knowing, and what was not routed at all.

It holds no lock. What it gets wrong of events that are under way does no harm, since a repair's
record and a raw one contend for the same claim.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from sendtrail.domain.routing import merges
from sendtrail.errors import SendtrailError
from sendtrail.infra.consuming.positions import read_progress
from sendtrail.infra.database import Database, database_time
from sendtrail.infra.kafka.cluster import Cluster, TopicState
from sendtrail.infra.kafka.scanning import scan
from sendtrail.infra.kafka.topics import Topics
from sendtrail.infra.settings import Format, Settings
from sendtrail.operations.repair.evidence import Evidence
from sendtrail.operations.repair.reach import Reach, read_reaches

_CLOCK_SKEW = timedelta(minutes=10)
_ARCHIVER_PATIENCE = 60.0  # seconds without progress

_NO_SETTLED_CLAIM = """
    NOT EXISTS (
        SELECT FROM sendtrail.claims LEFT JOIN sendtrail.positions ON id = position_id
        WHERE event_id = archived.event_id AND record_offset >= next_offset IS NOT TRUE)
"""
_LACKING = f"""
    CREATE TEMPORARY TABLE lacking ON COMMIT DROP AS
    SELECT event_id, received_at, coalesce(tenant, '') AS tenant FROM sendtrail.events AS archived
    WHERE received_at >= %s AND received_at < %s AND source <> 'backfill' AND type IS NOT NULL
      AND {_NO_SETTLED_CLAIM}
      AND NOT EXISTS (SELECT FROM written WHERE event_id = archived.event_id)
      AND NOT EXISTS (SELECT FROM waiting WHERE event_id = archived.event_id)
"""
_DROP_TOO_OLD = """
    WITH dropped AS (
        DELETE FROM lacking USING unnest(%s::text[], %s::timestamptz[]) AS kept (tenant, since)
        WHERE lacking.tenant = kept.tenant AND received_at < since RETURNING kept.tenant)
    SELECT tenant, count(*) FROM dropped GROUP BY 1 ORDER BY 1
"""
_PLACES = f"""
    SELECT DISTINCT topic, tenant FROM written JOIN sendtrail.events AS archived USING (event_id)
    WHERE reason IS NULL AND tenant IS NOT NULL AND {_NO_SETTLED_CLAIM} ORDER BY 1, 2
"""


@dataclass(frozen=True)
class Findings:
    """It comes with the temporary tables `written` and `lacking`. An empty name is no tenant."""

    reaches: list[Reach]
    formats: dict[str, Format]
    on_topics: int
    waiting: int
    lacking: dict[str, int]  # by tenant
    too_old: dict[str, int]  # to tell: their topic may have had them, and dropped them
    disputed: list[tuple[str, str]]  # a topic, and another tenant that the archive gives its events


def examine(
    db: Database, settings: Settings, since: datetime | None, on_record: Callable[[], None]
) -> Findings:
    """Call it in a transaction."""
    lift_timeouts(db)
    cluster, topics, now = Cluster(settings, timeout=30), Topics(settings), database_time(db)
    reaches = read_reaches(db, cluster, topics)
    outputs = [topics.unrouted, topics.dead, *filter(topics.is_tenants, cluster.partition_counts())]
    evidence, read = Evidence(db, topics, on_record), reaches[0].topic
    # A record is stamped after its event was received, if by another clock.
    firsts = cluster.beginnings(outputs, since and since - _CLOCK_SKEW)
    on_topics = evidence.take_written(scan(settings, firsts))
    _await_archiver(db, read)
    unread = {(topics.raw, partition): offset for partition, offset in read.ends.items()}
    waiting = evidence.take_waiting(scan(settings, unread))

    unpruned_since = now - settings.dedupe_ttl
    db.execute(_LACKING, [max(since or unpruned_since, unpruned_since), now])
    kept = {
        topic: _retention(config, settings) for topic, config in cluster.configs(outputs).items()
    }
    names = list(_count_lacking(db))
    spans = (
        min(kept.get(topics.of_tenant(n), timedelta.max), kept[topics.unrouted]) for n in names
    )
    # A little less, since the topics went on expiring while they were read.
    kept_since = [now - span * 0.99 for span in spans]
    too_old: dict[str, int] = dict(db.execute(_DROP_TOO_OLD, [names, kept_since]).fetchall())
    # A merged tenant's topic keeps the events that it had.
    of, merged = topics.of_tenant, merges.targets(db)
    final = {of(name): of(target) for name, target in merged.items()}
    disputed = [
        (topic, name)
        for topic, name in db.execute(_PLACES)
        if final.get(topic, topic) != final.get(of(name), of(name))
    ]
    return Findings(
        reaches, evidence.formats, on_topics, waiting, _count_lacking(db), too_old, disputed
    )


def lift_timeouts(db: Database) -> None:
    db.execute("""
        SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0;
        SET LOCAL enable_seqscan = on
    """)


def _count_lacking(db: Database) -> dict[str, int]:
    return dict(db.execute("SELECT tenant, count(*) FROM lacking GROUP BY 1 ORDER BY 1").fetchall())


def _retention(config: dict[str, str] | None, settings: Settings) -> timedelta:
    if not config:
        return settings.topic_retention
    longest = settings.dedupe_ttl * 2 / timedelta(milliseconds=1)
    milliseconds = int(config["retention.ms"])
    return timedelta(milliseconds=milliseconds if 0 <= milliseconds < longest else longest)


def _await_archiver(db: Database, goal: TopicState) -> None:
    """What the router has passed can only be found in the archive."""
    least, deadline = math.inf, 0.0
    while lag := sum(read_progress(db, "archiver", goal.id).lags(goal).values()):
        if lag < least:
            least, deadline = lag, time.monotonic() + _ARCHIVER_PATIENCE
        elif time.monotonic() > deadline:
            raise SendtrailError(
                f"The archiver is {lag:,} records behind the router and is not catching up. "
                "Start it, and run `repair` again."
            )
        time.sleep(0.2)
