"""What events say about each email's way to each recipient."""

from collections.abc import Iterable
from datetime import datetime

import msgspec

from sendtrail.domain.events.model import Event

# The times that each type of event sets. Other types, as for scheduled or inbound mail, set none.
_ANSWERED = ("ended_at", "answered_at")
_IMPLY_DELIVERY = ("email.opened", "email.clicked", "email.complained")
_TIMES_SET = {
    "email.sent": ("sent_at",),
    "email.delivery_delayed": ("delayed_at",),
    "email.failed": ("ended_at",),
    "email.suppressed": ("ended_at",),
    "email.delivered": _ANSWERED,
    "email.bounced": _ANSWERED,
    **dict.fromkeys(_IMPLY_DELIVERY, _ANSWERED),
}


class Delivery(msgspec.Struct, gc=False, omit_defaults=True):
    email_id: str
    recipient: str
    tenant: str | None
    email_created_at: datetime
    sent_at: datetime | None = None
    delayed_at: datetime | None = None
    ended_at: datetime | None = None
    answered_at: datetime | None = None


def deliveries_in(events: Iterable[Event]) -> list[Delivery]:
    """Merge events into one delivery for each email and recipient, keeping the earliest times.

    The result is sorted, so that replicas cannot deadlock.
    """
    merged: dict[tuple[str, str], Delivery] = {}
    for event in events:
        times = _TIMES_SET.get(event.type)
        if not times or not event.email_id:
            continue
        if event.type in _IMPLY_DELIVERY and len(set(event.recipients)) != 1:
            continue  # Somebody opened it, but the event does not say who.
        created_at, received_at = event.email_created_at, event.raw.received_at
        for recipient in event.recipients or [""]:
            key = (event.email_id, recipient)
            delivery = merged.get(key)
            if delivery is None:
                delivery = merged[key] = Delivery(*key, event.tenant, created_at)
            else:
                delivery.tenant = delivery.tenant or event.tenant
                delivery.email_created_at = min(delivery.email_created_at, created_at)
            for name in times:
                known = getattr(delivery, name)
                if known is None or received_at < known:
                    setattr(delivery, name, received_at)
    return [merged[key] for key in sorted(merged)]
