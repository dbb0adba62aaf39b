"""Whether Resend delivers everything to us, and lets us check that it did."""

from collections.abc import Iterator

from sendtrail.invocation import command
from sendtrail.resend.client import ResendError
from sendtrail.resend.webhooks import Webhook, list_webhooks
from sendtrail.service import WEBHOOK_PATH
from sendtrail.settings import API_KEY, WEBHOOK_SECRET, Settings
from sendtrail_ops.doctor.finding import Finding, compare_clock
from sendtrail_ops.subscription import connect_to_resend, our_webhook

_KEY_CURE = f"Make a key with full access in Resend's dashboard, and set {API_KEY} to it."


def check_resend(settings: Settings) -> Iterator[Finding]:
    if not settings.can_call_resend:
        detail = "There is none, so the webhook is not checked and lost events stay lost."
        yield Finding("api key", "warning", detail, _KEY_CURE)
        return
    try:
        with connect_to_resend(settings) as resend:
            list_webhooks(resend)
            clock = compare_clock("Resend's", resend.clock)
            webhook = our_webhook(resend, settings)
    except ResendError as error:
        if not error.refuses_key:
            raise
        yield Finding("api key", "failed", str(error), _KEY_CURE)
        return
    yield Finding("api key", "ok", "It has full access.")
    yield clock
    url = webhook.endpoint if webhook else f"https://YOUR-HOST{WEBHOOK_PATH}"
    sync = command("webhook", "sync", url, data_dir=settings.data_dir)
    yield _check_secret(webhook, settings.held_secrets(), sync)
    if webhook:
        yield from _check_webhook(webhook, sync)


def _check_secret(webhook: Webhook | None, secrets: list[str], sync: str) -> Finding:
    cure = f"Set {WEBHOOK_SECRET} to what this prints, and restart the services:\n{sync}"
    if not secrets:
        return Finding("secret", "warning", f"{WEBHOOK_SECRET} is not set here.", cure)
    if not webhook:
        return Finding("secret", "failed", "No webhook of the account has it.", cure)
    if not webhook.is_signed_by(secrets):
        detail = "It was rotated at Resend. The old one signs for only 24 hours after that."
        return Finding("secret", "failed", detail, cure)
    return Finding("secret", "ok", f"It is that of webhook {webhook.id}.")


def _check_webhook(webhook: Webhook, sync: str) -> Iterator[Finding]:
    if webhook.enabled:
        yield Finding("webhook", "ok", f"It delivers to {webhook.endpoint}.")
    else:
        yield Finding("webhook", "failed", "It is disabled: events are lost for good.", sync)
    if lacking := webhook.unsubscribed:
        yield Finding("subscriptions", "failed", f"It lacks {', '.join(lacking)}.", sync)
    elif webhook.events is None:
        yield Finding("subscriptions", "warning", "Resend does not say what it has.", sync)
    else:
        yield Finding("subscriptions", "ok", "It has every email, suppression and domain event.")
