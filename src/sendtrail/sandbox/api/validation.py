"""Checking an email as Resend does before it takes it."""

from datetime import datetime, timedelta
from typing import Annotated, Any

import msgspec

from sendtrail.domain.addresses.mailboxes import REFUSED_DOMAINS, domain_of, parse_mailbox
from sendtrail.sandbox.account import Account
from sendtrail.sandbox.api.common import RefusalError, decode, invalid
from sendtrail.sandbox.model import Email, now

_Addresses = str | Annotated[list[str], msgspec.Meta(max_length=50)]
_TagText = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9_-]{1,256}\Z")]
Instant = Annotated[datetime, msgspec.Meta(tz=True)]


class _Tag(msgspec.Struct):
    name: _TagText
    value: _TagText


class _Request(msgspec.Struct):
    sender: str = msgspec.field(name="from")
    to: _Addresses
    subject: str
    html: str | None = None
    text: str | None = None
    cc: _Addresses | None = None
    bcc: _Addresses | None = None
    reply_to: _Addresses | None = None
    headers: dict[str, str] | None = None
    tags: Annotated[list[_Tag], msgspec.Meta(max_length=75)] | None = None
    scheduled_at: Instant | None = None
    attachments: list[Any] | None = None
    template: Any = None


def read_email(account: Account, body: bytes, *, in_batch: bool = False) -> Email:
    given = decode(body, _Request)
    if given.template:
        raise RefusalError(404, "not_found", "Template not found")
    if not (given.html or given.text):
        raise RefusalError(422, "missing_required_field", "Missing `html` or `text` field.")
    if in_batch and given.attachments:
        raise invalid("A batch cannot have attachments.")
    request = msgspec.to_builtins(given)
    for name in ("to", "cc", "bcc", "reply_to"):
        request[name] = [request[name]] if isinstance(request[name], str) else request[name]
        for address in request[name] or ():
            is_example = _domain_of(address, name) in REFUSED_DOMAINS and name != "reply_to"
            if is_example and account.switches.refuses_example_com:
                raise invalid(f"Invalid `{name}` field. Use a test address at resend.dev.")
    if not request["to"]:
        raise RefusalError(422, "missing_required_field", "Missing `to` field.")
    domain = _domain_of(given.sender, "from")
    verified = [known.name for known in account.domains if known.status == "verified"]
    if domain not in (*verified, "resend.dev"):
        raise RefusalError(403, "validation_error", f"The {domain} domain is not verified.")
    del request["attachments"], request["template"], request["scheduled_at"]
    return Email(request, scheduled_at=given.scheduled_at and within_reach(given.scheduled_at))


def within_reach(scheduled_at: datetime) -> datetime:
    if scheduled_at > now() + timedelta(days=30):
        raise invalid("An email can be scheduled at most 30 days ahead.")
    return scheduled_at


def _domain_of(address: str, field: str) -> str:
    """Unlike us, Resend tidies nothing: it neither writes punycode nor drops what is invisible."""
    bare = address.rpartition("<")[2].removesuffix(">")
    if not bare.isascii():
        raise invalid(f"Invalid `{field}` field. The email address contains non-ASCII characters.")
    try:
        if parse_mailbox(address).address != bare:
            raise ValueError(bare)
    except ValueError:
        raise invalid(f"Invalid `{field}` field. It must be an email address.") from None
    return domain_of(bare)
