"""Checking an email as Resend does before it takes it."""

import hashlib
from datetime import datetime, timedelta
from typing import Annotated, Any

import msgspec

from sendtrail.domain.addresses.mailboxes import REFUSED_DOMAINS, domain_of, parse_mailbox
from sendtrail.sandbox.account import Account
from sendtrail.sandbox.api.common import RefusalError, decode, invalid
from sendtrail.sandbox.model import Email, now

_MOST_ATTACHED_BYTES = 30 * 1024 * 1024  # which is 40 MB in base64
_Addresses = str | Annotated[list[str], msgspec.Meta(max_length=50)]
_TagText = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9_-]{1,256}\Z")]
Instant = Annotated[datetime, msgspec.Meta(tz=True)]


class _Tag(msgspec.Struct):
    name: _TagText
    value: _TagText


class _Attachment(msgspec.Struct, omit_defaults=True):
    content: bytes | list[int] | None = None
    path: str | None = None
    filename: str | None = None
    content_type: str | None = None
    content_id: str | None = None


class _Template(msgspec.Struct):
    id: str
    variables: dict[str, Any] = {}


class _Request(msgspec.Struct):
    to: _Addresses
    sender: str | None = msgspec.field(name="from", default=None)
    subject: str | None = None
    html: str | None = None
    text: str | None = None
    cc: _Addresses | None = None
    bcc: _Addresses | None = None
    reply_to: _Addresses | None = None
    headers: dict[str, str] | None = None
    tags: Annotated[list[_Tag], msgspec.Meta(max_length=75)] | None = None
    scheduled_at: Instant | None = None
    attachments: list[_Attachment] | None = None
    template: _Template | None = None
    topic_id: str | None = None


def read_email(account: Account, body: bytes, *, in_batch: bool = False) -> Email:
    given = decode(body, _Request)
    if given.template:
        _fill_in_template(given, given.template)
    if not (given.sender and given.subject):
        raise RefusalError(422, "missing_required_field", "Missing `from` or `subject` field.")
    if not (given.html or given.text):
        raise RefusalError(422, "missing_required_field", "Missing `html` or `text` field.")
    if in_batch and given.attachments:
        raise invalid("A batch cannot have attachments.")
    attachments, given.attachments = _summarise(given.attachments or []), None
    request = msgspec.to_builtins(given) | {"attachments": attachments}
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
    del request["scheduled_at"]
    return Email(request, scheduled_at=given.scheduled_at and within_reach(given.scheduled_at))


def _fill_in_template(given: _Request, template: _Template) -> None:
    """The account has one template, `welcome`, which takes any variables."""
    if given.html or given.text:
        raise invalid("A template cannot be used together with `html` or `text`.")
    if template.id != "welcome":
        raise RefusalError(404, "not_found", "Template not found")
    given.sender = given.sender or "onboarding@resend.dev"
    given.subject = given.subject or "Welcome"
    given.text = "\n".join(["Welcome!", *(f"{n}: {v}" for n, v in template.variables.items())])


def _summarise(attachments: list[_Attachment]) -> list[dict[str, Any]]:
    """Keep a content's size and digest in its place. A `path` is not fetched."""
    summaries = []
    for attachment in attachments:
        try:
            content, attachment.content = bytes(attachment.content or b""), None
        except ValueError:
            raise RefusalError(422, "invalid_attachment", "The content is not bytes.") from None
        if not (content or attachment.path):
            raise RefusalError(422, "invalid_attachment", "Give either `content` or `path`.")
        found = {"size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
        summaries.append(msgspec.to_builtins(attachment) | (found if content else {}))
    if sum(summary.get("size", 0) for summary in summaries) > _MOST_ATTACHED_BYTES:
        raise RefusalError(422, "invalid_attachment", "An email may be at most 40 MB.")
    return summaries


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
