"""Taking a person out of an event."""

import json
import re

from msgspec.structs import replace

from sendtrail.events import Event
from sendtrail.raw import RawEvent
from sendtrail.text import normal_address, normal_addresses

PLACEHOLDER = "erased@erased.invalid"
_ADDRESS = re.compile(r"(?<![\w.+%'-])[\w.+%'-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})+")
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')


def addresses_in(event: Event | RawEvent) -> set[str]:
    """Return every address that stands anywhere in the body."""
    if isinstance(event, RawEvent):
        return _found_in(event.body.decode(errors="replace"))
    texts = (json.loads(token) for token in _JSON_STRING.findall(event.raw.body.decode()))
    return {
        *event.recipients,
        *(found for text in texts if "@" in text for found in _found_in(text)),
    }


def without(event: Event | RawEvent, address: str) -> Event | None:
    """Return nothing if the event is that person's alone, or else a redacted one."""
    if isinstance(event, RawEvent) or set(event.recipients) - {PLACEHOLDER} == {address}:
        return None
    if event.type == "email.received" and address in normal_addresses(event.data.get("from")):
        return None

    def redact(text: str) -> str:
        if normal_address(text) == address:
            return PLACEHOLDER  # with its display name
        return _ADDRESS.sub(lambda m: PLACEHOLDER if address in _found_in(m[0]) else m[0], text)

    def redact_token(token: re.Match[str]) -> str:
        text = json.loads(token[0])
        return token[0] if (redacted := redact(text)) == text else json.dumps(redacted)

    body = _JSON_STRING.sub(redact_token, event.raw.body.decode()).encode()
    return replace(
        event,
        raw=replace(event.raw, body=body),
        recipients=[redact(recipient) for recipient in event.recipients],
        tags={name: redact(value) for name, value in event.tags.items()},
    )


def _found_in(text: str) -> set[str]:
    return {normal_address(found.lstrip("'.")) for found in _ADDRESS.findall(text)}
