"""The message log: reading it, and what an operator settles by hand."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import msgspec

from sendtrail.domain.access import keys
from sendtrail.domain.sending import messages, obstacles, restoring
from sendtrail.domain.sending.states import State
from sendtrail.errors import RefusedError
from sendtrail.infra.database import Database, Row, select_matching
from sendtrail.infra.text import normal_address

Resolution = Literal["sent", "failed", "resend"]
_RESOLVED: dict[Resolution, State] = {"sent": "sent", "failed": "failed", "resend": "queued"}
_AT_ONCE = 5000  # Mail waits while messages are changed.
_CANNOT_LEAVE = {
    "tenant_removed": "the tenant was removed",
    "journey_archived": "the journey was archived",
    "expires_after": "the time in `expires_after` has passed",
    "dropped": "the contents were dropped",
}


@dataclass(frozen=True)
class Filter:
    ids: list[str] | None = None
    state: str | None = None
    tenant: str | None = None
    journey: str | None = None
    to: str | None = None
    idempotency_key: str | None = None
    mode: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    email_id: str | None = None
    before: str | None = None  # the last id of the page before

    def conditions(self) -> dict[str, object]:
        key = self.idempotency_key
        return {
            "id = ANY(%s)": self.ids or None,
            "state = %s": self.state,
            # The view derives the state, so an index can serve only the stored one.
            "id IN (SELECT id FROM sendtrail.outgoing WHERE state = %s)": (
                None if self.state in (None, "held", "sent", "recorded") else self.state
            ),
            "email_id = %s": self.email_id,
            "id < %s": self.before,
            "tenant = %s": self.tenant,
            "journey_id = %s": self.journey,
            "recipient = %s": self.to and normal_address(self.to),
            "id = ANY(ARRAY(SELECT unnest(message_ids) FROM sendtrail.sends "
            "WHERE idempotency_key IN (%s, sendtrail.key_digest("
            "(SELECT key FROM sendtrail.erasure_key), %s))))": None if key is None else (key, key),
            "mode = %s": self.mode,
            "created_at >= %s": self.since,
            "created_at < %s": self.until,
        }


def list_messages(db: Database, limit: int | None, chosen: Filter) -> Iterator[Row]:
    """Yield messages without their contents, the newest first."""
    query = "SELECT * FROM sendtrail.messages WHERE {matching} ORDER BY id DESC"
    return select_matching(db, query, chosen.conditions(), limit)


def list_with_subjects(db: Database, limit: int, chosen: Filter) -> list[Row]:
    """A subject is there for as long as the rendered email is."""
    found = list(list_messages(db, limit, chosen))
    query = "SELECT id, email::json ->> 'subject' FROM sendtrail.outgoing WHERE id = ANY(%s)"
    subjects: dict[str, str] = dict(db.execute(query, [[m["id"] for m in found]]).fetchall())
    return [message | {"subject": subjects.get(message["id"])} for message in found]


def find_message(db: Database, message_id: str) -> Row | None:
    """Return a message with its events, and its contents while they are kept."""
    for message in list(list_messages(db, 1, Filter([message_id]))):
        query = """
            SELECT event_id, type, created_at FROM sendtrail.events WHERE {matching}
            ORDER BY created_at, received_at
        """
        of_email = {"email_id = %s": message["email_id"] or ""}
        events = list(select_matching(db, query, of_email, 1000))
        query = "SELECT email, variables FROM sendtrail.outgoing WHERE id = %s"
        [kept] = db.execute(query, [message_id])
        email, variables = (text and msgspec.json.decode(text) for text in kept)
        return message | {"events": events, "email": email, "variables": variables}
    return None


def message_for_key(db: Database, key_digest: bytes, message_id: str) -> dict[str, Any]:
    key = keys.authorise(keys.find_keys(db, [key_digest]).get(key_digest), "email:read")
    message = find_message(db, message_id) if message_id.isprintable() else None
    if not message or message["mode"] != key.mode or key.tenant not in (None, message["tenant"]):
        raise RefusedError("not_found", "There is no such message.")
    del message["variables"]
    # A live one may hold a reset link, which is not for every holder of a reading key.
    return message if key.mode == "test" else message | {"email": None}


def cancel_messages(db: Database, ids: list[str]) -> int:
    """End those that have not left yet. Return how many."""
    changed = 0
    for part in _in_parts(ids):
        with messages.changing(db):
            changed += messages.move(db, part, messages.WAITING, "canceled", "by_operator")
    return changed


def resolve_messages(
    db: Database, ids: list[str], resolution: Resolution
) -> tuple[int, str | None]:
    """Say what became of `unknown` messages. Return how many, and why any cannot be sent again."""
    changed, causes = 0, Counter[str]()
    for part in _in_parts(ids):
        with messages.changing(db):
            if resolution == "resend" and restoring.is_catching_up(db):
                raise RefusedError(
                    "conflict",
                    "Since the restore, no sender has read the webhooks that tell what had left. "
                    "Start one, and try again when it has caught up.",
                )
            stuck = _unsendable(db, part) if resolution == "resend" else {}
            free = [message_id for message_id in part if message_id not in stuck]
            changed += messages.move(db, free, ["unknown"], _RESOLVED[resolution], "by_operator")
        causes.update(stuck.values())
    if not causes:
        return changed, None
    return changed, (
        f"Cannot be sent again: {'; '.join(f'{n}, since {why}' for why, n in causes.items())}. "
        "Such a message may have left, so it stays unknown until it is resolved as sent or failed."
    )


def _in_parts(ids: list[str]) -> Iterator[list[str]]:
    return (ids[start : start + _AT_ONCE] for start in range(0, len(ids), _AT_ONCE))


def _unsendable(db: Database, ids: list[str]) -> dict[str, str]:
    query = f"""
        SELECT id, coalesce(({obstacles.ENDING})[2], CASE WHEN email IS NULL THEN 'dropped' END)
        FROM ({obstacles.MESSAGES} WHERE id = ANY(%s)) AS message
    """
    return {
        message_id: _CANNOT_LEAVE.get(reason, f"the recipient is suppressed ({reason})")
        for message_id, reason in db.execute(query, [ids])
        if reason
    }
