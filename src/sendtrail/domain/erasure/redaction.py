"""Taking a person out of an event."""

import json
import re
from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from sendtrail.domain.addresses.mailboxes import is_mailbox
from sendtrail.domain.addresses.normalizing import normal_address, normal_addresses
from sendtrail.domain.erasure.store import erased_among
from sendtrail.domain.events.mentions import (
    JSON_STRING,
    addresses_in_json,
    addresses_in_text,
    replace_address,
)
from sendtrail.domain.events.model import ABOUT_MAIL, Event, read_event
from sendtrail.domain.tenants.tenancy import Tenancy
from sendtrail.infra.database import Database
from sendtrail.infra.kafka.raw import RawEvent

PLACEHOLDER = "erased@erased.invalid"


def leave_erased_out(
    db: Database, events: Sequence[Event | RawEvent], last_erasure: datetime
) -> list[Event | RawEvent | None]:
    """Return what is left of each event. Some tell of the time before an erasure."""
    suspects = {n: addresses_in(e) for n, e in enumerate(events) if _began_before(e, last_erasure)}
    erased = erased_among(db, (address for found in suspects.values() for address in found))
    left: list[Event | RawEvent | None] = list(events)
    for number, found in suspects.items():
        for address in found & erased.keys():
            if (event := left[number]) and _began_before(events[number], erased[address]):
                left[number] = without(event, address)
    return left


def _began_before(event: Event | RawEvent, erased_at: datetime) -> bool:
    if isinstance(event, RawEvent):
        return event.received_at <= erased_at
    if event.type.startswith(ABOUT_MAIL):
        return event.email_created_at <= erased_at
    return min(event.created_at or event.raw.received_at, event.raw.received_at) <= erased_at


def addresses_in(event: Event | RawEvent) -> set[str]:
    """Return every address that stands anywhere in the body."""
    if isinstance(event, RawEvent):
        return addresses_in_text(event.body.decode(errors="replace"))
    return {*event.recipients, *addresses_in_json(event.raw.body.decode())}


def without(event: Event | RawEvent, address: str) -> Event | None:
    """Return nothing if the event is that person's alone, or else a redacted one."""
    if isinstance(event, RawEvent) or set(event.recipients) - {PLACEHOLDER} == {address}:
        return None
    mail = event.data.get("email") if event.type.startswith("inbox.") else event.data
    is_inbound = event.type.endswith("email.received") and isinstance(mail, dict)
    if is_inbound and mail and address in normal_addresses(mail.get("from")):
        return None
    raw = replace(event.raw, body=redact_json(event.raw.body.decode(), address).encode())
    return replace(read_event(raw, Tenancy("")), tenant=event.tenant)


def redact_json(document: str, address: str) -> str:
    def redact_token(token: re.Match[str]) -> str:
        text = json.loads(token[0])
        return token[0] if (redacted := redact(text, address)) == text else json.dumps(redacted)

    return JSON_STRING.sub(redact_token, document)


def redact(text: str, address: str) -> str:
    if "@" in text and normal_address(text) == address and is_mailbox(text):
        return PLACEHOLDER  # with its display name
    return replace_address(text, address, PLACEHOLDER)
