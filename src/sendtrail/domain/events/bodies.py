"""An event as applications get it. The client imports this, so it needs nothing of Kafka's."""

import json
from datetime import datetime
from typing import Any, NoReturn, cast

import msgspec


class _Fields(msgspec.Struct, frozen=True):
    event_id: str
    type: str
    created_at: datetime | None
    received_at: datetime
    source: str
    tenant: str | None
    email_id: str | None
    recipients: list[str]
    tags: dict[str, str]


class JsonEvent(_Fields, frozen=True):
    """An event in the JSON format, with what the feed may add."""

    payload: msgspec.Raw
    replay_id: str | None = None
    cursor: str = ""


class Event(_Fields, frozen=True):
    """One of Resend's events, as a subscriber gets it."""

    json: str  # Resend's body
    replay_id: str | None = None  # set if an operator's replay brought it

    @property
    def payload(self) -> dict[str, Any]:
        """Resend's body, parsed. What is particular to the type is under `data`."""
        return cast(dict[str, Any], decode_json(self.json.encode()))


def decode_json(body: bytes) -> object:
    try:
        return msgspec.json.decode(body)
    except ValueError:
        # msgspec, three times as fast, refuses some valid JSON: a huge number, or the half of a
        # surrogate pair that a subject cut inside an emoji has. One such field must not condemn it.
        return json.loads(body.decode(), parse_int=float, parse_constant=_refuse_constant)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")
