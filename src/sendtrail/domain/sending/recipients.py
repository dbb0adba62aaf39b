"""Taking one of several recipients out of a stored message. Call these in `messages.changing`."""

from collections.abc import Collection

import msgspec

from sendtrail.domain.addresses.searching import AddressSearch
from sendtrail.domain.sending import emails
from sendtrail.infra.database import Database

ADDRESSED_TO = "(recipient = %s OR other_recipients @> ARRAY[%s::text])"


def remaining(db: Database, ids: Collection[str]) -> dict[str, list[str]]:
    """Return who is still to get each message that has several recipients."""
    query = """
        SELECT id, recipient || other_recipients, coalesce(left_out, '{}') FROM sendtrail.outgoing
        WHERE id = ANY(%s) AND other_recipients IS NOT NULL
    """
    return {
        message_id: [address for address in recipients if address not in left_out]
        for message_id, recipients, left_out in db.execute(query, [list(ids)])
    }


def leave_out(db: Database, message_id: str, addresses: list[str]) -> None:
    """Note whom it leaves out, and address its email to the rest."""
    [[email]] = db.execute("SELECT email FROM sendtrail.outgoing WHERE id = %s", [message_id])
    query = "UPDATE sendtrail.outgoing SET email = %s, left_out = left_out || %s WHERE id = %s"
    db.execute(query, [_without(email, addresses), addresses, message_id])


def remove(db: Database, ids: list[str], address: str) -> set[str]:
    """Leave no trace of it in those messages that others still get, and return their ids."""
    kept = {id_ for id_, left in remaining(db, ids).items() if left != [address]}
    query = """
        SELECT array_remove(recipient || other_recipients, %s),
               CASE WHEN ended_at IS NULL THEN email END
        FROM sendtrail.outgoing WHERE id = %s AND state <> 'sending'
    """
    for message_id in kept:
        for (first, *others), email in db.execute(query, [address, message_id]).fetchall():
            db.execute(
                """
                UPDATE sendtrail.outgoing
                SET recipient = %s, other_recipients = %s, email = %s, variables = NULL,
                    left_out = nullif(array_remove(left_out, %s), '{}')
                WHERE id = %s
                """,
                [first, others or None, email and _without(email, [address]), address, message_id],
            )
    return kept


def _without(email: str, addresses: list[str]) -> str:
    return msgspec.json.encode(emails.without(msgspec.json.decode(email), addresses)).decode()


def matching(search: AddressSearch) -> tuple[str, tuple[object, ...]]:
    """Return the SQL that finds a message by any of its recipients."""
    first, values = search.condition("recipient")
    others, more_values = search.condition_on_array("other_recipients")
    return f"({first} OR (other_recipients IS NOT NULL AND {others}))", values + more_values
