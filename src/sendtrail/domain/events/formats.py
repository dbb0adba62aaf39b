"""The two forms that an event takes on a topic.

Avro is in the single-object encoding: a marker, the schema's fingerprint, the record. JSON has the
same fields on one line, with Resend's body as the object `payload`.
"""

import io
import json
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from typing import Any, cast

import fastavro
import msgspec
from confluent_kafka import Message
from fastavro.schema import fingerprint, to_parsing_canonical_form

from sendtrail.domain.events import model as events
from sendtrail.errors import SendtrailError
from sendtrail.infra.settings import Format

SCHEMA = json.loads(files("sendtrail_schemas").joinpath("event.avsc").read_text())
_CANONICAL = to_parsing_canonical_form(SCHEMA)
AVRO_HEADER = b"\xc3\x01" + bytes.fromhex(fingerprint(_CANONICAL, "CRC-64-AVRO"))
REPLAY_HEADER = "ce_replay"

# The canonical form has the same bytes, and is quicker: it has no logical types to look up.
_PLAIN_SCHEMA = fastavro.parse_schema(json.loads(_CANONICAL))
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Event(msgspec.Struct, frozen=True):
    """One of Resend's events, as a subscriber gets it."""

    event_id: str
    type: str
    created_at: datetime | None
    received_at: datetime
    source: str
    tenant: str | None
    email_id: str | None
    recipients: list[str]
    tags: dict[str, str]
    json: str  # Resend's body
    replay_id: str | None = None  # set if an operator's replay brought it

    @property
    def payload(self) -> dict[str, Any]:
        """Resend's body, parsed. What is particular to the type is under `data`."""
        return cast(dict[str, Any], events.decode_json(self.json.encode()))


def _fields(event: events.Event) -> dict[str, Any]:
    return {
        "event_id": event.raw.event_id,
        "type": event.type,
        "created_at": event.created_at,
        "received_at": event.raw.received_at,
        "source": event.raw.source,
        "tenant": event.tenant,
        "email_id": event.email_id,
        "recipients": event.recipients,
        "tags": event.tags,
    }


def _encode_avro(event: events.Event) -> bytes:
    record = _fields(event)
    record["created_at"] = event.created_at and (event.created_at - _EPOCH) // _MICROSECOND
    record["received_at"] = (event.raw.received_at - _EPOCH) // _MICROSECOND
    record["json"] = event.raw.body.decode()
    buffer = io.BytesIO()
    fastavro.schemaless_writer(buffer, _PLAIN_SCHEMA, record)
    return AVRO_HEADER + buffer.getvalue()


def _encode_json(event: events.Event) -> bytes:
    # In valid JSON a line break can only be spacing.
    payload = msgspec.Raw(event.raw.body.translate(None, b"\r\n"))
    return msgspec.json.encode(_fields(event) | {"payload": payload})


ENCODERS: dict[Format, Callable[[events.Event], bytes]] = {
    "avro": _encode_avro,
    "json": _encode_json,
}


def format_of(value: bytes) -> Format:
    return "avro" if value.startswith(AVRO_HEADER) else "json"


def _decode_avro(value: bytes, replay_id: str | None) -> Event:
    buffer = io.BytesIO(value)
    buffer.seek(len(AVRO_HEADER))
    record: Any = fastavro.schemaless_reader(buffer, _PLAIN_SCHEMA)
    for name in ("created_at", "received_at"):
        if record[name] is not None:
            record[name] = _EPOCH + record[name] * _MICROSECOND
    return Event(*record.values(), replay_id)  # type: ignore[call-arg]


def decode(value: bytes, replay_id: str | None = None) -> Event:
    """Read a value in either format."""
    try:
        if format_of(value) == "avro":
            return _decode_avro(value, replay_id)
        fields: Any = events.decode_json(value)
        fields |= {"json": json.dumps(fields["payload"]), "replay_id": replay_id}
        return msgspec.convert(fields, Event)
    except (EOFError, LookupError, OverflowError, TypeError, ValueError):
        raise SendtrailError("A record is in neither of Sendtrail's formats.") from None


def decode_record(message: Message) -> Event:
    record: Any = message  # The stubs give headers several shapes.
    replay_id = dict(record.headers() or ()).get(REPLAY_HEADER)
    return decode(record.value() or b"", replay_id and replay_id.decode())
