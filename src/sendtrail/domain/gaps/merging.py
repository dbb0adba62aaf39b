"""Moving deliveries, and so gaps, to the tenant that theirs was merged into."""

from collections.abc import Mapping, Sequence

from sendtrail.infra.database import Database, transaction

# Locked in the order in which the monitor writes, so that the two cannot deadlock.
_MOVE = """
    UPDATE sendtrail.deliveries AS known SET tenant = merged.target
    FROM unnest(%(tenants)s::text[], %(targets)s::text[]) AS merged (tenant, target)
    WHERE known.tenant = merged.tenant AND (email_id, recipient) IN (
        SELECT email_id, recipient FROM sendtrail.deliveries
        WHERE tenant = ANY(%(tenants)s) AND email_id = ANY({emails})
        ORDER BY email_id, recipient FOR UPDATE)
"""
_UNSETTLED = """ARRAY(
    SELECT email_id FROM sendtrail.deliveries
    WHERE tenant = ANY(%(tenants)s) AND ended_at IS NULL AND dismissed_at IS NULL
    UNION SELECT email_id FROM sendtrail.deliveries
    WHERE tenant = ANY(%(tenants)s) AND sent_at IS NULL AND answered_at IS NOT NULL
      AND dismissed_at IS NULL)
"""


def move_deliveries(
    db: Database, targets: Mapping[str, str], email_ids: Sequence[str] | None = None
) -> None:
    """Move those of these emails, or else all that are or may become gaps."""
    if targets:
        query = _MOVE.format(emails=_UNSETTLED if email_ids is None else "%(emails)s")
        values = {"tenants": list(targets), "targets": list(targets.values()), "emails": email_ids}
        with transaction(db):
            db.execute(query, values)
