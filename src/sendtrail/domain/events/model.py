"""Reading a webhook's body.

Any JSON object with a `type` is an event. Every other field is taken if it has the expected
shape and left out if not, since Resend changes its payloads without notice.
"""

from datetime import UTC, datetime
from itertools import islice
from typing import Any

import msgspec

from sendtrail.domain.addresses.normalizing import normal_addresses
from sendtrail.domain.events.bodies import decode_json as decode_json
from sendtrail.domain.events.own import MESSAGE_PREFIX
from sendtrail.domain.tenants.tenancy import Tenancy
from sendtrail.infra.kafka.raw import RawEvent
from sendtrail.infra.text import storable

ABOUT_MAIL = ("email.", MESSAGE_PREFIX)  # how the types begin that have `to`
MAX_DEPTH = 500
MAX_TAGS = 100  # Resend allows 75
_LARGE_BODY_BYTES = 32 * 1024
_OUTLINE_FIELDS = 100
_SUBJECT_FIELDS = ("id", "thread_id", "draft_id", "inbox_id", "email")


class UnreadableError(Exception):
    """The body is no event. The message is the reason, as the dead topic gives it."""


class Event(msgspec.Struct, frozen=True, gc=False):
    raw: RawEvent
    type: str
    created_at: datetime | None
    tenant: str | None
    email_id: str | None
    recipients: list[str]
    tags: dict[str, str]
    data: dict[str, Any]

    @property
    def about(self) -> str:
        """The id of the email, contact, domain or other thing that the event concerns."""
        if self.email_id:
            return self.email_id
        ids = (_text(self.data.get(field)) for field in _SUBJECT_FIELDS)
        return next(filter(None, ids), self.raw.event_id)

    @property
    def caused_by(self) -> str | None:
        """For a suppression, the id of the email that led to it."""
        return _text(self.data.get("source_id")) if self.type.startswith("suppression.") else None

    @property
    def email_created_at(self) -> datetime:
        """When the email was made, as nearly as the event tells, and never in the future."""
        stated = _instant(self.data.get("created_at")) or self.created_at
        return stated if stated and stated < self.raw.received_at else self.raw.received_at


def read_event(raw: RawEvent, tenancy: Tenancy, at: datetime | None = None) -> Event:
    """Read a body, and judge whose it is at its time of receipt, or at the time given."""
    envelope = _parse(raw.body)
    if not isinstance(envelope, dict):
        raise UnreadableError("not_an_object")
    event_type = _text(envelope.get("type"))
    if not event_type:
        raise UnreadableError("no_type")
    data = envelope.get("data")
    if not isinstance(data, dict):
        data = {}
    tags = _tags(data.get("tags"))
    return Event(
        raw,
        event_type,
        _instant(envelope.get("created_at")),
        tenancy.tenant_of(event_type, data, tags, at or raw.received_at),
        _text(data.get("email_id")),
        # Outside email events `to` can be a folder's name, and the address is in `email`.
        normal_addresses(data.get("to" if event_type.startswith(ABOUT_MAIL) else "email")),
        _kept(tags),
        data if len(raw.body) < _LARGE_BODY_BYTES else _outline(data),
    )


def read_if_readable(raw: RawEvent, tenancy: Tenancy) -> Event | RawEvent:
    try:
        return read_event(raw, tenancy)
    except UnreadableError:
        return raw


def data_in(body: bytes) -> dict[str, Any]:
    """Return a body's `data`, or nothing if it has none."""
    try:
        envelope = _parse(body)
    except UnreadableError:
        return {}
    data = envelope.get("data") if isinstance(envelope, dict) else None
    return data if isinstance(data, dict) else {}


def _parse(body: bytes) -> object:
    try:
        value = decode_json(body)
    except UnicodeDecodeError:
        raise UnreadableError("not_utf8") from None
    except ValueError:
        raise UnreadableError("not_json") from None
    except RecursionError:
        raise UnreadableError("too_deep") from None
    # Where recursion ends depends on the caller, and all services must judge a body alike.
    could_be_deep = len(body) > 2 * MAX_DEPTH and body.count(b"[") + body.count(b"{") > MAX_DEPTH
    if could_be_deep and _depth(value) > MAX_DEPTH:
        raise UnreadableError("too_deep")
    return value


def _depth(value: object) -> int:
    depth, level = 0, [value]
    while containers := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [
            child
            for item in containers
            for child in (item.values() if isinstance(item, dict) else item)
        ]
    return depth


def _outline(data: dict[str, Any], levels: int = 2) -> dict[str, Any]:
    """Keep only texts near the top: a batch holds its events, and arrays grow 20-fold as parsed."""
    return {
        name: value if isinstance(value, str) else _outline(value, levels - 1)
        for name, value in islice(data.items(), _OUTLINE_FIELDS)
        if isinstance(value, str) or (levels > 1 and isinstance(value, dict))
    }


def _text(value: object) -> str | None:
    return storable(value) if value and isinstance(value, str) else None


def _instant(value: Any) -> datetime | None:
    try:
        instant = datetime.fromisoformat(value)
        return instant.astimezone(UTC) if instant.tzinfo else instant.replace(tzinfo=UTC)
    except OverflowError, TypeError, ValueError:
        return None


def _tags(value: object) -> dict[str, Any]:
    """Return the tags, with None for a value that is not one text."""
    if isinstance(value, list):
        value = _tags_from_pairs(value)
    if not isinstance(value, dict):
        return {}
    return {
        storable(name): storable(text) if isinstance(text, str) else None
        for name, text in value.items()
    }


def _kept(tags: dict[str, Any]) -> dict[str, str]:
    if len(tags) <= MAX_TAGS and None not in tags.values():
        return tags
    return dict(islice(((n, text) for n, text in tags.items() if text is not None), MAX_TAGS))


def _tags_from_pairs(pairs: list[object]) -> dict[str, object]:
    tags: dict[str, object] = {}
    for pair in pairs:
        if isinstance(pair, dict) and isinstance(name := pair.get("name"), str):
            value = pair.get("value")
            # Two values under one name could mean two tenants, so neither counts.
            tags[name] = value if tags.get(name, value) == value else None
    return tags
