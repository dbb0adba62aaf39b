"""The records that the router writes, and what it counts them as."""

from typing import Literal

import msgspec

from sendtrail.domain.events.formats import ENCODERS, REPLAY_HEADER
from sendtrail.domain.events.model import Event
from sendtrail.infra.kafka.raw import OWN_SOURCES, Headers, RawEvent
from sendtrail.infra.kafka.topics import REASON_HEADER, RESPACED_HEADER
from sendtrail_router.destinations import Destination, Obstacle

Result = Literal["routed", "copied", "dead"] | Obstacle
_CONTENT_TYPES = {"avro": b"application/avro", "json": b"application/json"}


class Record(msgspec.Struct, frozen=True, gc=False):
    result: Result
    topic: str
    key: str
    value: bytes
    headers: Headers


def event_record(event: Event, result: Result, to: Destination) -> Record:
    headers: Headers = [
        ("ce_specversion", b"1.0"),
        ("ce_id", event.raw.event_id),
        ("ce_source", b"sendtrail" if event.raw.source in OWN_SOURCES else b"resend"),
        ("ce_type", event.type),
        ("content-type", _CONTENT_TYPES[to.format]),
    ]
    if event.raw.replayed:
        headers.append((REPLAY_HEADER, event.raw.replayed.replay_id))
    if to.format == "json" and _loses_spacing(event.raw.body):
        headers.append((RESPACED_HEADER, b"true"))
    return Record(result, to.topic, event.about, ENCODERS[to.format](event), headers)


def _loses_spacing(body: bytes) -> bool:
    return b"\n" in body or b"\r" in body or body != body.strip()


def unrouted_record(event: Event, obstacle: Obstacle, to: Destination) -> Record:
    record = event_record(event, obstacle, to)
    record.headers.append((REASON_HEADER, obstacle))
    return record


def dead_record(raw: RawEvent, reason: str, topic: str) -> Record:
    return Record("dead", topic, raw.event_id, raw.body, [(REASON_HEADER, reason)])
