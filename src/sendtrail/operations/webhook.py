"""Our webhook at Resend.

The first one is made before there is a database. So each operation has a plain function of the
settings under it, which the command calls while there is no activity log to write to.
"""

from dataclasses import dataclass
from datetime import datetime

from pydantic import Field

from sendtrail.domain.recovery import subscription
from sendtrail.domain.recovery.subscription import Synced, refusing_what_lasts
from sendtrail.infra.settings import Settings
from sendtrail.operations.caller import Context
from sendtrail.operations.operation import Request, change, query
from sendtrail.operations.paging import Page, PageRequest
from sendtrail.resend import webhooks


class SyncWebhook(Request):
    url: str = Field(max_length=2048)
    """The gateway's public address."""
    webhook_id: str | None = Field(None, max_length=200)
    """Take over this webhook, though it is not ours."""


@dataclass(frozen=True)
class AccountWebhook:
    id: str
    status: str
    created_at: datetime
    endpoint: str
    events: list[str] | None
    ours: bool


@query("webhook:read")
def list_webhooks(context: Context, request: PageRequest) -> Page[AccountWebhook]:
    """List the Resend account's webhooks, the newest first, and say which is ours."""
    last = request.last_key(tuple[float, str])
    rows = [hook for hook in read_webhooks(context.settings) if not last or _key(hook) < last]
    return request.page(lambda _: sorted(rows, key=_key, reverse=True), _key)


@query("webhook:read")
def plan_webhook_sync(context: Context, request: SyncWebhook) -> Synced:
    """Say what a sync would change."""
    return sync(context.settings, request, dry_run=True)


@change("webhook:write", "Sync the webhook")
def sync_webhook(context: Context, request: SyncWebhook) -> Synced:
    """Create or mend our webhook. The answer has its secret, unless this service holds it."""
    return sync(context.settings, request, dry_run=False)


def sync(settings: Settings, request: SyncWebhook, *, dry_run: bool) -> Synced:
    with refusing_what_lasts(settings):
        return subscription.sync_webhook(settings, request.url, request.webhook_id, dry_run=dry_run)


def read_webhooks(settings: Settings) -> list[AccountWebhook]:
    with refusing_what_lasts(settings), subscription.connect_to_resend(settings) as resend:
        ours = subscription.our_webhook(resend, settings)
        return [
            AccountWebhook(
                *(hook.id, hook.status, hook.created_at, hook.endpoint, hook.events),
                ours=bool(ours and ours.id == hook.id),
            )
            for hook in webhooks.list_webhooks(resend)
        ]


def _key(webhook: AccountWebhook) -> tuple[float, str]:
    return webhook.created_at.timestamp(), webhook.id
