"""Choosing what goes to Resend next."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import accumulate, starmap
from typing import NamedTuple

from sendtrail.database import Database, database_time
from sendtrail_sender import batches, holds, messages, metrics
from sendtrail_sender.batches import Batch
from sendtrail_sender.states import State

MOST_EMAILS = 100
_MOST_BYTES = 4 * 1024 * 1024
# Resend forgets an idempotency key after 24 hours.
_REPEATABLE_FOR = timedelta(hours=23)

_DUE = """
    SELECT id, due_at FROM sendtrail.outgoing
    WHERE state = 'queued' AND journey_id = journeys.id AND due_at <= now()
"""
# Journeys take turns, and so do the two ends of each one's queue. So fresh mail waits behind no
# backlog, and a backlog is never starved.
_CANDIDATES = f"""
    WITH ends AS (
        SELECT id, min(turn) AS turn FROM (
            SELECT ranked.* FROM sendtrail.journeys, LATERAL (
                SELECT id, row_number() OVER () AS turn
                FROM ({_DUE} ORDER BY due_at LIMIT {MOST_EMAILS}) AS oldest
                UNION ALL
                SELECT id, row_number() OVER ()
                FROM ({_DUE} ORDER BY due_at DESC LIMIT {MOST_EMAILS}) AS newest) AS ranked
        ) AS twice GROUP BY id ORDER BY turn, random() LIMIT {3 * MOST_EMAILS})
    SELECT message.id, expires_at, coalesce(batch_limit, {MOST_EMAILS}), octet_length(email),
        (SELECT reason FROM sendtrail.suppressions
         WHERE address = (SELECT sendtrail.suppression_key(recipient))),
        due_at > (SELECT archived_at FROM sendtrail.journeys WHERE id = journey_id) IS TRUE,
        EXISTS (SELECT FROM sendtrail.pauses WHERE (scope, name)
                IN (('all', ''), ('tenant', tenant), ('journey', journey_id))),
        (SELECT can_send FROM sendtrail.sending_domains WHERE name = domain) IS FALSE,
        (SELECT CASE state WHEN 'held' THEN reason WHEN 'queued' THEN state END
         FROM sendtrail.outgoing WHERE id = message.follows)
    FROM ends, LATERAL (SELECT * FROM sendtrail.outgoing WHERE id = ends.id LIMIT 1) AS message
    ORDER BY turn, random()
"""


class _Kind(NamedTuple):
    batch_limit: int
    # To a factor of two. A batch in doubt is repeated only until one of its messages expires.
    time_left: int


@dataclass(frozen=True)
class _Candidate:
    id: str
    expires_at: datetime | None
    batch_limit: int
    size: int
    suppressed_for: str | None
    archived: bool
    paused: bool
    unverified: bool
    earlier_step: str | None  # if that has not left yet: `queued`, or why it is held

    def obstacle(self, now: datetime) -> tuple[State, str] | None:
        if self.archived:
            return "canceled", "journey_archived"
        if self.expires_at and self.expires_at <= now:
            return "expired", "expires_after"
        if self.suppressed_for:
            return "suppressed", self.suppressed_for
        if self.paused or self.unverified:
            return "held", holds.PAUSED if self.paused else holds.UNVERIFIED
        if self.earlier_step and self.earlier_step != "queued":
            return "held", self.earlier_step
        return None

    def time_left(self, now: datetime) -> timedelta:
        return min(self.expires_at - now, _REPEATABLE_FOR) if self.expires_at else _REPEATABLE_FOR

    def kind(self, now: datetime) -> _Kind:
        return _Kind(self.batch_limit, int(self.time_left(now).total_seconds()).bit_length())


def any_due(db: Database) -> bool:
    query = (
        f"SELECT FROM sendtrail.journeys, LATERAL ({_DUE} ORDER BY due_at LIMIT 1) AS due LIMIT 1"
    )
    return db.execute(query).rowcount > 0


class Freezer:
    def __init__(self, credential: bytes) -> None:
        self._credential = credential
        self._served_at: dict[_Kind, datetime] = {}

    def freeze_next(self, db: Database, most: int = MOST_EMAILS) -> Batch | None:
        now, kinds = database_time(db), defaultdict(list)
        for candidate in _ready_candidates(db, now):
            kinds[candidate.kind(now)].append(candidate)
        if not kinds:
            return None
        # Kinds take turns, as they cannot share a batch.
        kind = min(kinds, key=lambda other: self._served_at.get(other, now - _REPEATABLE_FOR))
        self._served_at[kind] = now
        alike = kinds[kind][: min(most, kind.batch_limit)]
        sizes = accumulate(candidate.size for candidate in alike)
        chosen = alike[: max(1, sum(size <= _MOST_BYTES for size in sizes))]
        query = "SELECT id, email FROM sendtrail.outgoing WHERE id = ANY(%s) ORDER BY id"
        emails: dict[str, str] = dict(db.execute(query, [[c.id for c in chosen]]).fetchall())
        deadline = now + min(candidate.time_left(now) for candidate in chosen)
        return batches.freeze(db, emails, deadline, self._credential)


def _ready_candidates(db: Database, now: datetime) -> list[_Candidate]:
    """Check due messages for the last time, and set aside those that may not go."""
    set_aside: dict[tuple[State, str], list[str]] = defaultdict(list)
    ready = []
    for candidate in starmap(_Candidate, db.execute(_CANDIDATES)):
        if obstacle := candidate.obstacle(now):
            set_aside[obstacle].append(candidate.id)
        elif not candidate.earlier_step:
            ready.append(candidate)
    for (state, reason), ids in set_aside.items():
        metrics.count_moved(state, messages.move(db, ids, ["queued"], state, reason))
    return ready
