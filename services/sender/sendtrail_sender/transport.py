"""One try of a batch, through Resend's SDK, and what its answer means."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

import httpx
import msgspec
import resend
from resend.exceptions import ResendError as SdkError
from resend.http_client import HTTPClient

from sendtrail.domain.sending.batches import Batch
from sendtrail.domain.sending.holds import BreakerCause
from sendtrail.infra.settings import Settings
from sendtrail.infra.text import storable
from sendtrail.resend.client import ResendError, open_http

Trouble = BreakerCause | Literal["rate_limited", "still_running", "key_reused", "domain", "invalid"]

_TIMEOUT = httpx.Timeout(20, connect=5)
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
        try:
            answer = self._http.request(
                method, url, headers=headers, content=msgspec.json.encode(json)
            )
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise SdkError(0, _NEVER_LEFT, str(error) or "no connection", "") from None
        return answer.content, answer.status_code, answer.headers


def configure_sdk(settings: Settings) -> None:
    url, resend.api_key = settings.resend_access()
    resend.api_url = url.rstrip("/")
    resend.default_http_client = _PooledClient(settings)


def try_batch(batch: Batch) -> Accepted | Failure:
    options: Any = {"idempotency_key": batch.id, "batch_validation": "permissive"}
    try:
        return _read(batch, resend.Batch.send(msgspec.json.decode(batch.body), options))
    except SdkError as error:
        return _judge(error)
    except Exception as error:  # The answer was unreadable, so anything may have happened.
        return Failure("unavailable", f"Resend's answer cannot be read: {error}", definite=False)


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
        case _:
            trouble = "unavailable"
    refused = 400 <= status < 500 and status not in (408, 409, 499)
    detail = storable(str(given.message)) if trouble in ("invalid", "domain") else str(error)
    return Failure(trouble, detail, refused or error.name == _NEVER_LEFT, given.headers or {})
