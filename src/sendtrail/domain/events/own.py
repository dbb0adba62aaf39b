"""Events that Sendtrail makes itself. They have the envelope of Resend's."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any

import msgspec

from sendtrail.infra.kafka.raw import OwnSource

MESSAGE_PREFIX = "sendtrail.message."
OWN_TYPES = [
    *(MESSAGE_PREFIX + end for end in ("suppressed", "failed", "expired", "canceled", "unknown")),
    *("sendtrail.endpoint.failing", "sendtrail.endpoint.disabled"),
]


@dataclass(frozen=True)
class OwnEvent:
    event_id: str  # derived from what happened, so that a repeat is dropped
    type: str
    tenant: str | None
    data: dict[str, Any]
    source: OwnSource
    created_at: datetime = field(default_factory=partial(datetime.now, UTC))

    def body(self, tenant_tag: str) -> bytes:
        tags = self.data.get("tags", {}) | ({tenant_tag: self.tenant} if self.tenant else {})
        data = self.data | {"tags": tags}
        return msgspec.json.encode(
            {"type": self.type, "created_at": spell_time(self.created_at), "data": data}
        )


def spell_time(moment: datetime) -> str:
    """As Resend does in its webhooks."""
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
