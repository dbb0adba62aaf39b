"""The two forms that an event takes on a topic.

Avro is in the single-object encoding: a marker, the schema's fingerprint, the record. JSON has the
same fields on one line, with Resend's body as the object `payload`.
"""

import io
import json
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from typing import Any

import fastavro
import msgspec
from confluent_kafka import Message
from fastavro.schema import fingerprint, to_parsing_canonical_form

from sendtrail.domain.events import model as events
from sendtrail.domain.events.bodies import Event as Event
from sendtrail.domain.events.bodies import JsonEvent, decode_json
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
_UNREADABLE = (EOFError, LookupError, OverflowError, TypeError, ValueError)
_check_json = msgspec.json.Decoder(JsonEvent).decode


class UnreadableRecordError(SendtrailError):
    def __init__(self) -> None:
        super().__init__("A record is in neither of Sendtrail's formats.")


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
    return _json_line(_fields(event), event.raw.body)


def _json_line(fields: dict[str, Any], body: bytes) -> bytes:
    # In valid JSON a line break can only be spacing.
    fields["payload"] = msgspec.Raw(body.replace(b"\r", b"").replace(b"\n", b""))
    return msgspec.json.encode(fields)


ENCODERS: dict[Format, Callable[[events.Event], bytes]] = {
    "avro": _encode_avro,
    "json": _encode_json,
}


def format_of(value: bytes) -> Format:
    return "avro" if value.startswith(AVRO_HEADER) else "json"


def _read_avro(value: bytes) -> dict[str, Any]:
    buffer = io.BytesIO(value)
    buffer.seek(len(AVRO_HEADER))
    record: Any = fastavro.schemaless_reader(buffer, _PLAIN_SCHEMA)
    for name in ("created_at", "received_at"):
        if record[name] is not None:
            record[name] = _EPOCH + record[name] * _MICROSECOND
    return record  # type: ignore[no-any-return]


def decode(value: bytes, replay_id: str | None = None) -> Event:
    """Read a value in either format."""
    try:
        if format_of(value) == "avro":
            return Event(*_read_avro(value).values(), replay_id)  # type: ignore[call-arg]
        fields: Any = decode_json(value)
        fields |= {"json": json.dumps(fields["payload"]), "replay_id": replay_id}
        return msgspec.convert(fields, Event)
    except _UNREADABLE:
        raise UnreadableRecordError from None


def as_json(value: bytes) -> bytes:
    """Return a value of either format in the JSON format, with Resend's body as it was spelled."""
    try:
        if format_of(value) == "avro":
            fields = _read_avro(value)
            return _json_line(fields, fields.pop("json").encode())
        _check_json(value)
    except _UNREADABLE:
        decode(value)  # It is slower, and takes some valid JSON that the quick check does not.
    return value.rstrip()


def replay_id_of(message: Message) -> str | None:
    record: Any = message  # The stubs give headers several shapes.
    replay_id = dict(record.headers() or ()).get(REPLAY_HEADER)
    return replay_id.decode() if replay_id else None


def decode_record(message: Message) -> Event:
    return decode(message.value() or b"", replay_id_of(message))
