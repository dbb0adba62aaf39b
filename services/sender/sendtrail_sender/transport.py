"""One try of a batch, through Resend's SDK, and what its answer means."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Literal

import httpx
import msgspec
import resend
from resend.exceptions import ResendError as SdkError
from resend.http_client import HTTPClient

from sendtrail.domain.sending import attachments
from sendtrail.domain.sending.batches import Batch
from sendtrail.domain.sending.holds import BreakerCause
from sendtrail.infra.database import connect
from sendtrail.infra.settings import Settings
from sendtrail.infra.text import storable
from sendtrail.resend.client import ResendError, open_http

Trouble = BreakerCause | Literal["rate_limited", "still_running", "key_reused", "domain", "invalid"]

_TIMEOUT = httpx.Timeout(20, connect=5)
_UPLOAD_TIMEOUT = httpx.Timeout(20, connect=5, read=60)
_NAMED_BY_AN_EMAIL = re.compile("template|topic", re.IGNORECASE)
_NEVER_LEFT = "never_left"


@dataclass(frozen=True)
class Accepted:
    email_ids: dict[str, str | None]  # by message id
    rejections: dict[str, str]


@dataclass(frozen=True)
class Failure:
    trouble: Trouble
    detail: str
    definite: bool  # This try had no effect.
    headers: Mapping[str, str] = field(default_factory=dict)


class _Id(msgspec.Struct):
    id: str | None = None


class _Rejection(msgspec.Struct):
    index: int
    message: str = "Resend gave no reason."


class _Answer(msgspec.Struct):
    data: list[_Id | None] | None = None
    errors: list[_Rejection] | None = None


@dataclass(frozen=True)
class _Stream:
    size: int
    parts: Iterable[bytes]


class _PooledClient(HTTPClient):
    """Keeps connections open, and spells a batch the same way at every try."""

    def __init__(self, settings: Settings) -> None:
        self._http = open_http(settings, _TIMEOUT)

    def request(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        json: object = None,
        files: object = None,
        data: object = None,
    ) -> tuple[bytes, int, Mapping[str, str]]:
        headers = {**headers, "content-type": "application/json"}
        content: Iterable[bytes] | bytes
        if isinstance(json, dict) and isinstance(stream := json.pop("attachments"), _Stream):
            head = msgspec.json.encode(json).removesuffix(b"}") + b',"attachments":'
            content, timeout = chain([head], stream.parts, [b"}"]), _UPLOAD_TIMEOUT
            headers["content-length"] = str(len(head) + stream.size + 1)
        else:
            content, timeout = msgspec.json.encode(json), _TIMEOUT
        try:
            answer = self._http.request(
                method, url, headers=headers, content=content, timeout=timeout
            )
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise SdkError(0, _NEVER_LEFT, str(error) or "no connection", "") from None
        return answer.content, answer.status_code, answer.headers


def configure_sdk(settings: Settings) -> None:
    url, resend.api_key = settings.resend_access()
    resend.api_url = url.rstrip("/")
    resend.default_http_client = _PooledClient(settings)


def try_batch(batch: Batch, settings: Settings) -> Accepted | Failure:
    options: Any = {"idempotency_key": batch.id, "batch_validation": "permissive"}
    try:
        if batch.is_upload:
            return _upload(batch, settings)
        return _read(batch, resend.Batch.send(msgspec.json.decode(batch.body), options))
    except SdkError as error:
        return _judge(error)
    except Exception as error:  # The answer was unreadable, so anything may have happened.
        return Failure("unavailable", f"Resend's answer cannot be read: {error}", definite=False)


def _upload(batch: Batch, settings: Settings) -> Accepted:
    """Stream the attachments from Postgres, so that only a part of them is in memory at a time."""
    [message_id], email = batch.message_ids, msgspec.json.decode(batch.body)
    with connect(settings) as db:
        size = attachments.stored_size(db, message_id)
        email["attachments"] = _Stream(size, attachments.read_parts(db, message_id))
        return _read(batch, {"data": [resend.Emails.send(email, {"idempotency_key": batch.id})]})


def is_about_the_domain(message: str) -> bool:
    return "not verified" in message.lower()


def _read(batch: Batch, result: object) -> Accepted:
    answer, ids = msgspec.convert(result, _Answer), batch.message_ids
    rejections = {ids[error.index]: storable(error.message) for error in answer.errors or ()}
    accepted = [message_id for message_id in ids if message_id not in rejections]
    # Resend does not say whether `data` keeps a place for each rejected email.
    data = answer.data or []
    found = dict(zip(ids if len(data) == len(ids) else accepted, data, strict=True))
    return Accepted({id_: (found[id_] or _Id()).id for id_ in accepted}, rejections)


def _judge(given: SdkError) -> Failure:
    status = 0
    with suppress(ValueError):
        status = 0 if given.error_type == "HttpClientError" else int(given.code)
    error = ResendError(status, str(given.error_type), str(given.message))
    trouble: Trouble
    match status, error.name:
        case 409, "invalid_idempotent_request":
            trouble = "key_reused"
        case 409, _:
            trouble = "still_running"
        case 429, name:
            trouble = "quota" if "quota" in name else "rate_limited"
        case 403, "email_above_quota":
            trouble = "quota"
        case 403, "validation_error":
            trouble = "domain"
        case _ if error.refuses_key:
            trouble = "key_refused"
        case 400 | 413 | 422, _:
            trouble = "invalid"
        case 404, _ if _NAMED_BY_AN_EMAIL.search(str(given.message)):
            trouble = "invalid"
        case _:
            trouble = "unavailable"
    refused = 400 <= status < 500 and status not in (408, 409, 499)
    detail = storable(str(given.message)) if trouble in ("invalid", "domain") else str(error)
    return Failure(trouble, detail, refused or error.name == _NEVER_LEFT, given.headers or {})
