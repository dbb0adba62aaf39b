"""Each way that a request can be turned down. The OpenAPI file lists the same codes."""

STATUSES = {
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


class RefusedError(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code, self.status = code, STATUSES[code]

    def detached(self) -> "RefusedError":
        """Return a copy to keep. A traceback would tie whole requests into a reference cycle."""
        return RefusedError(self.code, str(self))
