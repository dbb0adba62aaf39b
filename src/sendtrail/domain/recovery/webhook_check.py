"""Which webhook is ours, and the store of how it was last seen."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sendtrail.domain.recovery import checkpoint, unprovable
from sendtrail.errors import RefusedError
from sendtrail.infra.database import Database, advisory_lock, database_time, transaction
from sendtrail.infra.installation import read_installation
from sendtrail.infra.settings import WEBHOOK_SECRET, Settings
from sendtrail.infra.text import storable
from sendtrail.resend.client import Resend, ResendError
from sendtrail.resend.webhooks import Webhook, find_ours, get_webhook


class NoWebhookError(RefusedError):
    def __init__(self) -> None:
        super().__init__(
            "conflict", f"No webhook of this Resend account has a secret of {WEBHOOK_SECRET}."
        )


@dataclass(frozen=True)
class WebhookState:
    id: str
    endpoint: str | None  # None until a reconciler of this version has looked
    enabled: bool
    unsubscribed: list[str]
    secret_held: bool
    other_secrets: int  # that we hold beside its own

    @staticmethod
    def of(webhook: Webhook, secrets: list[str]) -> WebhookState:
        others = sum(not webhook.is_signed_by([secret]) for secret in secrets)
        return WebhookState(
            *(webhook.id, storable(webhook.endpoint, 2048), webhook.enabled, webhook.unsubscribed),
            *(others < len(secrets), others),
        )


@dataclass(frozen=True)
class WebhookCheck(WebhookState):
    seen_at: datetime
    ids_match: bool
    unanswered_replays: int


def read_webhook_check(db: Database) -> WebhookCheck | None:
    row = db.execute("""
        SELECT id, endpoint, enabled, unsubscribed, secret_held, other_secrets,
               seen_at, ids_match, unanswered_replays
        FROM sendtrail.webhook
    """).fetchone()
    return WebhookCheck(*row) if row else None


def identify(resend: Resend, secrets: list[str], watched: WebhookCheck | None) -> Webhook | None:
    """Return the webhook whose secret we hold, or else the one that we held it for."""
    known = None
    try:
        known = get_webhook(resend, watched.id) if watched else None
    except ResendError as error:
        if not error.is_not_found:
            raise
    if known and known.is_signed_by(secrets):
        return known
    return next(iter(find_ours(resend, secrets)), known)


def look(db: Database, resend: Resend, settings: Settings, *, may_replace: bool) -> Webhook:
    """Ask Resend for our webhook, and record what it is like now."""
    asked_at = datetime.now(UTC)
    watched = read_webhook_check(db)
    if not (webhook := identify(resend, settings.held_secrets(), watched)):
        raise NoWebhookError
    if watched and watched.id != webhook.id and not may_replace:
        raise RefusedError(
            "conflict",
            f"{WEBHOOK_SECRET} is that of webhook {webhook.id}, but this installation's is "
            f"{watched.id}. To change over, start the reconciler with the new secret.",
        )
    record(db, webhook, settings.held_secrets(), asked_at)
    return webhook


def record(db: Database, webhook: Webhook, secrets: list[str], seen_at: datetime) -> None:
    with transaction(db):
        advisory_lock(db, "webhook")
        before = read_webhook_check(db)
        if before and before.id == webhook.id:
            last_sound = before.seen_at
        else:
            last_sound = _adopt(db, webhook, is_first=not before)
        state = WebhookState.of(webhook, secrets)
        db.execute(
            """
            UPDATE sendtrail.webhook
            SET seen_at = %s, endpoint = %s, enabled = %s, unsubscribed = %s,
                secret_held = coalesce(%s, secret_held), other_secrets = coalesce(%s, other_secrets)
            """,
            [
                *(seen_at, state.endpoint, state.enabled, state.unsubscribed),
                *((state.secret_held, state.other_secrets) if secrets else (None, None)),
            ],
        )
        unprovable.follow(db, "disabled", lasts=not webhook.enabled, since=last_sound)
        unprovable.follow(db, "unsubscribed", lasts=bool(webhook.unsubscribed), since=last_sound)


def note_lapse(db: Database, webhook: Webhook) -> None:
    """Record the faults of a webhook that is about to be mended, if nobody was watching it.

    There is no telling when they began.
    """
    if read_webhook_check(db):
        return  # If this one replaces that, the time until then is unprovable in any case.
    since, now = max(read_installation(db).installed_at, webhook.created_at), database_time(db)
    if not webhook.enabled:
        unprovable.add(db, "disabled", since, now)
    if webhook.unsubscribed:
        unprovable.add(db, "unsubscribed", since, now)


def _adopt(db: Database, webhook: Webhook, *, is_first: bool) -> datetime:
    """Begin to watch a webhook, and return the time from which its list counts."""
    db.execute("DELETE FROM sendtrail.webhook")
    db.execute(
        """
        INSERT INTO sendtrail.webhook (id, seen_at, enabled, unsubscribed, secret_held)
        VALUES (%s, now(), true, '{}', true)
        """,
        [webhook.id],
    )
    if is_first:
        floor = max(read_installation(db).installed_at, webhook.created_at)
    else:
        # Until now the last one may have brought us the same events, under other ids.
        floor = database_time(db)
        unprovable.add(db, "no_webhook", checkpoint.checked_until(db), floor)
    checkpoint.begin_at(db, floor)
    return floor


def note_ids_match(db: Database) -> None:
    if db.execute("UPDATE sendtrail.webhook SET ids_match = true WHERE NOT ids_match").rowcount:
        checkpoint.resume(db)


def note_replay(db: Database, *, arrived: bool) -> None:
    db.execute(
        """
        UPDATE sendtrail.webhook
        SET unanswered_replays = CASE WHEN %s THEN 0 ELSE unanswered_replays + 1 END
        """,
        [arrived],
    )


def take_probe(db: Database, every: timedelta) -> bool:
    """Whether it is time to try again if replays arrive. Only one caller hears yes."""
    query = """
        UPDATE sendtrail.webhook SET probed_at = now()
        WHERE probed_at IS NULL OR probed_at < now() - %s
    """
    return db.execute(query, [every]).rowcount > 0


def allow_probe(db: Database) -> None:
    db.execute("UPDATE sendtrail.webhook SET probed_at = NULL")
