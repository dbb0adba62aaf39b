"""Reading a request to send, and the fingerprint that tells whether two are the same."""

import hashlib
from typing import Any

import msgspec

from sendtrail.addresses import is_mailbox
from sendtrail.text import normal_address
from sendtrail_sender.keys import ApiKey
from sendtrail_sender.refusals import RefusedError
from sendtrail_sender.tags import check_tag_text, check_tags

MAX_BODY_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_KEY_LENGTH = 256


class _Tag(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    value: str


class _Body(msgspec.Struct, forbid_unknown_fields=True):
    trigger_key: str
    to: Any = None
    variables: dict[str, Any] | None = None
    idempotency_key: str | None = None
    tags: dict[str, str] | list[_Tag] | None = None
    tenant: str | None = None


class SendRequest(msgspec.Struct, frozen=True):
    key: ApiKey
    idempotency_key: str
    tenant: str | None
    trigger_key: str
    to: str
    recipient: str  # the normal form of `to`
    variables: dict[str, Any]
    tags: dict[str, str]
    fingerprint: bytes

    @property
    def identity(self) -> tuple[str, str, str]:
        return self.idempotency_key, self.key.mode, self.tenant or ""


_DECODER = msgspec.json.Decoder(_Body)


def read_request(body: bytes, header_key: str | None, key: ApiKey, tenant_tag: str) -> SendRequest:
    try:
        given = _DECODER.decode(body)
    except (msgspec.ValidationError, RecursionError) as error:
        raise RefusedError("invalid_request", f"{str(error)[:300]}.") from None
    except ValueError as error:
        raise RefusedError("invalid_json", f"The body is not JSON in UTF-8: {error}.") from None
    if key.tenant and given.tenant not in (None, key.tenant):
        raise RefusedError("forbidden", "The API key is bound to another tenant.")
    tenant = key.tenant or given.tenant
    try:
        check_tag_text("-" if tenant is None else tenant, "`tenant`")
        idempotency_key = _idempotency_key(given.idempotency_key, header_key)
        check_tags(tags := _tags(given.tags), tenant_tag)
        variables = _canonical(given.variables or {}, MAX_DEPTH)
    except ValueError as error:
        raise RefusedError("invalid_request", f"The request is not valid: {error}.") from None
    if not (isinstance(given.to, str) and is_mailbox(to := given.to.strip())):
        raise RefusedError("invalid_recipient", "`to` must be one email address.")
    recipient, trigger_key = normal_address(to), given.trigger_key[:200]
    return SendRequest(
        *(key, idempotency_key, tenant, trigger_key, to, recipient, given.variables or {}, tags),
        _fingerprint(trigger_key, recipient, variables, tags),
    )


def _fingerprint(*payload: object) -> bytes:
    """Stored for ever, so its spelling must never change."""
    return hashlib.sha256(msgspec.json.encode(payload, order="sorted")).digest()


def _idempotency_key(in_body: str | None, in_header: str | None) -> str:
    if None not in (in_body, in_header) and in_body != in_header:
        raise ValueError("`idempotency_key` and the Idempotency-Key header differ")
    key = in_body or in_header or ""
    if not key.strip():
        raise ValueError("`idempotency_key` is required")
    if len(key) > MAX_KEY_LENGTH or not key.isprintable():
        raise ValueError(f"`idempotency_key` must be at most {MAX_KEY_LENGTH} printable characters")
    return key


def _tags(given: dict[str, str] | list[_Tag] | None) -> dict[str, str]:
    if not isinstance(given, list):
        return given or {}
    if len(tags := {tag.name: tag.value for tag in given}) < len(given):
        raise ValueError("a tag is given twice")
    return tags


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
