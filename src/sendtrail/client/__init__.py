"""A client for Sendtrail's HTTP API. It imports neither Kafka's client nor Postgres's."""

from sendtrail.client.client import Client
from sendtrail.client.errors import (
    ApiError,
    AuthorizationError,
    ConflictError,
    CursorExpiredError,
    IdempotencyConflictError,
    InvalidRequestError,
    JourneyNotReadyError,
    NotFoundError,
    UnavailableError,
)
from sendtrail.client.feed import Feed
from sendtrail.client.results import (
    ArchivedEvent,
    Bounce,
    Cancellation,
    Handover,
    Job,
    Message,
    MessageSummary,
    Replay,
    SendResult,
    Suppression,
    Tenant,
    TenantRemoval,
    Timeline,
    TimelineEntry,
)

__all__ = [
    "ApiError",
    "ArchivedEvent",
    "AuthorizationError",
    "Bounce",
    "Cancellation",
    "Client",
    "ConflictError",
    "CursorExpiredError",
    "Feed",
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
    "Suppression",
    "Tenant",
    "TenantRemoval",
    "Timeline",
    "TimelineEntry",
    "UnavailableError",
]
