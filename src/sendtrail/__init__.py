"""Sendtrail. Applications need only the names listed here; the modules are for its own services."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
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
_HOMES = {
    "Event": "domain.events.bodies",
    "HandlerFailedError": "subscriber",
    "SendtrailError": "errors",
    "subscribe": "subscriber",
}


def __getattr__(name: str) -> Any:
    # Loaded on use: the command's help and the first install must not need Kafka's client.
    if name not in __all__:
        raise AttributeError(f"module 'sendtrail' has no attribute {name!r}")
    return getattr(import_module(f"sendtrail.{_HOMES.get(name, 'client')}"), name)
