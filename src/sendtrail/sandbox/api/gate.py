"""What a request must pass first: a user agent, a key, and the rate limit."""

import time
from collections import Counter

from aiohttp import web
from aiohttp.typedefs import Handler

from sendtrail.infra.service import SANDBOX_ENDPOINT_PATH
from sendtrail.sandbox.api.common import ACCOUNT, RefusalError, answer

_ROUTING_ERRORS = {404: "not_found", 405: "method_not_allowed", 413: "validation_error"}


class Gate:
    def __init__(self, key: str) -> None:
        self.keys = {key: "full_access"}  # or sending_access
        self.requests = Counter[str]()  # by method and route, of those let in
        self.refusals: dict[str, tuple[int, str]] = {}  # a status and a name, by the same
        self.rate_limited = 0
        self._second = self._used = 0

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path == SANDBOX_ENDPOINT_PATH:  # It stands in for a tenant, not for Resend.
            return await handler(request)
        if not request.headers.get("user-agent"):
            return web.Response(status=403, text="error code: 1010")
        limits: dict[str, str] = {}
        try:
            self._check_key(request)
            if not request.path.startswith("/sandbox/"):
                self._take_turn(request, limits)
            response = await handler(request)
        except RefusalError as refusal:
            response = _refuse(refusal.status, refusal.name, refusal.message)
        except web.HTTPClientError as error:
            response = _refuse(error.status, _ROUTING_ERRORS[error.status], error.reason)
        except ConnectionError:
            response = web.Response(status=400)  # Nobody is left to read it.
        response.headers.update(limits)
        return response

    def _check_key(self, request: web.Request) -> None:
        sending = request.method == "POST" and request.path in ("/emails", "/emails/batch")
        key = request.headers.get("authorization", "").removeprefix("Bearer").strip()
        if not key:
            raise RefusalError(401, "missing_api_key", "Missing API key in the header.")
        if key not in self.keys:
            raise RefusalError(401 if sending else 400, "validation_error", "API key is invalid")
        if self.keys[key] == "sending_access" and not sending:
            raise RefusalError(401, "restricted_api_key", "This API key can only send emails.")

    def _take_turn(self, request: web.Request, headers: dict[str, str]) -> None:
        limit = request.app[ACCOUNT].switches.rate_limit
        if (second := int(time.monotonic())) != self._second:
            self._second, self._used = second, 0
        self._used += 1
        headers["ratelimit-limit"] = str(limit)
        headers["ratelimit-remaining"] = str(max(0, limit - self._used))
        headers["ratelimit-reset"] = "1"
        if self._used > limit:
            self.rate_limited += 1
            headers["retry-after"] = "1"
            raise RefusalError(429, "rate_limit_exceeded", f"Only {limit} requests a second.")
        route = request.match_info.route.resource
        self.requests[kind := f"{request.method} {route.canonical if route else '?'}"] += 1
        if kind in self.refusals:
            headers["retry-after"] = "600"
            raise RefusalError(*self.refusals[kind], "The sandbox is set to refuse this.")


def _refuse(status: int, name: str, message: str) -> web.Response:
    return answer({"statusCode": status, "name": name, "message": message}, status)
