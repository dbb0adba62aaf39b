"""Whether Resend's webhooks get in: the subscription, the way to the gateway, and silence."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from sendtrail.domain.health.findings import Finding
from sendtrail.domain.recovery.probing import Probe
from sendtrail.domain.recovery.webhook_check import WebhookState
from sendtrail.infra.consuming.positions import is_stale, read_watermark
from sendtrail.infra.database import Database, transaction
from sendtrail.infra.durations import spell_duration
from sendtrail.infra.installation import read_installation
from sendtrail.infra.invocation import command
from sendtrail.infra.service import WEBHOOK_PATH
from sendtrail.infra.settings import WEBHOOK_SECRET, Settings

_WINDOW, _HOUR, _DAY = timedelta(minutes=5), timedelta(hours=1), timedelta(days=1)
_WEEK = 7 * _DAY
# As in deploy/prometheus/thresholds.yml.
_STEADY_EVENTS, _USUAL_EVENTS = 300, 20
_STEADY_WINDOWS = 9  # of the last 12
_LOOK_AT_THE_WAY = "Check that a gateway runs, and the DNS, certificate and proxy in front of it."


def sync_command(settings: Settings, endpoint: str | None) -> str:
    url = endpoint or f"https://YOUR-HOST{WEBHOOK_PATH}"
    return command("webhook", "sync", url, data_dir=settings.data_dir)


def secret_cure(sync: str) -> str:
    return f"Set {WEBHOOK_SECRET} to what this prints, and restart the services:\n{sync}"


def check_webhook(webhook: WebhookState, settings: Settings) -> Iterator[Finding]:
    sync = sync_command(settings, webhook.endpoint)
    if webhook.enabled:
        yield Finding("webhook", "ok", f"Webhook {webhook.id} is enabled.")
    else:
        detail = "Our webhook is disabled at Resend, so events are lost for good."
        yield Finding("webhook", "failed", detail, sync)
    if webhook.unsubscribed:
        detail = f"Our webhook lacks {', '.join(webhook.unsubscribed)}."
        yield Finding("subscriptions", "failed", detail, sync)
    else:
        yield Finding("subscriptions", "ok", "It has every email, suppression and domain event.")
    if not webhook.secret_held:
        detail = "The webhook's secret was rotated. The old one signs for only 24 hours after that."
        yield Finding("secret", "failed", detail, secret_cure(sync))
    elif webhook.other_secrets:
        yield Finding(
            "secret",
            "warning",
            f"{WEBHOOK_SECRET} holds secrets that are not those of webhook {webhook.id}. Events "
            "that they sign are taken in, but never checked for losses or fetched back.",
            "Remove a secret that was rotated out. "
            "Give each Resend account an installation of its own.",
        )
    else:
        yield Finding("secret", "ok", f"Ours is that of webhook {webhook.id}.")


def last_arrival(db: Database) -> datetime | None:
    """Return when the gateway last took a new event in. Fetched events do not count."""
    query = """
        SELECT received_at FROM sendtrail.events WHERE source = 'webhook'
        ORDER BY received_at DESC LIMIT 1
    """
    with transaction(db):
        row = db.execute(query).fetchone()
    return row[0] if row else None


def check_gateway(probe: Probe | None, arrived_at: datetime | None) -> Finding:
    if not probe or is_stale(probe.at):
        doubt = "The gateway has not been probed lately, which a working reconciler does."
    elif not probe.failing_since:
        return Finding("gateway", "ok", f"The gateway answers at {probe.endpoint}.")
    elif not arrived_at or arrived_at < probe.failing_since:
        return Finding(
            "gateway",
            "failed",
            f"The gateway does not answer at {probe.endpoint}: {probe.error}.",
            f"{_LOOK_AT_THE_WAY} If only Resend can reach that address, "
            "this passes once the next webhook has arrived.",
        )
    else:
        doubt = f"Webhooks have got in at {probe.endpoint}, but our probe does not: {probe.error}."
    if is_stale(arrived_at):
        return Finding("gateway", "unknown", f"{doubt} No webhook came in the last minute.")
    return Finding("gateway", "ok", "The gateway took a webhook in within the last minute.")


def check_silence(db: Database, arrived_at: datetime | None) -> Finding:
    """Judge as the alerts SendtrailSilence and SendtrailLongSilence do."""
    watermark = read_watermark(db, "archiver")
    if not watermark or is_stale(watermark):
        return Finding("arrivals", "unknown", "Without the archiver, arrivals cannot be seen.")
    if not arrived_at:
        return Finding("arrivals", "unknown", "No webhook has arrived yet.")
    if (quiet := watermark - arrived_at) < _WINDOW:
        return Finding("arrivals", "ok", "Webhooks are arriving.")
    silence = f"No webhook has arrived for {spell_duration(quiet - quiet % timedelta(minutes=1))}"
    if reason := _why_unusual(db, arrived_at, quiet):
        return Finding("arrivals", "failed", f"{silence}, though {reason}.", _LOOK_AT_THE_WAY)
    if quiet > _DAY:
        return Finding("arrivals", "warning", f"{silence}.", _LOOK_AT_THE_WAY)
    return Finding("arrivals", "ok", f"{silence}, which is not unusual here.")


def _why_unusual(db: Database, since: datetime, quiet: timedelta) -> str | None:
    fetched = """
        SELECT FROM sendtrail.events
        WHERE received_at > %(since)s AND created_at > %(since)s AND source = 'fetched' LIMIT 1
    """
    with transaction(db):
        if db.execute(fetched, {"since": since}).rowcount:
            return "Resend has had events for us, which had to be fetched"
    if sum(_have_events(db, since - _HOUR, 12, _WINDOW, _STEADY_EVENTS)) >= _STEADY_WINDOWS:
        return "they came steadily until then"
    hours = min(quiet, _WEEK) // _HOUR
    busy = _have_events(db, since - _DAY - _HOUR, hours + 2, _HOUR, _USUAL_EVENTS)
    # The week before tells a weekend from an outage.
    if read_installation(db).installed_at < since - _WEEK:
        weekly = _have_events(db, since - _WEEK - _HOUR, hours + 2, _HOUR, _USUAL_EVENTS)
        busy = [a and b for a, b in zip(busy, weekly, strict=True)]
    # The hours on either side count too, since a day may start late or end early.
    is_usual = any(all(busy[hour : hour + 3]) for hour in range(hours))
    return "they usually come at this time" if is_usual else None


def _have_events(
    db: Database, start: datetime, spans: int, length: timedelta, least: int
) -> list[bool]:
    """Return, for each of so many spans from the start, whether so many webhooks came in it."""
    query = """
        SELECT EXISTS (
            SELECT FROM sendtrail.events
            WHERE source = 'webhook' AND received_at >= start AND received_at < start + %s
            OFFSET %s)
        FROM unnest(%s::timestamptz[]) AS start ORDER BY start
    """
    starts = [start + number * length for number in range(spans)]
    with transaction(db):
        return [has for (has,) in db.execute(query, [length, least - 1, starts])]
