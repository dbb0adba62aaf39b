"""The store of times for which Resend's list proves nothing."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sendtrail.infra.database import Database

Cause = Literal["disabled", "unsubscribed", "no_webhook", "expired"]


@dataclass(frozen=True)
class Span:
    cause: Cause
    since: datetime
    until: datetime | None


def follow(db: Database, cause: Cause, *, lasts: bool, since: datetime) -> None:
    """Open a span if the cause has appeared, or close it if the cause has gone."""
    if lasts:
        query = "INSERT INTO sendtrail.unprovable VALUES (%s, %s) ON CONFLICT DO NOTHING"
        db.execute(query, [cause, since])
    else:
        query = "UPDATE sendtrail.unprovable SET until = now() WHERE cause = %s AND until IS NULL"
        db.execute(query, [cause])


def add(db: Database, cause: Cause, since: datetime, until: datetime, events: int = 0) -> None:
    """Add a span that is over. Those within an hour of it become one with it."""
    db.execute(
        """
        WITH near AS (
            DELETE FROM sendtrail.unprovable
            WHERE cause = %(cause)s AND since < %(until)s + interval '1 hour'
                                    AND until > %(since)s - interval '1 hour'
            RETURNING since, until, events)
        INSERT INTO sendtrail.unprovable
        SELECT %(cause)s, least(min(since), %(since)s), greatest(max(until), %(until)s),
               coalesce(sum(events), 0) + %(events)s FROM near
        """,
        {"cause": cause, "since": since, "until": until, "events": events},
    )


def expired_events(db: Database) -> int:
    [[count]] = db.execute("SELECT coalesce(sum(events), 0) FROM sendtrail.unprovable")
    return int(count)


def spans(db: Database) -> list[Span]:
    query = "SELECT cause, since, until FROM sendtrail.unprovable ORDER BY since"
    return [Span(*row) for row in db.execute(query)]
