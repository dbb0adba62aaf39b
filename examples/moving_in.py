"""Which of two systems acts on an event, while both receive every one.

Both ask with the event's own `created_at`, which is the same for both. So it does not matter
when the event arrives, in what order, or under which id.
"""

from datetime import datetime


def belongs_to_sendtrail(payload: dict, switches: list[datetime]) -> bool:
    """`switches` holds the time of the cut-over, then that of the way back, and so on."""
    created_at = datetime.fromisoformat(payload["created_at"])
    return sum(created_at >= switch for switch in switches) % 2 == 1
