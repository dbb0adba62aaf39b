"""Removing a person from everything that Postgres holds."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sendtrail.domain.access import activity
from sendtrail.domain.archive import retention as retention
from sendtrail.domain.erasure.store import note_erasure
from sendtrail.domain.events.addresses import is_mailbox
from sendtrail.domain.gaps.store import erase_recipient
from sendtrail.domain.jobs.runner import Work
from sendtrail.domain.routing.rules import changing_rules
from sendtrail.domain.sending import messages
from sendtrail.domain.sending import retention as message_log
from sendtrail.domain.suppressions import store as suppressions
from sendtrail.errors import SendtrailError
from sendtrail.infra.consuming.positions import read_watermark
from sendtrail.infra.database import Database
from sendtrail.infra.text import normal_address

# An event is dated on receipt, which can be a while before Kafka has it.
_OVERLAP = timedelta(minutes=10)


@dataclass(frozen=True)
class Plan:
    address: str
    event_ids: list[str]
    messages: int
    read_until: datetime | None  # Whatever was received before this has been looked at.


@dataclass(frozen=True)
class Erased:
    events_removed: int
    events_redacted: int
    deliveries: int
    messages: int
    messages_in_flight: int


def plan_erasure(db: Database, given: str) -> Plan:
    if not is_mailbox(given.strip()):
        raise SendtrailError(f"{given!r} is not an email address.")
    address, watermark = normal_address(given), read_watermark(db, "archiver")
    event_ids = retention.mentioning(db, address)
    return Plan(
        address, event_ids, message_log.count_to(db, address), watermark and watermark - _OVERLAP
    )


def erase(db: Database, plan: Plan) -> Erased:
    """Safe to repeat. Once the first step has committed, no service stores or routes the past."""
    address = plan.address
    # Mail and events wait for this step, so it changes only a row or two.
    with changing_rules(db), messages.changing(db):
        note_erasure(db, address)
        suppressions.pseudonymize(db, address)
    removed_messages, in_flight = message_log.erase_recipient(db, address)
    event_ids = {*plan.event_ids, *retention.mentioning(db, address, plan.read_until)}
    removed, redacted = retention.erase(db, address, sorted(event_ids))
    message_log.drop_contents_naming(db, address)
    message_log.pseudonymize_keys_naming(db, address)
    activity.erase_address(db, address)
    return Erased(removed, redacted, erase_recipient(db, address), removed_messages, in_flight)


JOBS: dict[str, Work] = {}
