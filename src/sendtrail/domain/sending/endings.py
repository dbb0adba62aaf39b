"""The outbox of messages that ended without reaching Resend. A trigger fills it."""

from collections.abc import Sequence

from psycopg.rows import dict_row

from sendtrail.domain.events.own import MESSAGE_PREFIX, OwnEvent, spell_time
from sendtrail.domain.events.tags import MESSAGE_TAG
from sendtrail.domain.sending.envelopes import read_envelope
from sendtrail.infra.database import Database, Row

_MOST_BYTES = 8 * 2**20  # of emails read at once, unless the first alone has more
_LONGEST_TEXT = 2000
_OLDEST = f"""
    SELECT * FROM (
        SELECT ending.*, tenant, step, domain, created_at, email,
            recipient || other_recipients AS recipients,
            (SELECT id FROM sendtrail.journeys WHERE id = journey_id) AS journey_id,
            sum(octet_length(email)) OVER (
                ORDER BY ending.ended_at ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW
            ) AS read_before
        FROM (SELECT * FROM sendtrail.endings ORDER BY ended_at LIMIT %s) AS ending
        JOIN sendtrail.outgoing ON id = message_id) AS oldest
    WHERE coalesce(read_before, 0) < {_MOST_BYTES}
"""


class Endings:
    def oldest(self, db: Database, most: int) -> list[OwnEvent]:
        return [_event(row) for row in db.cursor(row_factory=dict_row).execute(_OLDEST, [most])]

    def remove(self, db: Database, events: Sequence[OwnEvent]) -> None:
        query = """
            DELETE FROM sendtrail.endings
            WHERE (message_id, state) IN (SELECT * FROM unnest(%s::text[], %s::text[]))
        """
        db.execute(query, [[event.data[field] for event in events] for field in ("id", "state")])


def _event(row: Row) -> OwnEvent:
    message_id, state, envelope = row["message_id"], row["state"], read_envelope(row["email"])
    data = {
        "id": message_id,
        "state": state,
        "reason": _cut(row["reason"]),
        "created_at": spell_time(row["created_at"]),
        "journey_id": row["journey_id"],
        "step": row["step"],
        "domain": row["domain"],
        "from": envelope.sender,
        "to": envelope.recipients or row["recipients"],
        "subject": _cut(envelope.subject),
        "tags": envelope.tags | {MESSAGE_TAG: message_id},
    }
    event_id, event_type = f"{message_id}_{state}", MESSAGE_PREFIX + state
    return OwnEvent(event_id, event_type, row["tenant"], data, "sender", row["ended_at"])


def _cut(text: str | None) -> str | None:
    return text and text[:_LONGEST_TEXT]
