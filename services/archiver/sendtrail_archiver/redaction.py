"""Taking a person out of an event."""

import json
import re

from msgspec.structs import replace

from sendtrail.addresses import is_mailbox
from sendtrail.events import Event
from sendtrail.raw import RawEvent
from sendtrail.text import normal_address, normal_addresses

PLACEHOLDER = "erased@erased.invalid"
# In running text, or in a link.
_ADDRESS = re.compile(r"(?<![\w.+-])(?<!\w')\w[\w.+'-]{0,63}(?:@|%40)[\w-]{1,63}(?:\.[\w-]{1,63})+")
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')


def addresses_in(event: Event | RawEvent) -> set[str]:
    """Return every address that stands anywhere in the body."""
    if isinstance(event, RawEvent):
        return set(map(_normal, _ADDRESS.findall(event.body.decode(errors="replace"))))
    texts = map(json.loads, _JSON_STRING.findall(event.raw.body.decode()))
    return {*event.recipients, *(found for text in texts for found in _found_in(text))}


def without(event: Event | RawEvent, address: str) -> Event | None:
    """Return nothing if the event is that person's alone, or else a redacted one."""
    if isinstance(event, RawEvent) or set(event.recipients) - {PLACEHOLDER} == {address}:
        return None
    mail = event.data.get("email") if event.type.startswith("inbox.") else event.data
    is_inbound = event.type.endswith("email.received") and isinstance(mail, dict)
    if is_inbound and mail and address in normal_addresses(mail.get("from")):
        return None

    def redact_token(token: re.Match[str]) -> str:
        text = json.loads(token[0])
        return token[0] if (redacted := redact(text, address)) == text else json.dumps(redacted)

    body = _JSON_STRING.sub(redact_token, event.raw.body.decode()).encode()
    return replace(
        event,
        raw=replace(event.raw, body=body),
        recipients=[redact(recipient, address) for recipient in event.recipients],
        tags={name: redact(value, address) for name, value in event.tags.items()},
    )


def redact(text: str, address: str) -> str:
    if is_mailbox(text):
        return PLACEHOLDER if normal_address(text) == address else text  # with its display name
    return _ADDRESS.sub(
        lambda found: PLACEHOLDER if _normal(found[0]) == address else found[0], text
    )


def _found_in(text: str) -> set[str]:
    if "@" not in text and "%40" not in text:
        return set()
    return {normal_address(text)} if is_mailbox(text) else set(map(_normal, _ADDRESS.findall(text)))


def _normal(found: str) -> str:
    return normal_address(found.replace("%40", "@"))
