"""Dismissing gaps, and opening them again. Those that were dismissed together share a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from sendtrail.domain.gaps.store import Filter
from sendtrail.domain.tenants.reach import Reach, tenant_of
from sendtrail.infra.database import Database, fill_in_matching, select_matching, transaction

# One whose missing event has come after all would be no gap any more.
_DISMISSED = """
    FROM sendtrail.deliveries WHERE dismissed_at IS NOT NULL
    AND (ended_at IS NULL OR (sent_at IS NULL AND answered_at IS NOT NULL)) AND {matching}
"""
# Locked in the order in which the monitor writes, so that the two cannot deadlock.
_SET = """
    UPDATE sendtrail.deliveries SET dismissed_at = %s WHERE (email_id, recipient) IN (
        SELECT email_id, recipient FROM sendtrail.deliveries
        WHERE (email_id, recipient) IN (SELECT email_id, recipient {source})
        ORDER BY email_id, recipient FOR UPDATE)
"""


@dataclass(frozen=True)
class GapDismissal:
    dismissed_at: datetime
    gaps: int  # that still lack their event


def dismiss(db: Database, chosen: Filter, at: datetime) -> int:
    source = "FROM sendtrail.diagnosed_gaps WHERE {matching}"
    return _set(db, at, source, chosen.conditions())


def restore(db: Database, reach: Reach, at: datetime | None, email_ids: list[str] | None) -> int:
    conditions = {"dismissed_at = %s": at, "email_id = ANY(%s)": email_ids}
    return _set(db, None, _DISMISSED, {**conditions, "tenant = %s": tenant_of(reach)})


def count_dismissed(db: Database, reach: Reach) -> int:
    conditions = {"tenant = %s": tenant_of(reach)}
    with transaction(db):
        [[count]] = db.execute(*fill_in_matching(f"SELECT count(*) {_DISMISSED}", conditions))
    return int(count)


def list_dismissals(
    db: Database, limit: int, reach: Reach, before: datetime | None
) -> Iterator[GapDismissal]:
    query = f"SELECT dismissed_at, count(*) AS gaps {_DISMISSED} GROUP BY 1 ORDER BY 1 DESC"
    conditions = {"tenant = %s": tenant_of(reach), "dismissed_at < %s": before}
    return (GapDismissal(**row) for row in select_matching(db, query, conditions, limit))


def times_of(
    db: Database, reach: Reach, email_ids: Sequence[str]
) -> dict[tuple[str, str], datetime]:
    """Return when each gap of these emails was dismissed, by the email and the recipient."""
    query = f"SELECT email_id, recipient, dismissed_at {_DISMISSED}"
    conditions = {"email_id = ANY(%s)": list(email_ids), "tenant = %s": tenant_of(reach)}
    rows = db.execute(*fill_in_matching(query, conditions))
    return {(email_id, recipient): at for email_id, recipient, at in rows}


def _set(db: Database, at: datetime | None, source: str, conditions: dict[str, object]) -> int:
    statement, values = fill_in_matching(_SET.format(source=source), conditions)
    with transaction(db):
        return db.execute(statement, [at, *values]).rowcount
