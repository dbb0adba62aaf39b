"""What a Resend account holds."""

import base64
import secrets
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from sendtrail.sandbox.ledger import Ledger


def now() -> datetime:
    return datetime.now(UTC)


def new_id() -> str:
    return str(uuid.uuid4())


def new_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(24)).decode()


def event_time(moment: datetime) -> str:
    """Spell a time as payloads and the event list do."""
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def rest_time(moment: datetime) -> str:
    """Spell a time as most other answers do."""
    return moment.isoformat(" ").removesuffix(":00")


@dataclass(frozen=True, slots=True)
class Webhook:
    """One delivery's id and body."""

    event_id: str
    body: bytes


@dataclass(slots=True)
class Attempt:
    id: str
    http_status_code: int
    response: str
    sent_at: datetime


@dataclass(slots=True)
class Event:
    id: str  # as it is listed
    type: str
    created_at: datetime
    delivery: Webhook
    status: str = "pending"
    next_attempt_at: datetime | None = None
    attempts: list[Attempt] = field(default_factory=list)


@dataclass
class Endpoint:
    """A webhook, in the sense of a subscription."""

    url: str
    types: list[str] | None
    secret: str = field(default_factory=new_secret)
    id: str = field(default_factory=new_id)
    status: str = "enabled"
    created_at: datetime = field(default_factory=now)
    former_secret: tuple[str, datetime] | None = None  # and until when it still signs
    failing_since: datetime | None = None
    events: Ledger[Event] = field(default_factory=Ledger)


@dataclass(slots=True)
class Email:
    request: dict[str, Any]  # with each field of addresses as a list
    id: str = field(default_factory=new_id)
    created_at: datetime = field(default_factory=now)
    scheduled_at: datetime | None = None
    last_event: str = "queued"

    @property
    def message_id(self) -> str:
        return f"<{self.id}@sandbox.example>"


@dataclass
class Domain:
    name: str
    status: str = "verified"
    id: str = field(default_factory=new_id)
    created_at: datetime = field(default_factory=now)


@dataclass
class Suppression:
    email: str
    origin: str
    source_id: str | None = None
    id: str = field(default_factory=new_id)
    created_at: datetime = field(default_factory=now)

    def describe(self) -> dict[str, Any]:
        return vars(self) | {"created_at": event_time(self.created_at)}


@dataclass
class KeyUse:
    id: str  # the idempotency key
    fingerprint: bytes
    result: object = None  # None while the request runs
    used_at: datetime = field(default_factory=now)
