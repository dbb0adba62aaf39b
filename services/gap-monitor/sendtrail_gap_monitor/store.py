"""The store of deliveries. The view `sendtrail.gaps` says which of them are gaps."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Literal, get_args

import msgspec

from sendtrail.database import Database, Row, select_matching, transaction
from sendtrail_gap_monitor.deliveries import Delivery

Kind = Literal["no_outcome", "no_sent", "delayed"]
_UPKEEP_LIMIT = 20_000

_COLUMNS = "tenant, email_created_at, sent_at, delayed_at, ended_at, answered_at"
_MERGED = """
    coalesce(known.tenant, excluded.tenant),
    least(known.email_created_at, excluded.email_created_at),
    least(known.sent_at, excluded.sent_at),
    least(known.delayed_at, excluded.delayed_at),
    least(known.ended_at, excluded.ended_at),
    least(known.answered_at, excluded.answered_at)
"""
_RECORD = f"""
    INSERT INTO sendtrail.deliveries AS known
    SELECT * FROM json_populate_recordset(NULL::sendtrail.deliveries, %s::json)
    ON CONFLICT (email_id, recipient) DO UPDATE SET ({_COLUMNS}) = ({_MERGED})
    WHERE ({_MERGED}) IS DISTINCT FROM (
        known.tenant, known.email_created_at,
        known.sent_at, known.delayed_at, known.ended_at, known.answered_at)
"""
_PRUNE = """
    DELETE FROM sendtrail.deliveries WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM sendtrail.deliveries
        WHERE email_created_at < (SELECT watermark - interval '45 days' FROM sendtrail.gap_horizon)
        ORDER BY email_created_at LIMIT %s FOR UPDATE SKIP LOCKED))
"""
# Changes no gap. It takes copied recipients, whom no send names, out of the index of suspects.
_SHARE_SENDS = """
    UPDATE sendtrail.deliveries AS copied
    SET sent_at = (SELECT min(sent_at) FROM sendtrail.deliveries WHERE email_id = copied.email_id)
    WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM sendtrail.deliveries AS answered
        WHERE sent_at IS NULL AND answered_at < (SELECT overdue_before FROM sendtrail.gap_horizon)
          AND EXISTS (SELECT FROM sendtrail.deliveries
                      WHERE email_id = answered.email_id AND sent_at IS NOT NULL)
        LIMIT %s FOR UPDATE SKIP LOCKED))
"""


def record(db: Database, deliveries: Sequence[Delivery]) -> None:
    if deliveries:
        db.execute(_RECORD, [msgspec.json.encode(deliveries).decode()])


def set_slo(db: Database, slo: timedelta) -> None:
    db.execute(
        """
        INSERT INTO sendtrail.gap_policy (slo) VALUES (make_interval(secs => %s))
        ON CONFLICT (only_row) DO UPDATE SET slo = excluded.slo
        """,
        [slo.total_seconds()],
    )


def tidy(db: Database) -> None:
    with transaction(db):
        db.execute(_PRUNE, [_UPKEEP_LIMIT])
        db.execute(_SHARE_SENDS, [_UPKEEP_LIMIT])


def count_gaps(db: Database) -> dict[str, int]:
    with transaction(db):
        counted = db.execute("SELECT kind, count(*) FROM sendtrail.gaps GROUP BY kind").fetchall()
    return dict.fromkeys(get_args(Kind), 0) | dict(counted)


def list_gaps(
    db: Database, limit: int | None = None, *, tenant: str | None = None, kind: str | None = None
) -> Iterator[Row]:
    """Yield the open gaps, oldest first."""
    query = "SELECT * FROM sendtrail.gaps WHERE {matching} ORDER BY since, email_id, recipient"
    return select_matching(db, query, {"tenant = %s": tenant, "kind = %s": kind}, limit)
