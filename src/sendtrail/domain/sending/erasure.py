"""Taking a person out of the message log. Each call changes few rows, so that mail goes on."""

from sendtrail.domain.sending import messages
from sendtrail.infra.database import Database

AT_ONCE = 500


def count_to(db: Database, recipient: str) -> int:
    [[count]] = db.execute(
        "SELECT count(*) FROM sendtrail.outgoing WHERE recipient = %s", [recipient]
    )
    return int(count)


def any_sending_to(db: Database, recipient: str) -> bool:
    query = "SELECT FROM sendtrail.outgoing WHERE recipient = %s AND state = 'sending' LIMIT 1"
    return db.execute(query, [recipient]).rowcount > 0


def delete_some_to(db: Database, recipient: str) -> int:
    """Return how many went. One that is being sent stays until its batch is done."""
    # Those that could still leave go first.
    query = """
        SELECT id FROM sendtrail.outgoing WHERE recipient = %s AND state <> 'sending'
        ORDER BY ended_at NULLS FIRST LIMIT %s
    """
    ids = [message_id for (message_id,) in db.execute(query, [recipient, AT_ONCE])]
    with messages.changing(db):
        query = "DELETE FROM sendtrail.outgoing WHERE id = ANY(%s) AND state <> 'sending'"
        return db.execute(query, [ids]).rowcount


def drop_contents(db: Database, message_ids: list[str]) -> None:
    """Those that have not ended keep theirs."""
    query = """
        UPDATE sendtrail.outgoing SET email = NULL, variables = NULL
        WHERE id = ANY(%s) AND ended_at IS NOT NULL
    """
    for start in range(0, len(message_ids), AT_ONCE):
        with messages.changing(db):
            db.execute(query, [message_ids[start : start + AT_ONCE]])
