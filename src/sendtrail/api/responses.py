"""Results and errors as HTTP responses, for this API and the send API."""

import json

import structlog
from aiohttp import web

from sendtrail.errors import RefusedError, SendtrailError
from sendtrail.infra.web import DatabaseAwayError

log = structlog.get_logger()

_NO_STORE = {"Cache-Control": "no-store"}
_RETRY_SOON = ("rate_limited", "request_in_progress", "unavailable")


def json_response(body: bytes, status: int) -> web.Response:
    return web.Response(
        body=body, status=status, content_type="application/json", headers=_NO_STORE
    )


def refusal_for(error: Exception, advice: str) -> RefusedError:
    """Say what the client may know of an error. `advice` is for when the fault is ours."""
    match error:
        case RefusedError():
            return error
        case web.HTTPNotFound():
            return RefusedError("not_found", "There is no such path.")
        case web.HTTPMethodNotAllowed():
            return RefusedError("method_not_allowed", "The path does not take this method.")
        case DatabaseAwayError() | TimeoutError():
            return RefusedError("unavailable", f"The database does not answer. {advice}")
        case SendtrailError():  # Its message can name our servers.
            log.error("request_failed", error=str(error))
            return RefusedError("unavailable", f"A call to Kafka or Resend failed. {advice}")
    log.error("request_failed", exc_info=error)
    return RefusedError("internal_error", f"Internal error. {advice}")


def error_response(refusal: RefusedError, cause: Exception | None = None) -> web.Response:
    body = json.dumps({"code": refusal.code, "message": str(refusal)}, separators=(",", ":"))
    response = json_response(body.encode(), refusal.status)
    if isinstance(cause, web.HTTPMethodNotAllowed):
        response.headers["Allow"] = cause.headers["Allow"]
    elif refusal.code == "unauthorized":
        response.headers["WWW-Authenticate"] = "Bearer"
    elif refusal.code in _RETRY_SOON:
        response.headers["Retry-After"] = "1"
    return response
