"""The account's webhooks, and the events that Resend keeps for each."""

from collections.abc import Sequence
from datetime import timedelta

import msgspec

from sendtrail.resend.client import Instant, Resend
from sendtrail.resend.event_types import LIFECYCLE

PAGE_SIZE = 100
RETENTION = timedelta(days=30)


class Page[Item](msgspec.Struct):
    data: list[Item]  # newest first
    has_more: bool = False


class Webhook(msgspec.Struct):
    id: str
    endpoint: str
    created_at: Instant
    status: str
    events: list[str] | None = None  # None is no filter, to Svix, which delivers for Resend
    signing_secret: str | None = None  # not in the list

    @property
    def enabled(self) -> bool:
        return self.status == "enabled"

    @property
    def unsubscribed(self) -> list[str]:
        return [] if self.events is None else [t for t in LIFECYCLE if t not in self.events]

    def is_signed_by(self, secrets: Sequence[str]) -> bool:
        return _bare(self.signing_secret or "") in map(_bare, secrets)


class Listed(msgspec.Struct, gc=False):
    id: str
    type: str
    created_at: Instant
    status: str


class _Fetched(msgspec.Struct):
    payload: msgspec.Raw = msgspec.Raw()


def list_webhooks(resend: Resend) -> list[Webhook]:
    return resend.get(Page[Webhook], "webhooks").data  # With no limit it gives them all.


def get_webhook(resend: Resend, webhook_id: str) -> Webhook:
    return resend.get(Webhook, "webhooks", webhook_id)


def find_ours(resend: Resend, secrets: Sequence[str]) -> list[Webhook]:
    """Return the webhooks whose secrets these are, in the order of the secrets."""
    known = [get_webhook(resend, listed.id) for listed in list_webhooks(resend)] if secrets else []
    ours = {hook.id: hook for secret in secrets for hook in known if hook.is_signed_by([secret])}
    return list(ours.values())


def events_after(resend: Resend, webhook_id: str, cursor: str | None) -> Page[Listed]:
    return resend.get(Page[Listed], "webhooks", webhook_id, "events", limit=PAGE_SIZE, after=cursor)


def replay_event(resend: Resend, webhook_id: str, event_id: str) -> None:
    """Have Resend try one more delivery of the event."""
    resend.call("POST", msgspec.Raw, "webhooks", webhook_id, "events", event_id, "replay")


def stored_payload(resend: Resend, webhook_id: str, event_id: str) -> bytes:
    """Return the event's body as Resend spells it now: not signed, nor the original bytes."""
    return bytes(resend.get(_Fetched, "webhooks", webhook_id, "events", event_id).payload)


def _bare(secret: str) -> str:
    return secret.removeprefix("whsec_").rstrip("=")
