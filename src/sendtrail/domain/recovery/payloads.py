"""Fetching an event's body from Resend, which may have none any more."""

from sendtrail.domain.events.model import read_if_readable
from sendtrail.domain.tenants.tenancy import Tenancy
from sendtrail.errors import SendtrailError
from sendtrail.infra.kafka.raw import MAX_BODY_BYTES, RawEvent
from sendtrail.resend.client import Resend
from sendtrail.resend.webhooks import stored_payload


class NoPayloadError(SendtrailError):
    """Resend knows the event but does not give its body, as when Svix says `{"expired": true}`."""


def fetch_payload(resend: Resend, webhook_id: str, event_id: str) -> bytes:
    payload = stored_payload(resend, webhook_id, event_id)
    raw = RawEvent(event_id, payload, resend.clock)
    if len(payload) > MAX_BODY_BYTES or read_if_readable(raw, Tenancy("")) is raw:
        raise NoPayloadError(f"Resend's payload for {event_id} has expired, or is not an event.")
    return payload
