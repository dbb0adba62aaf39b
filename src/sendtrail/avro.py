"""Events in Avro's single-object encoding: a marker, the schema's fingerprint, the record."""

import io
import json
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from typing import Any, cast

import fastavro
from fastavro.schema import fingerprint, to_parsing_canonical_form

from sendtrail.errors import SendtrailError
from sendtrail.events import Event

SCHEMA = json.loads(files("sendtrail_schemas").joinpath("event.avsc").read_text())
_CANONICAL = to_parsing_canonical_form(SCHEMA)
HEADER = b"\xc3\x01" + bytes.fromhex(fingerprint(_CANONICAL, "CRC-64-AVRO"))

_READER = fastavro.parse_schema(SCHEMA)
# The canonical form gives the same bytes sooner: it has no logical types to look up.
_WRITER = fastavro.parse_schema(json.loads(_CANONICAL))
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def encode(event: Event) -> bytes:
    raw = event.raw
    record = {
        "event_id": raw.event_id,
        "type": event.type,
        "created_at": event.created_at and (event.created_at - _EPOCH) // _MICROSECOND,
        "received_at": (raw.received_at - _EPOCH) // _MICROSECOND,
        "source": raw.source,
        "tenant": event.tenant,
        "email_id": event.email_id,
        "recipients": event.recipients,
        "tags": event.tags,
        "json": raw.body.decode(),
    }
    buffer = io.BytesIO()
    fastavro.schemaless_writer(buffer, _WRITER, record)
    return HEADER + buffer.getvalue()


def decode(value: bytes) -> dict[str, Any]:
    buffer = io.BytesIO(value)
    if buffer.read(len(HEADER)) != HEADER:
        raise SendtrailError("The record is not in Sendtrail's Avro schema.")
    return cast(dict[str, Any], fastavro.schemaless_reader(buffer, _READER))
