"""Reading, rescheduling and canceling an email as Resend's own API does, with a sending key."""

from datetime import UTC, datetime
from typing import Any

from sendtrail.domain.archive import queries as archive
from sendtrail.domain.events.model import data_in
from sendtrail.domain.sending import messages, metrics, queries, scheduling
from sendtrail.domain.sending.queries import Filter, MessageDetail
from sendtrail.domain.sending.states import State
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.errors import RefusedError
from sendtrail.infra.database import Database, database_time
from sendtrail.operations.caller import Caller, no_such
from sendtrail.operations.messages import as_seen, caller_with_key

_CONTENTS = ("cc", "bcc", "reply_to", "html", "text", "topic_id")
# Resend's `last_event` for the states that it has no word for.
_LAST_EVENTS = dict.fromkeys(("held", "sending", "unknown"), "queued")
_LAST_EVENTS |= {"recorded": "sent", "expired": "failed"}


def get_email(db: Database, key_digest: bytes, email_id: str) -> dict[str, Any]:
    """Return it in the shape of Resend's `GET /emails/{id}`."""
    caller = caller_with_key(db, key_digest, "email:read")
    message = _find(db, caller, email_id)
    heard = _first_event(db, message)
    if _may_read_contents(db, caller, message):
        email = message.email or {name: heard.get(name) for name in ("from", "subject")}
    else:
        email = {}
    last_event = _LAST_EVENTS.get(message.outcome, message.outcome.removeprefix("email."))
    is_scheduled = message.due_at > message.created_at
    return {
        "object": "email",
        "id": message.id,
        "message_id": heard.get("message_id"),
        "from": email.get("from"),
        "to": email.get("to", [message.recipient]),
        "subject": email.get("subject"),
        **{name: email.get(name) for name in _CONTENTS},
        "tags": email.get("tags", []),
        "created_at": message.created_at.astimezone(UTC),
        "scheduled_at": message.due_at.astimezone(UTC) if is_scheduled else None,
        "last_event": "scheduled" if _is_early(message, datetime.now(UTC)) else last_event,
        "sendtrail": {
            name: getattr(message, name) for name in ("email_id", "state", "reason", "left_out")
        },
    }


def reschedule_email(db: Database, key_digest: bytes, email_id: str, time: str) -> str:
    """Give an email that has not left another time. Return its id."""
    message, now = _find_to_change(db, key_digest, email_id), database_time(db)
    try:
        due_at = scheduling.due_time(time, now)
    except ValueError as error:
        raise RefusedError("invalid_request", f"{error}.") from None
    with messages.changing(db):
        if not messages.reschedule(db, message.id, _changeable(message, now), due_at):
            raise _too_late(db, message)
    return message.id


def cancel_email(db: Database, key_digest: bytes, email_id: str) -> str:
    """End an email that has not left, and return its id. A repeat of this succeeds too."""
    message = _find_to_change(db, key_digest, email_id)
    with messages.changing(db):
        sources = _changeable(message, database_time(db))
        moved = messages.move(db, [message.id], sources, "canceled", "by_request")
    metrics.count_moved("canceled", moved)
    if _state(db, message) != "canceled":
        raise _too_late(db, message)
    return message.id


def _may_read_contents(db: Database, caller: Caller, message: MessageDetail) -> bool:
    """Not if a journey wrote it, or the platform for this tenant: it may hold a reset link."""
    if message.mode == "test":
        return True
    if message.journey_id:
        return False
    return caller.reach is ALL_TENANTS or queries.is_from_a_bound_key(db, message.id)


def _find(db: Database, caller: Caller, email_id: str) -> MessageDetail:
    """By our id, or by Resend's."""
    if email_id.startswith("stm_"):
        chosen = Filter(caller.reach, [email_id], mode=caller.mode)
    else:
        chosen = Filter(caller.reach, email_id=email_id.lower(), mode=caller.mode)
    if not (found := email_id.isprintable() and queries.find_message(db, chosen)):
        raise no_such("email", email_id)
    return as_seen(db, caller, [found])[0]


def _find_to_change(db: Database, key_digest: bytes, email_id: str) -> MessageDetail:
    message = _find(db, caller_with_key(db, key_digest, "email:send"), email_id)
    if message.journey_id:
        advice = "To cancel it, use POST /api/v1/messages/{id}/cancel."
        raise RefusedError("invalid_request", f"This email is a step of a journey. {advice}")
    return message


def _first_event(db: Database, message: MessageDetail) -> dict[str, Any]:
    chosen = archive.Filter(ALL_TENANTS, email_ids=[message.email_id or ""], oldest_first=True)
    events = archive.list_events(db, 1, chosen) if message.events else []
    return data_in(events[0]["body"]) if events else {}


def _is_early(message: MessageDetail, now: datetime) -> bool:
    return message.state in ("queued", "recorded") and message.due_at > max(now, message.created_at)


def _changeable(message: MessageDetail, now: datetime) -> tuple[State, ...]:
    """A test key's email is recorded at once, but acts as scheduled until its time."""
    return (*messages.WAITING, "recorded") if _is_early(message, now) else messages.WAITING


def _state(db: Database, message: MessageDetail) -> State:
    return next(queries.list_messages(db, 1, Filter(ALL_TENANTS, [message.id])), message).state


def _too_late(db: Database, message: MessageDetail) -> RefusedError:
    state = _state(db, message)
    return RefusedError("invalid_request", f"The email is {state}, so it can no longer be changed.")
