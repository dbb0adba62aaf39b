"""Whether Resend delivers everything to us, and lets us check that it did."""

from collections.abc import Iterator
from contextlib import suppress

from sendtrail.domain.health.findings import Finding
from sendtrail.domain.health.webhook import (
    check_gateway,
    check_webhook,
    last_arrival,
    secret_cure,
    sync_command,
)
from sendtrail.domain.recovery.probing import probe, read_probe
from sendtrail.domain.recovery.subscription import connect_to_resend, our_webhook
from sendtrail.domain.recovery.webhook_check import WebhookState
from sendtrail.errors import SendtrailError
from sendtrail.infra.migrations import connect_migrated
from sendtrail.infra.settings import API_KEY, WEBHOOK_SECRET, Settings
from sendtrail.operations.doctor.finding import compare_clock
from sendtrail.resend.client import ResendError
from sendtrail.resend.webhooks import list_webhooks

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
    secrets = settings.held_secrets()
    sync = sync_command(settings, webhook.endpoint if webhook else None)
    if not secrets:
        yield Finding("secret", "warning", f"{WEBHOOK_SECRET} is not set here.", secret_cure(sync))
    elif not webhook:
        yield Finding("secret", "failed", "No webhook of the account has it.", secret_cure(sync))
    if not webhook:
        return
    for finding in check_webhook(WebhookState.of(webhook, secrets), settings):
        if finding.check == "subscriptions" and webhook.events is None:
            yield Finding("subscriptions", "warning", "Resend does not say what it has.", sync)
        elif finding.check != "secret" or secrets:
            yield finding
    yield _probe_gateway(webhook.endpoint, settings)


def _probe_gateway(endpoint: str, settings: Settings) -> Finding:
    before, arrived_at = None, None
    with suppress(SendtrailError), connect_migrated(settings) as db:  # That has its own finding.
        before, arrived_at = read_probe(db), last_arrival(db)
    return check_gateway(probe(endpoint, before), arrived_at)
