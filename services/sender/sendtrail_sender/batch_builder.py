"""Choosing what goes to Resend next."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import accumulate

import msgspec

from sendtrail.domain.events.tags import KEY_TAG
from sendtrail.domain.sending import (
    batches,
    caps,
    holds,
    messages,
    metrics,
    obstacles,
    recipients,
    restoring,
)
from sendtrail.domain.sending.batches import Batch
from sendtrail.domain.sending.sends import Identity, Send, find_sends
from sendtrail.domain.sending.states import State
from sendtrail.domain.suppressions import store as suppressions
from sendtrail.infra.database import Database, database_time
from sendtrail_sender.turns import MOST_EMAILS, Queue, Turns

_MOST_BYTES = 4 * 1024 * 1024
# Resend forgets an idempotency key after 24 hours.
_REPEATABLE_FOR = timedelta(hours=23)

# A step whose turn has come gives it to an earlier one that is still queued.
_CANDIDATES = f"""
    SELECT offered.id, message.id, expires_at, coalesce(batch_limit, {MOST_EMAILS}),
        octet_length(email), attachment_bytes IS NOT NULL, {obstacles.ENDING},
        CASE WHEN {obstacles.IS_PAUSED} THEN '{holds.PAUSED}'
             WHEN NOT (SELECT can_send FROM sendtrail.sending_domains WHERE name = domain)
                 THEN '{holds.UNVERIFIED}'
             WHEN earlier.state = 'held' THEN earlier.reason
             WHEN earlier.state = 'sending' THEN '{holds.EARLIER_STEP}' END
    FROM unnest(%b::text[]) WITH ORDINALITY AS offered (id, place)
    LEFT JOIN LATERAL ({obstacles.earlier_step_of("offered.id")}) AS earlier ON true,
    LATERAL ({obstacles.MESSAGES} WHERE id = CASE earlier.state
                 WHEN 'queued' THEN earlier.id ELSE offered.id END LIMIT 1) AS message
    ORDER BY place
