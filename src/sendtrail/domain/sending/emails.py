"""An email in the form that Resend takes, and the message that carries it through the queue."""

import os
import re
import time
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any

import msgspec

from sendtrail.domain.addresses.mailboxes import domain_of, sendable
from sendtrail.domain.addresses.normalizing import normal_address
from sendtrail.domain.events.tags import MESSAGE_TAG
from sendtrail.domain.sending.attachments import Attachments
from sendtrail.domain.sending.messages import NO_JOURNEY, NO_JOURNEY_WITH_ATTACHMENTS, NewMessage
from sendtrail.domain.sending.states import State

type Email = dict[str, Any]

MAX_MAILBOXES = 50  # in each field
MAX_HEADERS = 100
RECIPIENT_FIELDS = ("to", "cc", "bcc")
_HEADER_NAME = re.compile(r"[!-9;-~]{1,76}")
_LINE_BREAK = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\x85\u2028\u2029]")
# These would get round the checks on who sends and who receives.
_RESERVED_HEADER = re.compile(r"from|sender|return-path|to|cc|bcc|resent-.*", re.IGNORECASE)


# Few senders write all the mail.
_sendable_sender, sender_domain = lru_cache(1024)(sendable), lru_cache(1024)(domain_of)


def read_mailboxes(given: str | Sequence[str] | None, field: str) -> list[str]:
    """Return them as they leave, or raise a ValueError that names the one at fault."""
    listed = [given] if given and isinstance(given, str) else given or []
    if len(listed) > MAX_MAILBOXES:
        raise ValueError(f"`{field}` may have at most {MAX_MAILBOXES} addresses")
    mailboxes: list[str] = []
    try:
        for text in listed:
            mailboxes.append((_sendable_sender if field == "from" else sendable)(text.strip()))
    except ValueError as error:
        place = field if isinstance(given, str) else f"{field}[{len(mailboxes)}]"
        raise ValueError(f"`{place}` must be an email address. {str(error).rstrip('.')}") from None
    return mailboxes


def check_line(text: str, what: str) -> None:
    if _LINE_BREAK.search(text):
        raise ValueError(f"{what} must be one line, with no control character")


def check_headers(headers: Mapping[str, str]) -> None:
    if len(headers) > MAX_HEADERS:
        raise ValueError(f"there may be at most {MAX_HEADERS} `headers`")
    for name, value in headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise ValueError(
                "a name in `headers` must be 1 to 76 ASCII signs, with no space or colon"
            )
        if _RESERVED_HEADER.fullmatch(name):
            raise ValueError(f"`headers` cannot set {name}: use `from`, `to`, `cc` and `bcc`")
        check_line(value, f"the header {name}")


def recipients_of(email: Email) -> list[str]:
    """Return each address once, in its normal form."""
    mailboxes = [mailbox for field in RECIPIENT_FIELDS for mailbox in email.get(field, ())]
    return list(dict.fromkeys(map(normal_address, mailboxes)))


def without(email: Email, addresses: Collection[str]) -> Email:
    """Take recipients out of an email that has others too."""
    to, cc, bcc = (
        [mailbox for mailbox in email.get(field, ()) if normal_address(mailbox) not in addresses]
        for field in RECIPIENT_FIELDS
    )
    # Resend needs a `to`, and blind copies must stay hidden from each other.
    if not to and cc:
        to, cc = cc, []
    elif not to and len(bcc) == 1:
        to, bcc = bcc, []
    elif not to and "from" in email:
        to = [email["from"]]
    fields = email | {"to": to, "cc": cc, "bcc": bcc}
    return {name: value for name, value in fields.items() if value or name not in ("cc", "bcc")}


def new_send_id() -> str:
    """Begins with the time, so that ids sort by it. A message's id adds its step."""
    return f"stm_{time.time_ns() // 1_000_000:012x}{os.urandom(10).hex()}"


def new_message(
    message_id: str,
    email: Email,
    *,
    tags: Mapping[str, str],
    mode: str,
    tenant: str | None,
    idempotency_key: str,
    now: datetime,
    due_at: datetime,
    suppressed: Mapping[str, str],
    attachments: Attachments | None = None,
    journey_id: str | None = None,
    step: int = 1,
    follows: str | None = None,
    expires_at: datetime | None = None,
    variables: str = "{}",
) -> NewMessage:
    """`suppressed` has the reason for each address that is to be left out already."""
    recipients = recipients_of(email)
    left_out = [address for address in recipients if address in suppressed]
    state: State = "queued" if mode == "live" else "recorded"
    reason = None
    if left_out == recipients:
        state, reason, left_out = "suppressed", suppressed[recipients[0]], []
    elif left_out:
        email = without(email, left_out)
    if attachments:
        email = email | {"attachments": attachments.described}
    pairs = [{"name": name, "value": value} for name, value in tags.items()]
    pairs.append({"name": MESSAGE_TAG, "value": message_id})
    is_kept = attachments and state == "queued"
    return NewMessage(
        id=message_id,
        follows=follows,
        step=step,
        mode=mode,
        tenant=tenant,
        idempotency_key=idempotency_key,
        journey_id=journey_id or (NO_JOURNEY_WITH_ATTACHMENTS if attachments else NO_JOURNEY),
        recipient=recipients[0],
        domain=sender_domain(email.get("from", "")),
        state=state,
        reason=reason,
        created_at=now,
        due_at=due_at,
        expires_at=expires_at,
        ended_at=None if state == "queued" else now,
        email=msgspec.json.encode(email | {"tags": pairs}).decode(),
        variables=variables,
        other_recipients=recipients[1:] or None,
        left_out=left_out or None,
        tags=[f"{name}={value}" for name, value in tags.items()],
        attachments=attachments if is_kept else None,
    )
