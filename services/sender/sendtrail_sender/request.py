"""Reading a request to send, and the fingerprint that tells whether two are the same."""

import codecs
import hashlib
import json
import re
from contextlib import suppress
from typing import Annotated, Any

import msgspec

from sendtrail.domain.access.keys import ApiKey
from sendtrail.domain.addresses.mailboxes import sendable
from sendtrail.domain.addresses.normalizing import normal_address
from sendtrail.domain.events.tags import check_tag_text, check_tags
from sendtrail.domain.journeys.locales import normal_locale
from sendtrail.domain.sending import emails
from sendtrail.domain.sending.attachments import Attachment, Attachments, read_attachments
from sendtrail.domain.sending.emails import Email
from sendtrail.domain.sending.sends import Identity
from sendtrail.domain.tenants.names import check_tenant_name
from sendtrail.errors import RefusedError
from sendtrail_sender.short_lists import ATTACHMENTS

MAX_BODY_BYTES = 256 * 1024  # besides the attachments
MAX_DEPTH = 20
MAX_KEY_LENGTH = 256

_LIMIT = f"{MAX_BODY_BYTES // 1024} KiB"
_NOT_AN_ADDRESS = "`to` must be one email address."
_QUOTED = re.compile(r'"((?:[^"\\]|\\["\\])*+)"')
_NULL = msgspec.Raw(b"null")
_TagValue = str | int | bool | None
_Empty = Annotated[list[Any], msgspec.Meta(max_length=0)]  # how PHP and Lua write an empty map


