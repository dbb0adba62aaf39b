"""Results and errors as HTTP responses."""

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from sendtrail.errors import STATUSES, RefusedError, SendtrailError
from sendtrail.infra.encoding import to_json
from sendtrail.infra.web import DatabaseAwayError

log = structlog.get_logger()

_ROUTING = {
    404: ("not_found", "There is no such path."),
    405: ("method_not_allowed", "The path does not take this method."),
    413: ("too_large", "The body is too large."),
}


def json_response(result: object, status: int) -> web.Response:
    return web.Response(text=to_json(result), status=status, content_type="application/json")


@web.middleware
async def answer_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except RefusedError as refusal:
        return _error(refusal.code, str(refusal))
    except web.HTTPClientError as error:
        return _error(*_ROUTING[error.status])
    except DatabaseAwayError:
        return _error("unavailable", "The database does not answer. Try again.")
    except SendtrailError as error:  # Its message can name our servers.
        log.error("request_failed", error=str(error))
        return _error("unavailable", "Kafka or Resend does not answer as it should. Try again.")
    except Exception:
        log.exception("request_failed")
        return _error("internal_error", "Internal error. The service's log has the cause.")


def _error(code: str, message: str) -> web.Response:
    return json_response({"code": code, "message": message}, STATUSES[code])
