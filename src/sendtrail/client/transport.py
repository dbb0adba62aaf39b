"""Requests, with their retries, and lists that come a page at a time."""

import json
import random
import time
import uuid
from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import count
from typing import Any
from urllib.parse import quote

import httpx
import msgspec

from sendtrail.client.errors import UnavailableError, error_for
from sendtrail.domain.events.bodies import decode_json
from sendtrail.errors import SendtrailError
from sendtrail.infra.backoff import Backoff

type Fields = Mapping[str, Any]  # One that is None is left out.
_NO_ANSWER = (httpx.TimeoutException, httpx.NetworkError, httpx.RemoteProtocolError)
_BACKOFF = Backoff(0.2, 5)
_PAGE_SIZE = 200


class _Problem(msgspec.Struct):
    code: str
    message: str


class _Page[Answer](msgspec.Struct):
    data: list[Answer]
    next: str | None


def path_of(*segments: str) -> str:
    """Whatever a name holds, it stays one segment."""
    escaped = (quote(segment, safe="") for segment in segments)
    return "/api/v1/" + "/".join(s if s.strip(".") else s.replace(".", "%2E") for s in escaped)


def arguments(variables: Mapping[str, Any], *but: str) -> dict[str, Any]:
    """A method's parameters are named as the API's fields are."""
    return {name: value for name, value in variables.items() if name not in ("self", *but)}


class Transport:
    def __init__(self, url: str, api_key: str, timeout: float, retry_for: float) -> None:
        if not (api_key := api_key.strip()).isascii() or not api_key.isprintable():
            raise SendtrailError("The API key holds a character that no key has.")
        self._timeout, self._retry_for = timeout, retry_for
        self._http = httpx.Client(
            base_url=url,
            headers={"authorization": f"Bearer {api_key}", "content-type": "application/json"},
            timeout=timeout,
            trust_env=url.startswith("https:"),  # A proxy must not see the key in the clear.
        )

    def close(self) -> None:
        self._http.close()

    def get[Answer](self, path: str, kind: type[Answer], query: Fields | None = None) -> Answer:
        return self.call("GET", path, kind, params=_given(query))

    def long_poll[Answer](
        self, path: str, kind: type[Answer], query: Fields, wait: float
    ) -> Answer:
        params = _given({**query, "wait": wait})
        return self.call("GET", path, kind, params=params, timeout=self._timeout + wait)

    def rows[Answer](self, path: str, kind: type[Answer], query: Fields) -> Iterator[Answer]:
        page_kind: Any = _Page.__class_getitem__(kind)  # type: ignore[attr-defined]
        after = None
        while True:
            page = self.get(path, page_kind, {**query, "after": after, "limit": _PAGE_SIZE})
            yield from page.data
            if (after := page.next) is None:
                return

    def change[Answer](
        self,
        method: str,
        path: str,
        kind: type[Answer],
        fields: Fields | None = None,
        idempotency_key: str | None = None,
    ) -> Answer:
        """Every try has the same Idempotency-Key, so the change is made once."""
        key = str(uuid.uuid4()) if idempotency_key is None else idempotency_key
        headers = {b"idempotency-key": key.encode()}
        if method == "DELETE":
            return self.call(method, path, kind, headers=headers, params=_given(fields))
        body = msgspec.json.encode(_given(fields))
        return self.call(method, path, kind, headers=headers, content=body)

    def call[Answer](self, method: str, path: str, kind: type[Answer], **request: Any) -> Answer:
        deadline, retries = time.monotonic() + self._retry_for, count()
        while True:
            wait = _BACKOFF.pause(next(retries)) * random.uniform(0.5, 1)
            try:
                response = self._http.request(method, path, **request)
                if (asked := response.headers.get("retry-after", "")).isdecimal():
                    wait = max(wait, int(asked))
                return _read(response, kind)
            except _NO_ANSWER as error:
                failure = UnavailableError(None, "no_answer", str(error) or "No answer came.")
            except UnavailableError as error:
                failure = error
            except httpx.HTTPError as error:
                raise SendtrailError(f"The API cannot be called: {error}") from None
            if time.monotonic() + wait > deadline:
                raise failure
            time.sleep(wait)


def _given(fields: Fields | None) -> dict[str, Any]:
    return {
        name: value.isoformat() if isinstance(value, datetime) else value
        for name, value in (fields or {}).items()
        if value is not None
    }


def _read[Answer](response: httpx.Response, kind: type[Answer]) -> Answer:
    status = response.status_code
    try:
        if response.is_success:
            return _decode(response.content, kind)
        problem = msgspec.json.decode(response.content, type=_Problem)
    except ValueError:
        problem = _Problem("unreadable", f"The answer, a {status}, is not Sendtrail's.")
    raise error_for(status, problem.code, problem.message)


def _decode[Answer](body: bytes, kind: type[Answer]) -> Answer:
    try:
        return msgspec.json.decode(body, type=kind)
    except ValueError:
        parsed: Any = decode_json(body)  # It takes the valid JSON that msgspec refuses.
        for row in parsed.get("data", ()) if isinstance(parsed, dict) else ():
            if "payload" in row:
                row["payload"] = msgspec.Raw(json.dumps(row["payload"]).encode())
        return msgspec.convert(parsed, kind)
