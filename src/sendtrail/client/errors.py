"""What a call raises when the API refuses it, or does not answer."""

from sendtrail.errors import SendtrailError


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


class ConflictError(ApiError):
    """What was asked for does not fit the present state, as canceling a sent message does not."""


class CursorExpiredError(ApiError):
    """The feed cannot go on from the cursor without leaving events out."""


class InvalidRequestError(ApiError):
    """400, 413 or 422."""


class UnavailableError(ApiError):
    """No try got a decision. The call may have taken effect: call again with the same key."""


_ERRORS: dict[int | str, type[ApiError]] = {
    **dict.fromkeys((400, 413, 422), InvalidRequestError),
    **dict.fromkeys((401, 403), AuthorizationError),
    **dict.fromkeys((408, 429), UnavailableError),
    404: NotFoundError,
    409: JourneyNotReadyError,
    "idempotency_conflict": IdempotencyConflictError,
    "conflict": ConflictError,
    "request_interrupted": ConflictError,
    "request_in_progress": UnavailableError,
    "cursor_expired": CursorExpiredError,
}


def error_for(status: int, code: str, message: str) -> ApiError:
    kind = UnavailableError if status >= 500 else _ERRORS.get(code, _ERRORS.get(status, ApiError))
    return kind(status, code, message)
