"""What a person or an application settles by hand in the message log."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

from sendtrail.domain.sending import messages, obstacles, restoring
from sendtrail.domain.sending.states import State
from sendtrail.errors import RefusedError
from sendtrail.infra.database import Database

Resolution = Literal["sent", "failed", "resend"]
_RESOLVED: dict[Resolution, State] = {"sent": "sent", "failed": "failed", "resend": "queued"}
_AT_ONCE = 5000  # Mail waits while messages are changed.
_CANNOT_LEAVE = {
    "tenant_removed": "the tenant was removed",
    "journey_archived": "the journey was archived",
    "expires_after": "the time in `expires_after` has passed",
    "dropped": "the contents were dropped",
}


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
