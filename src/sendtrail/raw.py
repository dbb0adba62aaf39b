"""The raw topic's records: what the gateway writes and every consumer reads."""

from datetime import UTC, datetime
from typing import Any

import msgspec
from confluent_kafka import Message

from sendtrail.text import storable

MAX_BODY_BYTES = 2 * 1024 * 1024
RECEIVED_AT = "received-at"


class RawEvent(msgspec.Struct, frozen=True, gc=False):
    event_id: str
    body: bytes
    received_at: datetime
    partition: int = 0
    offset: int = 0
    source: str = "webhook"


def time_of_receipt() -> str:
    return datetime.now(UTC).isoformat()


def raw_headers(
    timestamp: str, signature: str, received_at: str
) -> list[tuple[str, str | bytes | None]]:
    return [
        ("svix-timestamp", timestamp),
        ("svix-signature", signature),
        (RECEIVED_AT, received_at),
    ]


def read_raw(message: Message) -> RawEvent:
    """Read any record, even one that the gateway did not write."""
    record: Any = message  # The stubs make every part optional, and headers of several shapes.
    try:
        received_at = datetime.fromisoformat(dict(record.headers())[RECEIVED_AT].decode())
        received_at = received_at.astimezone(UTC)
    except (AttributeError, KeyError, OverflowError, SystemError, TypeError, ValueError):
        received_at = datetime.now(UTC)
    partition, offset = record.partition(), record.offset()
    key = record.key() or b"keyless-%d-%d" % (partition, offset)
    event_id = storable(key.decode(errors="surrogateescape"))
    return RawEvent(event_id, record.value() or b"", received_at, partition, offset)
