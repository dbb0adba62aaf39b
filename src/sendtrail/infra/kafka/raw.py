"""Records that hold a body as received: those of the raw topic and of the replay topic."""

from datetime import UTC, datetime
from typing import Any, Literal, get_args

import msgspec
from confluent_kafka import Message

from sendtrail.infra.text import storable

MAX_BODY_BYTES = 2 * 1024 * 1024
RECEIVED_AT = "received-at"
_REPLAY = "replay"
_SOURCE = "source"

OwnSource = Literal["sender", "pusher"]  # the service that made an event of Sendtrail's own
# A backfilled event comes from Resend's API like a fetched one, but is routed only by a replay.
Source = Literal["webhook", "fetched", "backfill", OwnSource]
OWN_SOURCES: tuple[OwnSource, ...] = get_args(OwnSource)
_SOURCES: dict[bytes, Source] = {source.encode(): source for source in get_args(Source)}
Headers = list[tuple[str, str | bytes | None]]


class Replayed(msgspec.Struct, frozen=True, gc=False):
    """What a replay asks of the router for one event."""

    replay_id: str
    tenant: str | None = None  # as the archive has it
    # Only if it has never reached a tenant. The name is that of the stored records.
    redrive: bool = msgspec.field(default=False, name="rescue")
    route: str | None = None  # only to this named route
    only_for: str | None = None  # only if it turns out to be this tenant's


class RawEvent(msgspec.Struct, frozen=True, gc=False):
    event_id: str
    body: bytes
    received_at: datetime
    partition: int = 0
    offset: int = 0
    source: Source = "webhook"
    replayed: Replayed | None = None


def time_of_receipt() -> str:
    return datetime.now(UTC).isoformat()


def raw_headers(timestamp: str, signature: str, received_at: str) -> Headers:
    return [
        ("svix-timestamp", timestamp),
        ("svix-signature", signature),
        (RECEIVED_AT, received_at),
    ]


def unsigned_headers(source: Source) -> Headers:
    return [(RECEIVED_AT, time_of_receipt()), (_SOURCE, source)]


def replay_headers(received_at: datetime, source: Source, replayed: Replayed) -> Headers:
    return [
        (RECEIVED_AT, received_at.isoformat()),
        (_SOURCE, source),
        (_REPLAY, msgspec.json.encode(replayed)),
    ]


def read_raw(message: Message) -> RawEvent:
    """Read any record, even one that the gateway did not write."""
    record: Any = message  # The stubs make every part optional, and headers of several shapes.
    replayed = None
    source: Source = "webhook"
    try:
        headers = dict(record.headers())
        if _SOURCE in headers:
            source = _SOURCES[headers[_SOURCE]]
        received_at = datetime.fromisoformat(headers[RECEIVED_AT].decode()).astimezone(UTC)
        if _REPLAY in headers:
            replayed = msgspec.json.decode(headers[_REPLAY], type=Replayed)
    except AttributeError, KeyError, OverflowError, SystemError, TypeError, ValueError:
        received_at = datetime.now(UTC)
    partition, offset = record.partition(), record.offset()
    key = record.key() or b"keyless-%d-%d" % (partition, offset)
    event_id = key.decode(errors="surrogateescape")
    if not replayed:  # A replayed id comes from the archive, and cleaning it again would change it.
        event_id = storable(event_id)
    body = record.value() or b""
    return RawEvent(event_id, body, received_at, partition, offset, source, replayed)
