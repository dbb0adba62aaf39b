"""Errors, and the stable code and HTTP status of each way that a request is turned down."""

SEND_STATUSES = {
    "invalid_json": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "tenant_removed": 403,
    "journey_not_found": 404,
    "not_found": 404,
    "method_not_allowed": 405,
    "request_timeout": 408,
    "idempotency_conflict": 409,
    "journey_not_active": 409,
    "journey_has_no_steps": 409,
    "too_large": 413,
    "invalid_request": 422,
    "invalid_recipient": 422,
    "missing_variable": 422,
    "template_error": 422,
    "domain_not_verified": 422,
    "domain_not_allowed": 422,
    "internal_error": 500,
    "unavailable": 503,
}
STATUSES = SEND_STATUSES | {
    "conflict": 409,
    "request_in_progress": 409,
    "request_interrupted": 409,
    "cursor_expired": 410,
    "rate_limited": 429,
    "timeout": 504,
}


class SendtrailError(Exception):
    """A failure whose message tells the user the cause, and is shown without a traceback."""


class RefusedError(SendtrailError):
    """The request is at fault, not a server.

    The message puts the names of the request's fields in backticks, for each front to respell.
    """

    def __init__(self, code: str, message: str, *, field: str | None = None) -> None:
        super().__init__(message)
        self.code, self.status, self.field = code, STATUSES[code], field

    def detached(self) -> RefusedError:
        """Return a copy to keep. A traceback would tie whole requests into a reference cycle."""
        return RefusedError(self.code, str(self), field=self.field)
