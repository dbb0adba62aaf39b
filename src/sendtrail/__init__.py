"""Sendtrail. Applications need only the names listed here; the modules are for its own services."""

# The command's help and the first install must not need Kafka's client.
__lazy_modules__ = ["sendtrail.client", "sendtrail.domain.events.bodies", "sendtrail.subscriber"]

from sendtrail.client import (
    ApiError,
    ArchivedEvent,
    AuthorizationError,
    Bounce,
    Cancellation,
    Client,
    ConflictError,
    CursorExpiredError,
    Feed,
    Handover,
    IdempotencyConflictError,
    InvalidRequestError,
    Job,
    JourneyNotReadyError,
    Message,
    MessageSummary,
    NotFoundError,
    Replay,
    SendResult,
    Suppression,
    SuppressionChange,
    Tenant,
    TenantRemoval,
    Timeline,
    TimelineEntry,
    UnavailableError,
)
from sendtrail.domain.events.bodies import Event
from sendtrail.errors import SendtrailError
from sendtrail.subscriber import HandlerFailedError, subscribe

__all__ = [
    "ApiError",
    "ArchivedEvent",
    "AuthorizationError",
    "Bounce",
    "Cancellation",
    "Client",
    "ConflictError",
    "CursorExpiredError",
    "Event",
    "Feed",
    "HandlerFailedError",
    "Handover",
    "IdempotencyConflictError",
    "InvalidRequestError",
    "Job",
    "JourneyNotReadyError",
    "Message",
    "MessageSummary",
    "NotFoundError",
    "Replay",
    "SendResult",
    "SendtrailError",
    "Suppression",
    "SuppressionChange",
    "Tenant",
    "TenantRemoval",
    "Timeline",
    "TimelineEntry",
    "UnavailableError",
    "subscribe",
]
