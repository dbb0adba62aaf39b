"""Which of an email's events sums it up."""

from collections.abc import Sequence
from datetime import datetime

from sendtrail.domain.events.model import data_in
from sendtrail.infra.database import Row

# The events that can sum an email up, the least telling first.
_SENT = ("scheduled", "sent", "delivery_delayed", "delivered", "opened", "clicked")
OUTCOMES = [f"email.{name}" for name in (*_SENT, "suppressed", "failed", "bounced", "complained")]


def rank(event_type: str) -> int:
    return OUTCOMES.index(event_type) if event_type in OUTCOMES else -1


def most_telling(events: Sequence[Row]) -> Row:
    """Choose among archived events, with their bodies. The latest of its type wins."""
    standing = (event for event in events if not _was_overcome(event, events))
    return max(standing, key=lambda event: (rank(event["type"]), time_of(event)))


def time_of(event: Row) -> datetime:
    moment: datetime = event["created_at"] or event["received_at"]
    return moment


def _was_overcome(event: Row, events: Sequence[Row]) -> bool:
    """Whether it is a bounce that is not permanent, of an email that arrived all the same."""
    bounce = data_in(event["body"]).get("bounce") if event["type"] == "email.bounced" else None
    if not isinstance(bounce, dict) or bounce.get("type") in ("Permanent", None):
        return False
    return any(
        other["type"] in ("email.opened", "email.clicked")
        or (other["type"] == "email.delivered" and time_of(other) >= time_of(event))
        for other in events
        if other["recipients"] == event["recipients"]
    )
