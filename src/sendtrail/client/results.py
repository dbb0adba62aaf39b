"""What the API answers. A field that a later server adds is ignored."""

from datetime import datetime
from typing import Any, Literal

import msgspec


class SendResult(msgspec.Struct, frozen=True):
    status: Literal["queued", "duplicate", "suppressed"]
    message_ids: list[str]
    original_status: Literal["queued", "suppressed"] | None = None


class MessageEvent(msgspec.Struct, frozen=True):
    event_id: str
    type: str
    created_at: datetime | None


class Bounce(msgspec.Struct, frozen=True):
    type: str | None
    sub_type: str | None
    message: str | None


class Message(msgspec.Struct, frozen=True):
    id: str
    state: str
    reason: str | None
    tenant: str | None
    journey_id: str | None
    step: int
    recipient: str
    email_id: str | None
    created_at: datetime
    due_at: datetime
    events: list[MessageEvent]
    email: dict[str, Any] | None  # as rendered, for a test key only
    outcome: str | None = None
    bounce: Bounce | None = None
    recipients: list[str] = []  # of to, cc and bcc
    left_out: list[str] = []  # those that were suppressed, while the others got it


class MessageSummary(msgspec.Struct, frozen=True):
    id: str
    idempotency_key: str
    state: str
    reason: str | None
    outcome: str
    bounce: Bounce | None
    tenant: str | None
    journey_id: str | None
    step: int
    recipient: str
    email_id: str | None
    created_at: datetime
    due_at: datetime


class Cancellation(msgspec.Struct, frozen=True):
    matching: int
    changed: int  # The others had been sent or ended already.


class Tenant(msgspec.Struct, frozen=True):
    name: str
    topic: str
    format: str
    domains: list[str]
    confirmed: bool
    removed: bool
    created_at: datetime
    lag: int | None


class Handover(msgspec.Struct, frozen=True):
    """What a tenant's team needs to read its topic."""

    name: str
    topic: str
    format: str
    kafka: dict[str, str] | None  # None if it has an account already, whose password is not kept
    acls_to_make: list[str]
    notes: list[str]


class PortalLink(msgspec.Struct, frozen=True):
    url: str
    expires_at: datetime


class TenantRemoval(msgspec.Struct, frozen=True):
    name: str
    topic_deleted: bool
    canceled_messages: int


class ArchivedEvent(msgspec.Struct, frozen=True):
    event_id: str
    type: str | None
    created_at: datetime | None
    received_at: datetime
    source: str
    tenant: str | None
    email_id: str | None
    recipients: list[str]
    tags: dict[str, str]
    subject: str | None
    body: str | None = None  # Lists leave it out.
    body_base64: str | None = None  # in place of a body that is not UTF-8


class TimelineEntry(msgspec.Struct, frozen=True):
    at: datetime
    what: str
    recipients: list[str]
    detail: str | None
    event_id: str | None


class Timeline(msgspec.Struct, frozen=True):
    email_id: str | None
    subject: str | None
    sender: str | None
    tenant: str | None
    tags: dict[str, str]
    outcomes: dict[str, str]  # by recipient
    entries: list[TimelineEntry]
    message: MessageSummary | None  # if Sendtrail sent it


class Suppression(msgspec.Struct, frozen=True):
    address: str
    reason: str
    since: datetime
    email_id: str | None


class SuppressionChange(msgspec.Struct, frozen=True):
    changed: int  # 0 if it was so already
    resend_error: str | None  # why Resend's own list was not changed too


class Job(msgspec.Struct, frozen=True):
    id: str
    kind: str
    tenant: str | None
    state: str
    total: int | None
    done: int
    result: dict[str, Any]
    error: str | None
    created_at: datetime
    ended_at: datetime | None


class WithJob(msgspec.Struct):
    job: Job


class Replay(msgspec.Struct, frozen=True):
    replay_id: str
    events: int
    archiver_behind: bool  # If so, the newest events are not in it.
    job: Job
