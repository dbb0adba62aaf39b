"""What the event stream tells the sender: whom not to mail, from where, and what has left."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from sendtrail.domain.events.model import Event, UnreadableError, read_event
from sendtrail.domain.events.tags import MESSAGE_TAG
from sendtrail.domain.sending import domains, holds, messages, metrics, recipients, restoring
from sendtrail.domain.sending.domains import DomainUpdate
from sendtrail.domain.sending.states import State
from sendtrail.domain.suppressions import store as suppressions
from sendtrail.domain.suppressions.store import LIFTED, Update
from sendtrail.domain.tenants.tenancy import Tenancy
from sendtrail.infra.consuming.stage import Batch, Stage
from sendtrail.infra.database import Database, transaction
from sendtrail.infra.installation import read_installation
from sendtrail.infra.kafka.raw import RawEvent
from sendtrail.infra.settings import Settings
from sendtrail.infra.text import storable
from sendtrail_sender import first_bodies

# Most events concern other mail, and are not worth parsing.
_OF_INTEREST = re.compile(
    rb'"(?:%s"|email\.bounced"|email\.complained"|suppression\.|domain\.)' % MESSAGE_TAG.encode()
)
_QUOTA_PAUSE = timedelta(minutes=5)
_NEVER_SENT: dict[str, tuple[State, str]] = {
    "email.failed": ("failed", "reason"),
    "email.suppressed": ("suppressed", "type"),
}


class Feedback(Stage):
    name = "sender"
    gather_seconds = 0.5

    def __init__(self, settings: Settings) -> None:
        self._tenancy = Tenancy(settings.tenant_tag)
        self._installed_at = datetime.now(UTC)
        self._dedupe_ttl = settings.dedupe_ttl

    def start(self, db: Database) -> None:
        self._installed_at = read_installation(db).installed_at

    def handle(self, batch: Batch, db: Database) -> None:
        of_interest = [raw for raw in batch.first_copies() if _OF_INTEREST.search(raw.body)]
        with transaction(db, durable=bool(of_interest)):
            seen = first_bodies.note_seen(db, batch)
            unseen = [raw for raw in of_interest if raw.event_id not in seen]
            if events := list(self._read(first_bodies.as_first_received(db, unseen))):
                self._apply(db, events)
            batch.store_positions(db)

    def upkeep(self, db: Database, watermark: datetime) -> None:
        restoring.note_caught_up(db, watermark)
        first_bodies.prune(db, self._dedupe_ttl)

    def _apply(self, db: Database, events: list[Event]) -> None:
        ours = [event for event in events if MESSAGE_TAG in event.tags and event.email_id]
        with messages.changing(db):
            restoring.restore_keys(db, (event.tags for event in ours), self._tenancy.tag)
            suppressions.record(db, filter(None, map(suppression_update, events)))
            updates = [
                _domain_update(event) for event in events if event.type.startswith("domain.")
            ]
            domains.record_domains(db, updates)
            if verified := [domain.name for domain in updates if domain.can_send]:
                messages.release(db, holds.UNVERIFIED, verified)
            _settle_messages(db, ours)

    def _read(self, raws: list[RawEvent]) -> Iterator[Event]:
        for raw in raws:
            try:
                event = read_event(raw, self._tenancy)
            except UnreadableError:
                continue
            # A backfill may lack what undid an old event. Resend's lists stand for that time.
            if raw.source == "webhook" or _happened_at(event) >= self._installed_at:
                yield event


def suppression_update(event: Event) -> Update | None:
    if len(set(event.recipients)) != 1:
        return None  # It does not say which.
    bounce, origin = event.data.get("bounce"), event.data.get("origin")
    match event.type:
        case "email.bounced" if isinstance(bounce, dict):
            if str(bounce.get("type")).strip().lower() not in ("permanent", "hard"):
                return None
            reason = "bounce"
        case "email.complained":
            reason = "complaint"
        case "suppression.added":
            reason = origin if origin in ("bounce", "complaint") else "manual"
        case "suppression.removed":
            reason = LIFTED
        case _:
            return None
    cause = event.caused_by or event.email_id or ""
    return Update(event.recipients[0], _happened_at(event), reason, cause if reason else "")


def _domain_update(event: Event) -> DomainUpdate:
    deleted = {"status": "deleted"} if event.type == "domain.deleted" else {}
    return domains.read_domain(event.data | deleted, _happened_at(event))


def _settle_messages(db: Database, events: list[Event]) -> None:
    messages.note_accepted(db, {event.tags[MESSAGE_TAG]: event.email_id for event in events})
    for event in events:
        if event.type in _NEVER_SENT:
            state, field = _NEVER_SENT[event.type]
            if state == "suppressed" and _has_other_recipients(db, event):
                continue
            details = event.data.get(state)
            reason = storable(str(details.get(field) if isinstance(details, dict) else event.type))
            moved = messages.move(db, [event.tags[MESSAGE_TAG]], ["sent"], state, reason)
            metrics.count_moved(state, moved)
            if (
                moved
                and "quota" in reason
                and datetime.now(UTC) - _happened_at(event) < _QUOTA_PAUSE
            ):
                holds.open_breaker(db, "quota", f"Resend failed an email: {reason}.", _QUOTA_PAUSE)


def _has_other_recipients(db: Database, event: Event) -> bool:
    remaining = recipients.remaining(db, [event.tags[MESSAGE_TAG]])
    return any({*to} - {*event.recipients} for to in remaining.values())


def _happened_at(event: Event) -> datetime:
    """Never after its receipt: a time in the future would override all news until then."""
    return min(event.created_at or event.raw.received_at, event.raw.received_at)
