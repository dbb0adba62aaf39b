"""The store of messages, and every change of their state.

All but `add` run in `changing`, one at a time. Each is brief, and so none can deadlock or undo
another.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime

import msgspec

from sendtrail.domain.sending import attachments, obstacles
from sendtrail.domain.sending.attachments import Attachments
from sendtrail.domain.sending.states import State
from sendtrail.infra.database import Database, advisory_lock, transaction

WAITING: tuple[State, ...] = ("queued", "held")
IN_DOUBT: tuple[State, ...] = ("sending", "unknown")
# The queues of mail that no journey made. Attachments leave slowly, so they have their own.
NO_JOURNEY, NO_JOURNEY_WITH_ATTACHMENTS = "", "+attachments"
QUEUE_NAMES = f"""(
    SELECT id FROM sendtrail.journeys
    UNION ALL VALUES ('{NO_JOURNEY}'), ('{NO_JOURNEY_WITH_ATTACHMENTS}')) AS journeys"""
_AT_ONCE = 5000


class NewMessage(msgspec.Struct, gc=False):
    id: str
    follows: str | None
    step: int
    mode: str
    tenant: str | None
    idempotency_key: str
    journey_id: str
    recipient: str
    domain: str
    state: State
    reason: str | None
    created_at: datetime
    due_at: datetime
    expires_at: datetime | None
    ended_at: datetime | None
    email: str
    variables: str
    other_recipients: list[str] | None = None
    left_out: list[str] | None = None
    tags: list[str] | None = None
    key_tenant: str | None = None
    key_is_bound: bool | None = None
    attachments: Attachments | None = None  # last, since it has a table of its own


_COLUMNS = ", ".join([*NewMessage.__struct_fields__[:-1], "attachment_bytes"])
_COPY = f"COPY sendtrail.outgoing ({_COLUMNS}) FROM STDIN (FORMAT binary)"
_COPY_TYPES = ["text", "text", "integer", *["text"] * 8, *["timestamptz"] * 4, "text", "text"]
_COPY_TYPES += [*["text[]"] * 3, "text", "boolean", "integer"]


def add(db: Database, messages: Sequence[NewMessage]) -> None:
    with db.cursor().copy(_COPY) as copy:
        copy.set_types(_COPY_TYPES)
        for message in messages:
            *fields, attached = msgspec.structs.astuple(message)
            copy.write_row((*fields, attached and attached.size))
    attachments.add(db, {m.id: m.attachments for m in messages if m.attachments})


@contextmanager
def changing(db: Database) -> Iterator[None]:
    with transaction(db, durable=True):
        advisory_lock(db, "messages")
        yield


def move(
    db: Database,
    ids: Sequence[str],
    sources: Sequence[State],
    to: State,
    reason: str | None = None,
    batch_limit: int | None = None,
) -> int:
    """Change the state of those that are in one of the source states. Return how many.

    One that was `unknown` and now ends without leaving is `unknown` again.
    """
    if not ids:
        return 0
    return db.execute(
        """
        UPDATE sendtrail.outgoing
        SET (state, ended_at) = (
                SELECT CASE WHEN in_doubt THEN 'unknown' ELSE %(to)s END,
                       CASE WHEN %(ends)s AND NOT in_doubt THEN now() END
                FROM (SELECT %(ends)s AND may_have_left AND state NOT IN ('unknown', 'sent'))
                    AS judged (in_doubt)),
            may_have_left = may_have_left OR (state = 'unknown' AND %(to)s = 'queued'),
            reason = %(reason)s, batch_limit = coalesce(%(batch_limit)s, batch_limit)
        WHERE id = ANY(%(ids)s) AND array_position(%(sources)s::text[], state) IS NOT NULL
        """,
        {"to": to, "reason": reason, "batch_limit": batch_limit}
        | {"ends": to not in WAITING + IN_DOUBT, "ids": list(ids), "sources": list(sources)},
    ).rowcount


def note_accepted(db: Database, email_ids: Mapping[str, str | None]) -> None:
    """Resend has these messages, whatever we had come to think."""
    if email_ids:
        db.execute(
            """
            UPDATE sendtrail.outgoing
            SET email_id = given.email_id, accepted_at = clock_timestamp(),
                ended_at = coalesce(ended_at, now()), state = 'sent', reason = NULL
            FROM unnest(%s::text[], %s::text[]) AS given (id, email_id)
            WHERE outgoing.id = given.id AND mode = 'live' AND outgoing.email_id IS NULL
            """,
            [list(email_ids), list(email_ids.values())],
        )


def reschedule(db: Database, message_id: str, sources: Sequence[State], due_at: datetime) -> bool:
    """Whatever held it will do so anew at its time."""
    query = """
        UPDATE sendtrail.outgoing SET due_at = %s, reason = NULL,
            state = CASE state WHEN 'held' THEN 'queued' ELSE state END
        WHERE id = %s AND array_position(%s::text[], state) IS NOT NULL
    """
    return db.execute(query, [due_at, message_id, list(sources)]).rowcount > 0


def release(db: Database, reason: str, domains: Sequence[str] | None = None) -> None:
    """Queue again what was held for this reason. Whatever else holds it will do so anew."""
    query = """
        UPDATE sendtrail.outgoing SET state = 'queued', reason = NULL
        WHERE state = 'held' AND reason = %s AND coalesce(domain = ANY(%s::text[]), true)
    """
    db.execute(query, [reason, domains])


def count_undue(db: Database, journey_id: str) -> int:
    query = """
        SELECT count(*) FROM sendtrail.outgoing
        WHERE state = 'queued' AND journey_id = %s AND due_at > now()
    """
    [[count]] = db.execute(query, [journey_id])
    return int(count)


def cancel_undue(db: Database, journey_id: str) -> int:
    query = """
        SELECT id FROM sendtrail.outgoing WHERE state = 'queued' AND journey_id = %s
        AND due_at > (SELECT archived_at FROM sendtrail.journeys WHERE id = %s) LIMIT %s
    """
    total = 0
    while ended := _end(db, query, [journey_id, journey_id], "canceled", "journey_archived"):
        total += ended
    return total


def cancel_of_removed_tenants(db: Database, among: Sequence[str] | None = None) -> int:
    """End their waiting mail, in bounded steps. Return how much."""
    query = f"""
        SELECT id FROM ({obstacles.MESSAGES}) AS message
        WHERE {"state = %s" if among is None else "id = ANY(%s)"}
          AND {obstacles.OF_A_REMOVED_TENANT}
    """
    # In one snapshot, since messages move between the two states meanwhile.
    parts = WAITING if among is None else [among]
    with transaction(db):
        ids = [id_ for (id_,) in db.execute(" UNION ALL ".join([query] * len(parts)), parts)]
    total = 0
    for start in range(0, len(ids), _AT_ONCE):
        with changing(db):
            total += move(db, ids[start : start + _AT_ONCE], WAITING, "canceled", "tenant_removed")
    return total


def expire(db: Database) -> int:
    query = """
        SELECT id FROM sendtrail.outgoing
        WHERE state IN ('queued', 'held') AND expires_at <= now() LIMIT %s
    """
    return _end(db, query, [], "expired", "expires_after")


def _end(db: Database, query: str, values: list[object], to: State, reason: str) -> int:
    with changing(db):
        ids = [message_id for (message_id,) in db.execute(query, [*values, _AT_ONCE])]
        return move(db, ids, WAITING, to, reason)