"""


@dataclass(frozen=True)
class _Candidate:
    queue: Queue
    id: str
    expires_at: datetime | None
    batch_limit: int
    size: int
    has_attachments: bool

    def time_left(self, now: datetime) -> timedelta:
        return min(self.expires_at - now, _REPEATABLE_FOR) if self.expires_at else _REPEATABLE_FOR

    def kind(self, now: datetime) -> tuple[int, int, bool]:
        """A batch in doubt is repeated only until one of its messages expires, so those that share
        one have the same time left, to a factor of two."""
        time_left = int(self.time_left(now).total_seconds()).bit_length()
        return self.batch_limit, time_left, self.has_attachments


def any_due(db: Database, *, uploads: bool = True) -> bool:
    query = f"""
        SELECT FROM {messages.QUEUE_NAMES}, LATERAL (
            SELECT FROM sendtrail.outgoing
            WHERE state = 'queued' AND journey_id = journeys.id AND due_at <= now()
            ORDER BY due_at LIMIT 1) AS due
        WHERE %s OR id <> '{messages.NO_JOURNEY_WITH_ATTACHMENTS}' LIMIT 1
    """
    return db.execute(query, [uploads]).rowcount > 0


class BatchBuilder:
    def __init__(self, credential: bytes) -> None:
        self._credential = credential
        self._turns = Turns()
        self._were_waiting = set[str]()
        self._has_yielded = False

    def build_next(
        self, db: Database, most: int = MOST_EMAILS, *, uploads: bool = True
    ) -> Batch | None:
        ready = [c for c in self._ready_candidates(db) if uploads or not c.has_attachments]
        if not ready:
            return None
        now, first = database_time(db), self._first(ready)
        kind, most = first.kind(now), 1 if first.has_attachments else min(most, first.batch_limit)
        alike = [other for other in ready if other.kind(now) == kind][:most]
        sizes = accumulate(candidate.size for candidate in alike)
        chosen = alike[: max(1, sum(size <= _MOST_BYTES for size in sizes))]
        # Batches are what is scarce, so one that is not full costs as much as one that is.
        self._turns.charge((candidate.queue for candidate in chosen), MOST_EMAILS / len(chosen))
        deadline = now + min(candidate.time_left(now) for candidate in chosen)
        emails = _tagged_emails(db, _leave_out_suppressed(db, [c.id for c in chosen]))
        if not emails:
            return None
        is_upload = first.has_attachments
        return batches.freeze(db, emails, deadline, self._credential, is_upload=is_upload)

    def _first(self, ready: list[_Candidate]) -> _Candidate:
        """Return the one that decides the kind of batch. A tenant that had nothing waiting goes
        ahead of a backlog or an upload, but that never happens twice in a row."""
        plain = [candidate for candidate in ready if not candidate.has_attachments]
        fresh = (other for other in plain if other.queue.tenant not in self._were_waiting)
        first = ready[0] if self._has_yielded else next(fresh, ready[0])
        self._has_yielded = first is not ready[0]
        self._were_waiting = {candidate.queue.tenant for candidate in plain}
        return first

    def _ready_candidates(self, db: Database) -> list[_Candidate]:
        """Check due messages for the last time, and set aside those that may not go."""
        while suppressions.respell_some(db):  # The version before may still be at work beside us.
            pass
        offered = self._turns.offer(db)
        set_aside: dict[tuple[State, str], dict[str, Queue]] = defaultdict(dict)
        ready: dict[str, _Candidate] = {}
        for offered_id, *fields, ending, held_for in db.execute(_CANDIDATES, [list(offered)]):
            candidate = _Candidate(offered[offered_id], *fields)
            if ending or held_for:
                obstacle: tuple[State, str] = tuple(ending) if ending else ("held", held_for)
                set_aside[obstacle][candidate.id] = candidate.queue
            else:
                ready.setdefault(candidate.id, candidate)
        for message_id in caps.over_cap(db, list(ready)):
            set_aside["held", caps.CAPPED][message_id] = ready.pop(message_id).queue
        for (state, reason), queues in set_aside.items():
            metrics.count_moved(state, messages.move(db, list(queues), ["queued"], state, reason))
            self._turns.charge(queues.values())
        return list(ready.values())


def _leave_out_suppressed(db: Database, ids: list[str]) -> list[str]:
    """Do so in messages with several recipients. Return the messages that have somebody left."""
    if not (remaining := recipients.remaining(db, ids)):
        return ids
    reasons = suppressions.reasons_for(db, list({a for to in remaining.values() for a in to}))
    for message_id, to in remaining.items():
        if (suppressed := [address for address in to if address in reasons]) == to:
            moved = messages.move(db, [message_id], ["queued"], "suppressed", reasons[to[0]])
            metrics.count_moved("suppressed", moved)
            ids = [other for other in ids if other != message_id]
        elif suppressed:
            recipients.leave_out(db, message_id, suppressed)
    return ids


def _tagged_emails(db: Database, ids: list[str]) -> dict[str, str]:
    """Return the emails, each with the tag that can bring its key back."""
    query = """
        SELECT id, step, email, idempotency_key, mode::text, coalesce(key_tenant, tenant, '')
        FROM sendtrail.outgoing WHERE id = ANY(%s) ORDER BY id
    """
    rows = db.execute(query, [ids], binary=True).fetchall()
    sends = find_sends(db, {row[3:] for row in rows if row[3]})
    emails: dict[str, str] = {}
    keys: dict[str, tuple[Identity, Send]] = {}
    repeats = []
    for message_id, step, email, key, mode, tenant in rows:
        send = sends.get((key, mode, tenant))
        if send and step == 1 and message_id not in send.message_ids:
            # Its key came back from a late webhook. The later steps were lost, so these stand in.
            repeats.append(message_id)
            continue
        emails[message_id] = email
        if send and message_id in send.message_ids:
            keys[message_id] = (key, mode, tenant), send
    metrics.count_moved("canceled", messages.move(db, repeats, ["queued"], "canceled", "duplicate"))
    for message_id, value in restoring.key_tags(db, keys).items():
        emails[message_id] = _with_tag(emails[message_id], KEY_TAG, value)
    return emails


def _with_tag(email: str, name: str, value: str) -> str:
    fields = msgspec.json.decode(email, type=dict[str, msgspec.Raw])
    # A journey from before the name was ours may have used it.
    others = [tag for tag in msgspec.json.decode(fields["tags"]) if tag["name"] != name]
    return msgspec.json.encode(
        {**fields, "tags": [{"name": name, "value": value}, *others]}
    ).decode()
