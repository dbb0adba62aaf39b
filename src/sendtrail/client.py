"""A client for the send API."""

import random
import time
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal, Self, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from sendtrail.errors import SendtrailError

_Answer = TypeVar("_Answer")
_NO_ANSWER = (httpx.TimeoutException, httpx.NetworkError, httpx.RemoteProtocolError)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 5.0


class SendResult(msgspec.Struct, frozen=True):
    status: Literal["queued", "duplicate", "suppressed"]
    message_ids: list[str]
    original_status: Literal["queued", "suppressed"] | None = None


class MessageEvent(msgspec.Struct, frozen=True):
    event_id: str
    type: str
    created_at: datetime | None


class Message(msgspec.Struct, frozen=True):
    id: str
    state: str
    reason: str | None
    tenant: str | None
    journey_id: str
    step: int
    recipient: str
    email_id: str | None
    created_at: datetime
    due_at: datetime
    events: list[MessageEvent]
    email: dict[str, Any] | None  # as rendered, for a test key only


class ApiError(SendtrailError):
    """The API's refusal. `code` names its cause."""

    def __init__(self, status: int | None, code: str, message: str) -> None:
        super().__init__(status, code, message)
        self.status, self.code, self.message = status, code, message

    def __str__(self) -> str:
        return f"{self.message} ({self.code})"


class AuthorizationError(ApiError):
    """401 or 403."""


class NotFoundError(ApiError):
    """404."""


class IdempotencyConflictError(ApiError):
    """The key was used with another payload."""


class JourneyNotReadyError(ApiError):
    """The journey is not active, or has no steps."""


class InvalidRequestError(ApiError):
    """400, 413 or 422."""


class UnavailableError(ApiError):
    """No try got a decision. The email may have been accepted: call again with the same key."""


_ERRORS: dict[int | str, type[ApiError]] = {
    **dict.fromkeys((400, 413, 422), InvalidRequestError),
    **dict.fromkeys((401, 403), AuthorizationError),
    **dict.fromkeys((408, 429), UnavailableError),
    404: NotFoundError,
    409: JourneyNotReadyError,
    "idempotency_conflict": IdempotencyConflictError,
}


class _Problem(msgspec.Struct):
    code: str
    message: str


class Client:
    """Retries timeouts, lost connections, 429 and 5xx, for up to `retry_for` seconds."""

    def __init__(
        self, url: str, api_key: str, *, timeout: float = 15, retry_for: float = 60
    ) -> None:
        if not (api_key := api_key.strip()).isascii() or not api_key.isprintable():
            raise SendtrailError("The API key holds a character that no key has.")
        self._retry_for = retry_for
        self._http = httpx.Client(
            base_url=url,
            headers={"authorization": f"Bearer {api_key}", "content-type": "application/json"},
            timeout=timeout,
            trust_env=url.startswith("https:"),  # A proxy must not see the key in the clear.
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def send(
        self,
        trigger_key: str,
        to: str,
        variables: Mapping[str, Any] | None = None,
        *,
        idempotency_key: str,
        tags: Mapping[str, str] | None = None,
        tenant: str | None = None,
    ) -> SendResult:
        body = {
            "trigger_key": trigger_key,
            "to": to,
            "variables": dict(variables or {}),
            "idempotency_key": idempotency_key,
            "tags": dict(tags or {}),
            "tenant": tenant,
        }
        return self._call("POST", "/api/transactional/send", SendResult, msgspec.json.encode(body))

    def message(self, message_id: str) -> Message:
        return self._call("GET", f"/api/messages/{quote(message_id, safe='')}", Message)

    def _call(self, method: str, path: str, kind: type[_Answer], body: bytes = b"") -> _Answer:
        deadline, pause = time.monotonic() + self._retry_for, _FIRST_PAUSE
        while True:
            wait = random.uniform(pause / 2, pause)
            try:
                response = self._http.request(method, path, content=body)
                if (asked := response.headers.get("retry-after", "")).isdecimal():
                    wait = max(wait, int(asked))
                return _read(response, kind)
            except _NO_ANSWER as error:
                failure = UnavailableError(None, "no_answer", str(error) or "No answer came.")
            except UnavailableError as error:
                failure = error
            except httpx.HTTPError as error:
                raise SendtrailError(f"The send API cannot be called: {error}") from None
            if time.monotonic() + wait > deadline:
                raise failure
            time.sleep(wait)
            pause = min(2 * pause, _LONGEST_PAUSE)


def _read(response: httpx.Response, kind: type[_Answer]) -> _Answer:
    status = response.status_code
    try:
        if response.is_success:
            return msgspec.json.decode(response.content, type=kind)
        problem = msgspec.json.decode(response.content, type=_Problem)
    except ValueError:
        problem = _Problem("unreadable", f"The answer, a {status}, is not the send API's.")
    error = UnavailableError if status >= 500 else _ERRORS.get(problem.code, _ERRORS.get(status))
    raise (error or ApiError)(status, problem.code, problem.message)