class _Tag(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    value: _TagValue


class _Body(msgspec.Struct, forbid_unknown_fields=True):
    trigger_key: str
    to: Any = None
    variables: dict[str, Any] | _Empty | None = None
    idempotency_key: str | int | None = None
    tags: dict[str, _TagValue] | list[_Tag] | None = None
    tenant: str | int | None = None
    locale: str | None = None
    cc: str | list[str] | None = None
    bcc: str | list[str] | None = None
    reply_to: str | list[str] | None = None
    headers: dict[str, str] | _Empty | None = None
    attachments: list[Attachment] | None = None
    send_at: str | None = None


class _Attached(msgspec.Struct):
    attachments: msgspec.Raw = _NULL
    capitalised: msgspec.Raw = msgspec.field(name="Attachments", default=_NULL)


class Options(msgspec.Struct, frozen=True):
    """What a request may add to a journey's emails."""

    locale: str | None
    envelope: Email  # those of `cc`, `bcc`, `reply_to` and `headers` that it has
    attachments: Attachments | None
    send_at: str | None  # It is read only for a new key, since a retry may come after that time.

    def canonical(self) -> dict[str, Any]:
        fields = {
            name: sorted(map(normal_address, value)) if isinstance(value, list) else value
            for name, value in self.envelope.items()
        }
        fields |= {"locale": self.locale, "send_at": self.send_at}
        fields["attachments"] = self.attachments and self.attachments.digest
        return {name: value for name, value in fields.items() if value}


_NO_OPTIONS = Options(None, {}, None, None)


class SendRequest(msgspec.Struct, frozen=True):
    key: ApiKey
    idempotency_key: str
    tenant: str | None
    trigger_key: str
    to: str | RefusedError  # Its refusal waits: the key may be from a time when it was taken.
    recipient: str  # the normal form of `to`
    variables: dict[str, Any]
    tags: dict[str, str]
    fingerprint: bytes
    # Keys are kept for ever, and version 0.1.0 stored these two as the request spelled them.
    literal_key: str
    literal_fingerprint: bytes
    options: Options
    recipients: list[str]  # the normal forms of `to`, `cc` and `bcc`

    @property
    def identities(self) -> list[Identity]:
        mode, tenant = self.key.mode, self.tenant or ""
        return [(self.literal_key, mode, tenant), (self.idempotency_key, mode, tenant)]


_DECODER = msgspec.json.Decoder(_Body)
_FIELDS = {name.replace("_", ""): name for name in _Body.__struct_fields__}


def read_request(
    body: bytes | memoryview, header_key: str | None, key: ApiKey, tenant_tag: str
) -> SendRequest:
    try:
        given = _decode(body)
    except (msgspec.ValidationError, RecursionError) as error:
        raise RefusedError("invalid_request", f"{str(error)[:300]}.") from None
    except ValueError as error:
        raise RefusedError("invalid_json", f"The body is not JSON in UTF-8: {error}.") from None
    if key.tenant and _text(given.tenant) not in (None, key.tenant):
        raise RefusedError("forbidden", "The API key is bound to another tenant.")
    tenant, variables = key.tenant or _text(given.tenant), given.variables or {}
    assert isinstance(variables, dict)
    try:
        if tenant is not None:
            check_tenant_name(tenant)
        idempotency_key = _idempotency_key(in_body := _text(given.idempotency_key), header_key)
        check_tags(tags := _tags(given.tags), tenant_tag)
        canonical, options = _canonical(variables, MAX_DEPTH), _options(given)
    except ValueError as error:
        raise RefusedError("invalid_request", f"The request is not valid: {error}.") from None
    written, trigger_key = _one_address(given.to), given.trigger_key[:200]
    recipient = normal_address(written)
    literal = written.rpartition("<")[2].partition(">")[0].strip().lower()
    # A request with no options keeps the fingerprint that it had before there were any.
    rest = [canonical, tags] if options is _NO_OPTIONS else [canonical, tags, options.canonical()]
    fingerprint = literal_fingerprint = _fingerprint(trigger_key, recipient, *rest)
    if literal != recipient:
        literal_fingerprint = _fingerprint(trigger_key, literal, *rest)
    return SendRequest(
        *(key, idempotency_key, tenant, trigger_key, _sendable(written), recipient),
        *(variables, tags, fingerprint),
        literal_key=in_body or header_key or "",
        literal_fingerprint=literal_fingerprint,
        options=options,
        recipients=[recipient, *emails.recipients_of(options.envelope)],
    )


def _decode(body: bytes | memoryview) -> _Body:
    body = _in_utf_8(body)
    if len(body) > MAX_BODY_BYTES:
        _check_size(body)
    else:
        with suppress(msgspec.ValidationError):
            return _DECODER.decode(body)
    fields = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
    # Serialisers write `triggerKey` or `TriggerKey`, and null for each field that is not set.
    named = [
        (_FIELDS.get(name.replace("_", "").lower(), name), value)
        for name, value in fields.items()
        if value != _NULL
    ]
    if len(fields := dict(named)) < len(named):
        raise msgspec.ValidationError("A field is given twice, in two spellings")
    attached = fields.pop("attachments", None)
    given = _DECODER.decode(msgspec.json.encode(fields))
    if attached is not None:  # They are read where they lie, since they may be 40 MB.
        try:
            given.attachments = ATTACHMENTS.decode(attached)
        except ValueError as error:
            raise msgspec.ValidationError(f"In `attachments`: {error}") from None
    return given


def _in_utf_8(body: bytes | memoryview) -> bytes | memoryview:
    encoding = json.detect_encoding(bytes(body[:4]))
    if encoding == "utf-8":
        return body
    if encoding == "utf-8-sig":
        return memoryview(body)[len(codecs.BOM_UTF8) :]
    if len(body) > MAX_BODY_BYTES:
        raise RefusedError("too_large", f"A body over {_LIMIT} must be in UTF-8.")
    return str(body, encoding).encode()


def _check_size(body: bytes | memoryview) -> None:
    """It builds nothing from the body, which may have millions of fields."""
    attached = msgspec.json.decode(body, type=_Attached)
    sizes = [len(raw) for raw in msgspec.structs.astuple(attached) if raw != _NULL]
    if len(body) - max(sizes, default=0) > MAX_BODY_BYTES:
        message = f"The body is over {_LIMIT}, not counting its attachments."
        raise RefusedError("too_large", message)


def _options(given: _Body) -> Options:
    copies = {"cc": given.cc, "bcc": given.bcc, "reply_to": given.reply_to}
    envelope: Email = {name: emails.read_mailboxes(to, name) for name, to in copies.items() if to}
    if given.headers:
        assert isinstance(given.headers, dict)
        emails.check_headers(given.headers)
        envelope["headers"] = given.headers
    if not (envelope or given.locale or given.attachments or given.send_at):
        return _NO_OPTIONS
    try:
        locale = normal_locale(given.locale) if given.locale else None
    except ValueError as error:
        raise ValueError(f"`locale`: {error}") from None
    return Options(locale, envelope, read_attachments(given.attachments), given.send_at or None)


def _text(value: _TagValue) -> str | None:
    """Go writes an empty string for a field that is not set."""
    if value is None or isinstance(value, str):
        return value or None
    return json.dumps(value)


def _one_address(to: object) -> str:
    """Resend's own clients put even one address in a list."""
    match to:
        case str(address) | [str(address)]:
            return address.strip()
    raise RefusedError("invalid_recipient", _NOT_AN_ADDRESS)


def _sendable(to: str) -> str | RefusedError:
    try:
        return sendable(to)
    except ValueError as error:
        return RefusedError("invalid_recipient", f"{_NOT_AN_ADDRESS} {error}")


def _fingerprint(*payload: object) -> bytes:
    """Stored for ever, so its spelling must never change."""
    return hashlib.sha256(msgspec.json.encode(payload, order="sorted")).digest()


def _idempotency_key(in_body: str | None, in_header: str | None) -> str:
    unquoted = in_header
    if quoted := _QUOTED.fullmatch(in_header or ""):  # as the IETF's draft writes the header
        unquoted = re.sub(r"\\(.)", r"\1", quoted[1])
    if in_body and in_header and in_body not in (in_header, unquoted):
        raise ValueError("`idempotency_key` and the Idempotency-Key header differ")
    key = in_body or unquoted or ""
    if not key.strip():
        raise ValueError("`idempotency_key` is required")
    if len(key) > MAX_KEY_LENGTH or not key.isprintable():
        raise ValueError(f"`idempotency_key` must be at most {MAX_KEY_LENGTH} printable characters")
    return key


def _tags(given: dict[str, _TagValue] | list[_Tag] | None) -> dict[str, str]:
    tags = {tag.name: tag.value for tag in given} if isinstance(given, list) else given or {}
    if len(tags) < len(given or ()):
        raise ValueError("a tag is given twice")
    for name in tags:
        check_tag_text(name, "a tag's name")
    return {name: _text(value) or "" for name, value in tags.items() if value is not None}


def _canonical(value: Any, depth_left: int) -> Any:
    """Spell numbers one way, since a retry may pass through another JSON library."""
    if isinstance(value, dict | list) and not depth_left:
        raise ValueError(f"`variables` may be nested at most {MAX_DEPTH} deep")
    if isinstance(value, dict):
        return {name: _canonical(item, depth_left - 1) for name, item in value.items()}
    if isinstance(value, list):
        return [_canonical(item, depth_left - 1) for item in value]
    if isinstance(value, str) and "\0" in value:
        raise ValueError("a variable holds a NUL character")
    if isinstance(value, float):
        return int(value) if value.is_integer() else msgspec.Raw(repr(value))
    return value
