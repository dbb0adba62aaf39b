"""Are we whole? The answer for any deployment, from its database alone."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

from sendtrail.domain.recovery import missing, unprovable
from sendtrail.domain.recovery.unprovable import Span
from sendtrail.domain.recovery.webhook_check import read_webhook_check
from sendtrail.infra.consuming.positions import is_stale
from sendtrail.infra.database import Database

Obstacle = Literal[
    "no_api_key", "key_refused", "no_webhook", "ids_differ", "archiver_behind", "failing"
]


@dataclass(frozen=True)
class Completeness:
    since: datetime | None
    complete_until: datetime | None  # but for the unprovable spans
    checked_until: datetime | None  # the two counts are whole up to here
    retrying: int
    to_fetch: int
    done_at: datetime | None
    keeping_up: bool
    unprovable: list[Span]
    obstacle: Obstacle | Literal["stopped"] | None
    detail: str | None
    webhook_id: str | None  # The proof covers its events, and no other webhook's or account's.


def note_state(db: Database, rate: float, obstacle: Obstacle | None, detail: str | None) -> None:
    db.execute(
        """
        INSERT INTO sendtrail.reconciler VALUES (true, now(), %s, %s, %s)
        ON CONFLICT (only_row) DO UPDATE SET (worked_at, rate, obstacle, detail)
            = (excluded.worked_at, excluded.rate, excluded.obstacle, excluded.detail)
        """,
        [rate, obstacle, detail],
    )


def read_completeness(db: Database) -> Completeness:
    # The checkpoint first: whatever was missing below it is noted by the time that it is read.
    query = "SELECT since, checked_until, keeping_up FROM sendtrail.checkpoint"
    since, checked_until, keeping_up = db.execute(query).fetchone() or (None, None, True)
    tally, spans = missing.tally(db), unprovable.spans(db)
    query = "SELECT worked_at, rate, obstacle, detail FROM sendtrail.reconciler"
    worked_at, rate, obstacle, detail = db.execute(query).fetchone() or (None,) * 4
    if is_stale(worked_at):
        obstacle, detail = "stopped", "The reconciler is not running."

    limits = [checked_until, tally.oldest, *(span.since for span in spans if not span.until)]
    complete_until = max(since, min(filter(None, limits))) if since else None
    done_at = None
    if tally.last_due and rate and not obstacle:
        work = timedelta(seconds=(tally.retrying + tally.to_fetch) / rate)
        done_at = max(datetime.now(UTC) + work, tally.last_due)
    webhook = read_webhook_check(db)
    return Completeness(
        *(since, complete_until, checked_until, tally.retrying, tally.to_fetch, done_at),
        *(keeping_up, spans, obstacle, detail, webhook.id if webhook else None),
    )
