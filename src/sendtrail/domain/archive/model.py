"""An archived event, as it is shown."""

import base64
from dataclasses import dataclass
from datetime import datetime
from operator import itemgetter
from typing import Any

from sendtrail.domain.archive.store import SUMMARY
from sendtrail.domain.events.model import data_in
from sendtrail.infra.database import Row
from sendtrail.infra.text import storable

_summary = itemgetter(*SUMMARY.split(", "))


@dataclass(frozen=True)
class ArchivedEvent:
    event_id: str
    type: str | None  # None if the body is no readable event
    created_at: datetime | None
    received_at: datetime
    source: str
    tenant: str | None
    email_id: str | None
    recipients: list[str]
    tags: dict[str, str]
    subject: str | None


@dataclass(frozen=True)
class EventWithBody(ArchivedEvent):
    body: str | None  # None if it is not UTF-8, or not for this caller to see

    def raw_body(self) -> bytes | None:
        return None if self.body is None else self.body.encode()


@dataclass(frozen=True)
class EventWithBinaryBody(EventWithBody):
    body_base64: str

    def raw_body(self) -> bytes:
        return base64.b64decode(self.body_base64)


def without_body(row: Row, subject: str | None) -> ArchivedEvent:
    return ArchivedEvent(*_fields(row, subject))


def with_body(row: Row, subject: str | None) -> EventWithBody:
    body = row["body"]
    try:
        return EventWithBody(*_fields(row, subject, None if body is None else body.decode()))
    except UnicodeDecodeError:
        return EventWithBinaryBody(*_fields(row, subject, None, base64.b64encode(body).decode()))


def _fields(row: Row, *more: object) -> tuple[Any, ...]:
    return (*_summary(row), *more)


def subject_in(body: bytes) -> str | None:
    data = data_in(body)
    mail = nested if isinstance(nested := data.get("email"), dict) else data  # as in inbox events
    return storable(subject, 1000) if isinstance(subject := mail.get("subject"), str) else None
