"""An endpoint, how far it has come, and an event on its way to it."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

import msgspec

from sendtrail.domain.routing.routes import filter_matches
from sendtrail.infra.kafka.topics import Topics

DisabledReason = Literal["requested", "gone", "failing", "removed"]


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    id: str
    tenant: str | None
    route: str | None
    url: str = field(repr=False)  # It may hold a token.
    description: str | None = None
    types: list[str] = field(default_factory=list)
    tags: dict[str, list[str]] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    rate_limit: int | None = None
    ordered: bool = False
    secret: str = field(repr=False)
    old_secret: str | None = field(default=None, repr=False)
    old_secret_until: datetime | None = None
    starts_at: datetime  # Only a replay brings it an event that was received earlier.
    created_at: datetime
    disabled_reason: DisabledReason | None = None
    version: int = 0

    def topic(self, topics: Topics) -> str:
        return topics.of_tenant(self.tenant) if self.tenant else topics.of_route(self.route or "")

    def takes(self, event_type: str, tags: dict[str, str]) -> bool:
        return not (self.types or self.tags) or filter_matches(
            self.types, self.tags, event_type, tags
        )


class Span(msgspec.Struct, frozen=True):
    """The archived events that follow one time of receipt and id, up to another time."""

    after: tuple[datetime, str]
    until: datetime


class Position(msgspec.Struct, frozen=True):
    """An endpoint has yet to get the archive's span, and then its topic from these offsets."""

    topic_id: str | None  # None if the topic was not known
    offsets: dict[int, int]
    # Events that were received before this lie before the offsets. Should Kafka drop what
    # follows them, the archive is read from here.
    watermark: datetime
    span: Span | None = None


@dataclass
class Health:
    last_success_at: datetime | None = None
    failing_since: datetime | None = None  # Each attempt since then has failed.
    last_error: str | None = None
    paused_until: datetime | None = None  # by Retry-After


class Delivery(msgspec.Struct, eq=False, gc=False):
    """One event for one endpoint."""

    event_id: str
    type: str
    received_at: datetime
    body: bytes
    origin: Literal["topic", "archive", "queue", "test"]
    partition: int = 0
    offset: int = 0
    attempts: int = 0  # so far
    first_failed_at: datetime | None = None
