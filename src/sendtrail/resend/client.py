"""Paced requests to Resend, with typed answers. Sends go through its SDK instead."""

import time
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

import httpx
import msgspec

from sendtrail.errors import SendtrailError
from sendtrail.infra.backoff import Backoff
from sendtrail.infra.settings import API_KEY, Settings
from sendtrail.infra.text import storable
from sendtrail.resend.rate_limiter import RateLimiter, asked_wait

_TIMEOUT = httpx.Timeout(10)
_READ_RETRIES, _BACKOFF = 4, Backoff(0.5, 4)
_MOST_429S = 5
_BRIEF = 10  # seconds


class Instant(datetime):
    """A time in any of Resend's spellings. msgspec's own reader refuses the offset `+00`."""


class ResendError(SendtrailError):
    def __init__(self, status: int, name: str, message: str) -> None:
        """The status is 0 if no answer came."""
        self.status, self.name = status, name
        self.refuses_key = status in (401, 403) or (status == 400 and "api key" in message.lower())
        cause = f"answered {status} {name}" if status else "did not answer"
        advice = f" Check {API_KEY}: it needs full access." if self.refuses_key else ""
        super().__init__(storable(f"Resend {cause}: {message.rstrip('.')}.{advice}", 500))

    @property
    def is_not_found(self) -> bool:
        return (self.status, self.name) == (404, "not_found")

    @property
    def may_pass(self) -> bool:
        return self.status in (0, 429) or self.status >= 500


class _Problem(msgspec.Struct):
    name: str = "error"
    message: str = "it gave no reason"


def open_http(settings: Settings, timeout: httpx.Timeout) -> httpx.Client:
    url, key = settings.resend_access()
    return httpx.Client(
        base_url=url,
        headers={
            "authorization": f"Bearer {key}",
            "user-agent": f"sendtrail/{version('sendtrail')}",
        },
        timeout=timeout,
        trust_env=url.startswith("https:"),  # A proxy must not see the key in the clear.
    )


class Resend:
    def __init__(self, settings: Settings, limiter: RateLimiter) -> None:
        self._limiter = limiter
        self._http = open_http(settings, _TIMEOUT)
        self._barred_until: dict[tuple[str, str], float] = {}
        self.clock = datetime.now(UTC)  # Resend's, at its last answer, rounded down to a second

    def close(self) -> None:
        self._http.close()

    def get[Answer](self, kind: type[Answer], *path: str, **query: str | int | None) -> Answer:
        """Read, and try again for a few seconds if the failure may pass."""
        given = {name: value for name, value in query.items() if value is not None}
        for retries in range(_READ_RETRIES):
            try:
                return self.call("GET", kind, *path, params=given)
            except ResendError as error:
                if not error.may_pass:
                    raise
            self._limiter.sleep(_BACKOFF.pause(retries))
        return self.call("GET", kind, *path, params=given)

    def call[Answer](self, method: str, kind: type[Answer], *path: str, **request: Any) -> Answer:
        """Make a request. It is repeated only after a brief 429, which means it had no effect."""
        url = "/".join(quote(part, safe="") for part in path)
        kind_of_request = method, path[0]
        if (wait := self._barred_until.get(kind_of_request, 0) - time.monotonic()) > 0:
            raise ResendError(429, "rate_limit_exceeded", f"It asks us to wait {wait:.0f} s more")
        for _ in range(_MOST_429S):
            self._limiter.wait_for_turn()
            try:
                response = self._http.request(method, url, **request)
            except httpx.HTTPError as error:
                raise ResendError(0, "", str(error) or type(error).__name__) from None
            if response.status_code == 429 and (wait := asked_wait(response.headers)) > _BRIEF:
                # Not the limit for each second, so it need not hold up other kinds of request.
                self._barred_until[kind_of_request] = time.monotonic() + wait
                break
            self._limiter.heed(response.status_code, response.headers)
            if response.status_code != 429:
                break
        with suppress(ValueError):
            self.clock = parsedate_to_datetime(response.headers.get("date", "")).astimezone(UTC)
        return _read(response, kind)


def _read[Answer](response: httpx.Response, kind: type[Answer]) -> Answer:
    problem = _Problem()
    try:
        if response.is_success:
            return msgspec.json.decode(response.content, type=kind, dec_hook=_read_instant)
        problem = msgspec.json.decode(response.content, type=_Problem)
    except (RecursionError, ValueError) as error:
        problem = _Problem("unreadable", f"its answer cannot be read ({error})")
    raise ResendError(response.status_code, problem.name, problem.message)


def _read_instant(_kind: type, text: str) -> Instant:
    instant = Instant.fromisoformat(text)
    return instant if instant.tzinfo else instant.replace(tzinfo=UTC)
