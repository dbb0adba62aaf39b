"""Taking a person out of the message log. Each call changes few rows, so that mail goes on."""

from sendtrail.domain.sending import messages, recipients
from sendtrail.domain.sending.recipients import ADDRESSED_TO
from sendtrail.infra.database import Database

AT_ONCE = 500


def count_to(db: Database, recipient: str) -> int:
    query = f"SELECT count(*) FROM sendtrail.outgoing WHERE {ADDRESSED_TO}"
    [[count]] = db.execute(query, [recipient, recipient])
    return int(count)


def any_sending_to(db: Database, recipient: str) -> bool:
    query = f"SELECT FROM sendtrail.outgoing WHERE {ADDRESSED_TO} AND state = 'sending' LIMIT 1"
    return db.execute(query, [recipient, recipient]).rowcount > 0


def delete_some_to(db: Database, recipient: str) -> int:
    """Return how many went. One that is being sent stays until its batch is done.

    A message that has other recipients only loses this one.
    """
    # Those that could still leave go first.
    query = f"""
        SELECT id FROM sendtrail.outgoing WHERE {ADDRESSED_TO} AND state <> 'sending'
        ORDER BY ended_at NULLS FIRST LIMIT %s
    """
    ids = [message_id for (message_id,) in db.execute(query, [recipient, recipient, AT_ONCE])]
    with messages.changing(db):
        kept = recipients.remove(db, ids, recipient)
        query = "DELETE FROM sendtrail.outgoing WHERE id = ANY(%s) AND state <> 'sending'"
        return len(kept) + db.execute(query, [list({*ids} - kept)]).rowcount


def drop_contents(db: Database, message_ids: list[str]) -> None:
    """Those that have not ended keep theirs."""
    query = """
        UPDATE sendtrail.outgoing SET email = NULL, variables = NULL
        WHERE id = ANY(%s) AND ended_at IS NOT NULL
    """
    for start in range(0, len(message_ids), AT_ONCE):
        with messages.changing(db):
            db.execute(query, [message_ids[start : start + AT_ONCE]])
