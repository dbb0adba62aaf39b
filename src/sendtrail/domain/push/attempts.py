"""The store of attempts: one row for each request to an endpoint, appended in batches."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from sendtrail.domain.erasure.scanning import TableScan
from sendtrail.infra.database import Database, fill_in_matching, transaction

RESPONSES = TableScan("push_attempts", "id", "response", 50_000)
_SHOWN = "event_id, type, attempted_at, number, succeeded, status, duration_ms, response, error"
_COPY = f"COPY sendtrail.push_attempts (endpoint_id, {_SHOWN}) FROM STDIN (FORMAT binary)"
_COPY_TYPES = [
    *("text", "text", "text", "timestamptz", "integer", "boolean", "smallint", "integer"),
    *("text", "text"),
]
_AT_ONCE = 20_000


class NewAttempt(NamedTuple):
    endpoint_id: str
    event_id: str
    type: str
    attempted_at: datetime
    number: int
    succeeded: bool
    status: int | None
    duration_ms: int
    response: str | None
    error: str | None


@dataclass(frozen=True)
class Attempt:
    id: int
    event_id: str
    type: str
    attempted_at: datetime
    number: int  # 1 for the first try of this event
    succeeded: bool
    status: int | None  # None if no answer came
    duration_ms: int
    response: str | None  # the start of the answer's body
    error: str | None


def add(db: Database, attempts: Iterable[NewAttempt]) -> None:
    with db.cursor() as cursor, cursor.copy(_COPY) as copy:
        copy.set_types(_COPY_TYPES)
        for attempt in attempts:
            copy.write_row(attempt)


def list_attempts(
    db: Database,
    limit: int,
    endpoint_id: str,
    *,
    event_id: str | None = None,
    failed: bool | None = None,
    before: int | None = None,
) -> list[Attempt]:
    # With the OFFSET an event's few rows are found by its index. With ANY the endpoint stays in
    # the order, which rules out walking all endpoints' rows by id.
    of_event = "(SELECT * FROM sendtrail.push_attempts WHERE event_id = %s OFFSET 0) AS attempts"
    outcome = {None: "", True: "AND NOT succeeded", False: "AND succeeded"}[failed]
    query = f"""
        SELECT id, {_SHOWN} FROM {"sendtrail.push_attempts" if event_id is None else of_event}
        WHERE {{matching}} {outcome} ORDER BY endpoint_id DESC, id DESC LIMIT %s
    """
    conditions = {"endpoint_id = ANY(ARRAY[%s])": endpoint_id, "id < %s": before}
    statement, values = fill_in_matching(query, conditions)
    values = [*([] if event_id is None else [event_id]), *values, limit]
    return [Attempt(*row) for row in db.execute(statement, values)]


def delivered_among(db: Database, endpoint_id: str, event_ids: Sequence[str]) -> set[str]:
    query = """
        SELECT event_id FROM (
            SELECT * FROM sendtrail.push_attempts WHERE event_id = ANY(%b) OFFSET 0) AS attempts
        WHERE endpoint_id = %s AND succeeded
    """
    return {event_id for (event_id,) in db.execute(query, [list(event_ids), endpoint_id])}


def drop_responses(db: Database, *, ids: Sequence[int] = (), event_ids: Sequence[str] = ()) -> None:
    """An answer may quote any part of its event."""
    query = """
        UPDATE sendtrail.push_attempts SET response = NULL
        WHERE (id = ANY(%s) OR event_id = ANY(%s)) AND response IS NOT NULL
    """
    db.execute(query, [list(ids), list(event_ids)])


def prune(db: Database, before: datetime) -> bool:
    """Delete some of the oldest. Return whether more may be left."""
    query = """
        DELETE FROM sendtrail.push_attempts WHERE ctid = ANY(ARRAY(
            SELECT ctid FROM (
                SELECT ctid, attempted_at FROM sendtrail.push_attempts ORDER BY id LIMIT %s
            ) AS oldest WHERE attempted_at < %s))
    """
    with transaction(db):
        return db.execute(query, [_AT_ONCE, before]).rowcount > _AT_ONCE // 2


def prune_orphans(db: Database) -> bool:
    """Delete some attempts of endpoints that were deleted. Return whether more may be left."""
    query = """
        WITH RECURSIVE seen (id) AS (
            SELECT min(endpoint_id) FROM sendtrail.push_attempts
            UNION ALL
            SELECT (SELECT min(endpoint_id) FROM sendtrail.push_attempts
                    WHERE endpoint_id > seen.id)
            FROM seen WHERE id IS NOT NULL)
        DELETE FROM sendtrail.push_attempts WHERE ctid = ANY(ARRAY(
            SELECT ctid FROM sendtrail.push_attempts WHERE endpoint_id = ANY(ARRAY(
                SELECT id FROM seen EXCEPT SELECT id FROM sendtrail.endpoints))
            LIMIT %s))
    """
    with transaction(db):
        return db.execute(query, [_AT_ONCE]).rowcount == _AT_ONCE
