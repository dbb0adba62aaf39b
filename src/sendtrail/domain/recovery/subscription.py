"""Keeping our webhook at Resend pointed at the gateway, enabled, and subscribed to all we need."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal
from urllib.parse import urlsplit

import msgspec

from sendtrail.domain.recovery import webhook_check
from sendtrail.errors import RefusedError, SendtrailError
from sendtrail.infra.migrations import connect_migrated
from sendtrail.infra.service import WEBHOOK_PATH
from sendtrail.infra.settings import API_KEY, WEBHOOK_SECRET, Settings
from sendtrail.infra.text import is_loopback
from sendtrail.resend.client import Resend, ResendError
from sendtrail.resend.event_types import ALL_TYPES, LIFECYCLE
from sendtrail.resend.rate_limiter import RateLimiter
from sendtrail.resend.webhooks import Webhook, get_webhook, list_webhooks


@dataclass(frozen=True)
class Synced:
    action: Literal["create", "update", "none"]
    id: str | None
    endpoint: str
    former_endpoint: str | None  # if it moves
    enables: bool
    subscribes_to: list[str]
    signing_secret: str | None  # unless we hold it already, or this is a dry run
    dry_run: bool

    def summary(self) -> str:
        made, mended = ("Would create", "Would update") if self.dry_run else ("Created", "Updated")
        verb = {"create": made, "update": mended, "none": "Nothing to change in"}[self.action]
        webhook = f"webhook {self.id}" if self.id else "a webhook"
        # A password or a query in the address is no matter for the activity log.
        parts = urlsplit(self.endpoint)
        address = parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
        return f"{verb} {webhook}, for {address}"


class _Created(msgspec.Struct):
    id: str
    signing_secret: str


def connect_to_resend(settings: Settings) -> closing[Resend]:
    """For commands that make only a few requests, and may have no database yet."""
    return closing(Resend(settings, RateLimiter(settings.reconcile_rate)))


@contextmanager
def refusing_what_lasts(settings: Settings) -> Iterator[None]:
    """Turn the failures to reach Resend that no retry can mend into refusals."""
    if not settings.can_call_resend:
        raise RefusedError("conflict", f"{API_KEY} is not set. Give it a key with full access.")
    try:
        yield
    except ResendError as error:
        if error.may_pass:
            raise
        raise RefusedError("conflict", str(error)) from None


def named_webhook(resend: Resend, webhook_id: str) -> Webhook:
    """Get a webhook whose id a person gave."""
    if webhook_id not in [webhook.id for webhook in list_webhooks(resend)]:
        raise RefusedError("not_found", f"The Resend account has no webhook {webhook_id!r}.")
    return get_webhook(resend, webhook_id)


def our_webhook(resend: Resend, settings: Settings) -> Webhook | None:
    return webhook_check.identify(resend, settings.held_secrets(), _watched(settings))


def sync_webhook(settings: Settings, url: str, webhook_id: str | None, *, dry_run: bool) -> Synced:
    url = _endpoint(url)
    with connect_to_resend(settings) as resend:
        asked_at = datetime.now(UTC)
        if webhook_id is not None:
            webhook = named_webhook(resend, webhook_id)
        elif ours := our_webhook(resend, settings):
            _refuse_to_move_anothers(settings, webhook := ours, url)
        else:
            return _create(resend, url, dry_run=dry_run)
        changes = _changes(webhook, url)
        if changes and not dry_run:
            _note_lapse(settings, webhook, asked_at)
            resend.call("PATCH", msgspec.Raw, "webhooks", webhook.id, json=changes)
    held = webhook.is_signed_by(settings.held_secrets())
    return Synced(
        "update" if changes else "none",
        webhook.id,
        url,
        webhook.endpoint if "endpoint" in changes else None,
        "status" in changes,
        [name for name in changes.get("events", []) if name not in (webhook.events or [])],
        None if held or dry_run else webhook.signing_secret,
        dry_run,
    )


def _endpoint(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        is_safe = parts.scheme == "https" or (
            parts.scheme == "http" and is_loopback(parts.hostname)
        )
        if is_safe and parts.hostname and parts.port != 0 and len(url.split()) == 1:
            return parts._replace(path=parts.path.rstrip("/") or WEBHOOK_PATH).geturl()
    message = f"{url!r} is not an address such as https://example.com{WEBHOOK_PATH}."
    raise RefusedError("invalid_request", message, field="url")


def _create(resend: Resend, url: str, *, dry_run: bool) -> Synced:
    for other in list_webhooks(resend):
        if other.endpoint == url:
            raise RefusedError(
                "conflict",
                f"A webhook already delivers to {url}, but we do not hold its secret. "
                f"To take it over, add `webhook_id` {other.id}",
            )
    if dry_run:
        return Synced("create", None, url, None, False, LIFECYCLE, None, dry_run)
    created = resend.call("POST", _Created, "webhooks", json={"endpoint": url, "events": LIFECYCLE})
    return Synced(
        "create", created.id, url, None, False, LIFECYCLE, created.signing_secret, dry_run
    )


def _changes(webhook: Webhook, url: str) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    if webhook.endpoint != url:
        changes["endpoint"] = url
    if not webhook.enabled:
        changes["status"] = "enabled"
    if webhook.events is None:
        changes["events"] = ALL_TYPES  # Whether null means all or none, this loses nothing.
    elif webhook.unsubscribed:
        changes["events"] = webhook.events + webhook.unsubscribed
    return changes


def _watched(settings: Settings) -> webhook_check.WebhookCheck | None:
    # The first webhook is made before there is an installation.
    with suppress(SendtrailError), connect_migrated(settings) as db:
        return webhook_check.read_webhook_check(db)
    return None


def _note_lapse(settings: Settings, webhook: Webhook, seen_at: datetime) -> None:
    """Record what is about to be mended, which a stopped reconciler would never learn of."""
    secrets, watched = settings.held_secrets(), _watched(settings)
    with suppress(SendtrailError), connect_migrated(settings) as db:
        if webhook.id == watched.id if watched else webhook.is_signed_by(secrets):
            webhook_check.record(db, webhook, secrets, seen_at)
        else:
            webhook_check.note_lapse(db, webhook)


def _refuse_to_move_anothers(settings: Settings, webhook: Webhook, url: str) -> None:
    """A team with a handler of its own may have that one's secret set, under the same name."""
    watched = _watched(settings)
    is_gateways = urlsplit(webhook.endpoint).path == WEBHOOK_PATH
    if webhook.endpoint != url and not is_gateways and not (watched and watched.id == webhook.id):
        raise RefusedError(
            "conflict",
            f"{WEBHOOK_SECRET} is that of the webhook for {webhook.endpoint}. "
            f"To move that one, add `webhook_id` {webhook.id}. "
            "To make a second one, unset the secret.",
        )
