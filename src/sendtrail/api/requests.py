"""Reading an HTTP request: its key, its body and its fields."""

import asyncio
import re
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec
from aiohttp import web

from sendtrail.api.endpoint import Endpoint
from sendtrail.errors import RefusedError
from sendtrail.infra.service import BODY_SECONDS

MAX_DEPTH = 32
MAX_IDEMPOTENCY_KEY_LENGTH = 256

# In a query an unescaped + arrives as a space, which has no other meaning in these two places.
_OFFSET = re.compile(r"(\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?) (\d\d(?::?\d\d)?)")
_MAILBOX = re.compile(r'[^\s@<>"][^@<>"]*@[^\s@<>"]+')
_ADDRESS_FIELDS = ("address", "recipient", "to")


def bearer_secret(http: web.Request) -> str:
    scheme, _, secret = http.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not secret.strip():
        raise RefusedError("unauthorized", "Give an API key, as `Authorization: Bearer KEY`.")
    return secret.strip()


def body_size(http: web.Request, limit: int) -> int:
    """Return the most that the body can hold, without reading it."""
    if (size := http.content_length) is None:
        return limit if http.body_exists else 0
    if size > limit:
        raise _too_large(limit)
    return size


async def read_body(http: web.Request, limit: int) -> bytes:
    if not body_size(http, limit):
        return b""
    if http.client_max_size != limit:
        http = http.clone(client_max_size=limit)
    try:
        async with asyncio.timeout(BODY_SECONDS):
            return await http.read()
    except web.HTTPRequestEntityTooLarge:
        raise _too_large(limit) from None
    except ConnectionError, TimeoutError, web.RequestPayloadError:
        raise RefusedError("request_timeout", "The body did not arrive in full.") from None


def idempotency_key(http: web.Request) -> str | None:
    given = set(http.headers.getall("idempotency-key", []))
    if not given:
        return None
    key = given.pop()
    if given or not (0 < len(key) <= MAX_IDEMPOTENCY_KEY_LENGTH and key.isprintable()):
        raise _invalid(
            f"Give one Idempotency-Key, of 1 to {MAX_IDEMPOTENCY_KEY_LENGTH} printable characters."
        )
    return key


def read_fields(endpoint: Endpoint, http: web.Request, body: bytes) -> dict[str, Any]:
    """A field in the wrong place is refused, since ignoring a filter would widen a change."""
    if endpoint.has_body and http.query:
        raise _invalid(f"A {endpoint.method} takes its fields in a JSON body, not in the query.")
    in_body = _decode(body)
    if in_body and not endpoint.has_body:
        raise _invalid(f"A {endpoint.method} takes its fields in the query, not in a body.")
    fields = in_body or _read_query(endpoint, http)
    for name, value in http.match_info.items():
        if fields.get(name) not in (None, value):
            raise _invalid(f"`{name}` is given in the path, and again with another value.")
    return fields | dict(http.match_info)


def _decode(body: bytes) -> dict[str, Any]:
    too_deep = f"The body may be nested at most {MAX_DEPTH} deep."
    try:
        fields = msgspec.json.decode(body or b"{}", type=dict[str, Any])
    except RecursionError:
        raise _invalid(too_deep) from None
    except ValueError as error:
        raise RefusedError("invalid_json", f"The body is not a JSON object: {error}.") from None
    level: list[Any] = [fields]
    for _ in range(MAX_DEPTH):
        inside = (v for c in level for v in (c.values() if isinstance(c, dict) else c))
        if not (level := [value for value in inside if isinstance(value, dict | list)]):
            return fields
    raise _invalid(too_deep)


def _read_query(endpoint: Endpoint, http: web.Request) -> dict[str, Any]:
    known, fields = endpoint.request_type.model_fields, dict[str, Any]()
    for name in dict.fromkeys(http.query):
        values = [_with_plus(name, value) for value in http.query.getall(name)]
        if name in known and _is_list(known[name].annotation):
            fields[name] = values
        elif name in known and len(values) > 1:
            raise _invalid(f"`{name}` takes one value, and is given {len(values)} times.")
        else:
            fields[name] = values[0]
    return fields


def _with_plus(name: str, value: str) -> str:
    if name in _ADDRESS_FIELDS and _MAILBOX.fullmatch(value):
        return value.replace(" ", "+")
    return "+".join(time.groups()) if (time := _OFFSET.fullmatch(value)) else value


def _is_list(annotation: Any) -> bool:
    origin = get_origin(annotation)
    return origin in (list, tuple) or (
        origin in (Union, UnionType, Annotated) and any(map(_is_list, get_args(annotation)))
    )


def _too_large(limit: int) -> RefusedError:
    return RefusedError("too_large", f"The body is over {limit // 1024} KiB.")


def _invalid(message: str) -> RefusedError:
    return RefusedError("invalid_request", message)
