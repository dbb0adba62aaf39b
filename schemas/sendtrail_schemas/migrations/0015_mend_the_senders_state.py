"""Cancel removed tenants' mail, and take back what was stored with a time in the future."""

from sendtrail.domain.events.model import read_event
from sendtrail.domain.tenants.tenancy import Tenancy
from sendtrail.infra.database import Database, advisory_lock
from sendtrail.infra.kafka.raw import RawEvent
from sendtrail_sender.feedback import suppression_update

_AT_ONCE = 5000
_OF_REMOVED_TENANTS = """
    SELECT id FROM sendtrail.messages WHERE state IN ('queued', 'held')
    AND id IN (SELECT id FROM sendtrail.outgoing WHERE state = 'queued'
               UNION ALL SELECT id FROM sendtrail.outgoing WHERE state = 'held')
    AND tenant IN (SELECT name FROM sendtrail.tenants WHERE removed)
"""
_CANCEL = """
    UPDATE sendtrail.outgoing SET state = 'canceled', reason = 'tenant_removed', ended_at = now()
    WHERE id = ANY(%s) AND state IN ('queued', 'held')
"""
_NEWS_OF_AN_ADDRESS = """
    SELECT event_id, body, received_at FROM sendtrail.archive
    WHERE hashtext(recipients[1]) = hashtext(%(address)s) AND recipients[1] = %(address)s
      AND (type IN ('email.bounced', 'email.complained') OR starts_with(type, 'suppression.'))
"""


def migrate(db: Database) -> None:
    ids = [message_id for (message_id,) in db.execute(_OF_REMOVED_TENANTS)]
    for start in range(0, len(ids), _AT_ONCE):
        with db.transaction():
            advisory_lock(db, "messages")
            db.execute(_CANCEL, [ids[start : start + _AT_ONCE]])
    _mend_domains(db)
    _mend_suppressions(db)


def _mend_domains(db: Database) -> None:
    if db.execute(
        "UPDATE sendtrail.sending_domains SET changed_at = now() WHERE changed_at > now()"
    ).rowcount:
        # Resend's list has the news that those overrode.
        db.execute("UPDATE sendtrail.list_readings SET read_at = NULL WHERE list = 'domains'")
    query = "SELECT name FROM sendtrail.sending_domains WHERE status = 'pending'"
    for (name,) in db.execute(query).fetchall():
        query = "SELECT FROM sendtrail.outgoing WHERE domain = %s AND state = 'sent' LIMIT 1"
        if db.execute(query, [name]).rowcount:
            query = "UPDATE sendtrail.sending_domains SET was_verified = true WHERE name = %s"
            db.execute(query, [name])


def _mend_suppressions(db: Database) -> None:
    """The archive has the news that was overridden. An entry that no event made keeps its state."""
    query = """
        SELECT address, changed_at, reason, email_id, now() FROM sendtrail.suppressions
        WHERE changed_at > now()
    """
    for address, stated, reason, email_id, now in db.execute(query).fetchall():
        rows = db.execute(_NEWS_OF_AN_ADDRESS, {"address": address})
        events = [read_event(RawEvent(*row), Tenancy("")) for row in rows]
        updates = [item[1:] for item in map(suppression_update, events) if item]
        by_an_event = updates and any(event.created_at == stated for event in events)
        db.execute(
            """
            UPDATE sendtrail.suppressions SET (changed_at, reason, email_id) = (%s, %s, %s)
            WHERE address = %s AND changed_at = %s
            """,
            [*(max(updates) if by_an_event else (now, reason, email_id)), address, stated],
        )
