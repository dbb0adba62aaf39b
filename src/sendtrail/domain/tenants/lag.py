"""The store of how far behind consumer groups are. Measuring is slow, so all share one result."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import astuple, dataclass
from datetime import datetime

from sendtrail.domain.tenants import store as tenants
from sendtrail.domain.tenants.groups import Group, read_groups
from sendtrail.errors import SendtrailError
from sendtrail.infra.database import Database, transaction
from sendtrail.infra.kafka.topics import Topics
from sendtrail.infra.settings import Settings

STALE_SECONDS = 120


@dataclass(frozen=True)
class Lag:
    measured_at: datetime
    by_topic: dict[str, list[Group]]


def worst(groups: list[Group] | None) -> int | None:
    """Return the lag of the group that is furthest behind, if all are known."""
    lags = [group.lag for group in groups or () if group.lag is not None]
    return max(lags) if groups and len(lags) == len(groups) else None


def measure(
    db: Database, settings: Settings, max_age: float, pause: Callable[[float], None] = time.sleep
) -> None:
    """Ask Kafka, unless someone has tried within that many seconds. A failure forgets the lag."""
    turn = db.execute(
        """
        UPDATE sendtrail.lag_measurement SET tried_at = clock_timestamp()
        WHERE tried_at <= clock_timestamp() - make_interval(secs => %s)
          AND (EXISTS (SELECT FROM sendtrail.tenants) OR EXISTS (SELECT FROM sendtrail.routes))
        RETURNING tried_at
        """,
        [max_age],
    ).fetchone()
    if not turn:
        return
    try:
        by_topic = read_groups(settings, pause=pause)
    except SendtrailError:
        db.execute(
            "UPDATE sendtrail.lag_measurement SET measured_at = NULL WHERE measured_at < %s", turn
        )
        raise
    with transaction(db), db.cursor() as cursor:
        is_newest = """
            UPDATE sendtrail.lag_measurement SET measured_at = %s
            WHERE (measured_at < %s) IS NOT FALSE
        """
        if db.execute(is_newest, turn * 2).rowcount:
            db.execute("DELETE FROM sendtrail.consumer_groups")
            cursor.executemany(
                "INSERT INTO sendtrail.consumer_groups VALUES (%s, %s, %s, %s, %s)",
                [(topic, *astuple(g)) for topic, groups in by_topic.items() for g in groups],
            )
    # Where we make no accounts, being read may be the only sign that a tenant is real.
    topic_of = Topics(settings).of_tenant
    tenants.confirm(db, [name for name in tenants.find(db) if topic_of(name) in by_topic])


def read(db: Database, topics: Collection[str]) -> Lag | None:
    """Return the last measurement, unless it failed or is stale."""
    rows = db.execute(
        """
        SELECT measured_at, topic, group_id, running, lag, exact
        FROM sendtrail.lag_measurement LEFT JOIN sendtrail.consumer_groups ON topic = ANY(%s)
        WHERE measured_at > now() - make_interval(secs => %s) ORDER BY group_id
        """,
        [list(topics), STALE_SECONDS],
    ).fetchall()
    by_topic: dict[str, list[Group]] = defaultdict(list)
    for _, topic, *group in rows:
        by_topic[topic].append(Group(*group))
    return Lag(rows[0][0], {topic: by_topic[topic] for topic in topics}) if rows else None
