"""The part of Resend's own API that sends, in Resend's shapes, so that its SDKs work unchanged."""

from functools import partial

import msgspec
from aiohttp import web

from sendtrail.api import responses
from sendtrail.api.requests import read_body
from sendtrail.domain.sending import metrics
from sendtrail.errors import RefusedError
from sendtrail.operations import emails
from sendtrail_sender.accepting import Acceptor
from sendtrail_sender.email_intake import EmailIntake
from sendtrail_sender.email_request import MAX_BATCH_BYTES, NamedError

_NOT_OURS = (
    "Sendtrail answers only POST /emails, POST /emails/batch, GET and PATCH /emails/{id} and "
    "POST /emails/{id}/cancel. For this, use Resend itself at https://api.resend.com."
)
# Resend's status and name for our codes. The others keep their status, as a `validation_error`.
_AS_RESEND = {
    "forbidden": (401, "restricted_api_key"),
    "not_found": (404, "not_found"),
    "idempotency_conflict": (409, "invalid_idempotent_request"),
    "domain_not_verified": (403, "validation_error"),
    "domain_not_allowed": (403, "validation_error"),
    "internal_error": (500, "application_error"),
    "unavailable": (503, "service_unavailable"),
}


class _Rescheduling(msgspec.Struct, forbid_unknown_fields=True):
    scheduled_at: str
    id: str | None = None  # The Python and Go SDKs repeat it.


class EmailApi:
    def __init__(self, acceptor: Acceptor) -> None:
        self._acceptor, self._writers = acceptor, acceptor.writers(EmailIntake)

    def routes(self) -> list[web.RouteDef]:
        email = "/emails/{id:stm_[^/]+|[0-9a-fA-F-]{36}}"
        return [
            web.post("/emails", self._send),
            web.post("/emails/batch", self._send_batch),
            web.get(email, self._get),
            web.patch(email, self._reschedule),
            web.post(f"{email}/cancel", self._cancel),
        ]

    async def _send(self, request: web.Request) -> web.Response:
        answer = await self._acceptor.accept(request, self._writers)
        return _json({"id": answer["message_ids"][0]})

    async def _send_batch(self, request: web.Request) -> web.Response:
        validation = request.headers.get("x-batch-validation", "strict").lower()
        if validation not in ("strict", "permissive"):
            raise RefusedError("invalid_request", "x-batch-validation is strict or permissive.")
        answer = await self._acceptor.accept(request, self._writers, MAX_BATCH_BYTES, validation)
        data = [{"id": message_id} for message_id in answer["message_ids"]]
        errors = [{"index": n, "message": cause} for n, cause in answer.get("rejections", ())]
        is_plain = validation == "strict" and not errors
        return _json({"data": data} if is_plain else {"data": data, "errors": errors})

    async def _get(self, request: web.Request) -> web.Response:
        find = partial(emails.get_email, email_id=request.match_info["id"])
        email = await self._acceptor.run(request, "email:read", find)
        metrics.REQUESTS["read"].inc()
        return _json(email)

    async def _reschedule(self, request: web.Request) -> web.Response:
        try:
            change = msgspec.json.decode(await read_body(request, 4096), type=_Rescheduling)
        except ValueError as error:
            raise RefusedError("invalid_request", f"The request is not valid: {error}.") from None
        move = partial(
            emails.reschedule_email, email_id=request.match_info["id"], time=change.scheduled_at
        )
        return _json(
            {"object": "email", "id": await self._acceptor.run(request, "email:send", move)}
        )

    async def _cancel(self, request: web.Request) -> web.Response:
        end = partial(emails.cancel_email, email_id=request.match_info["id"])
        return _json(
            {"object": "email", "id": await self._acceptor.run(request, "email:send", end)}
        )


def error_response(request: web.Request, refusal: RefusedError, cause: Exception) -> web.Response:
    """Beside Resend's fields it has our own `code`, which is often the more exact."""
    if isinstance(cause, web.HTTPNotFound | web.HTTPMethodNotAllowed):
        refusal = RefusedError("not_found", _NOT_OURS)
    status, name = _AS_RESEND.get(refusal.code, (refusal.status, "validation_error"))
    if isinstance(refusal, NamedError):
        status, name = 400 if refusal.name == "invalid_idempotency_key" else 422, refusal.name
    elif status == 401 and request.headers.get("authorization", "").strip() in ("", "Bearer"):
        name = "missing_api_key"
    response = responses.error_response(refusal)
    response.set_status(status)
    fields = {"statusCode": status, "name": name, "message": str(refusal), "code": refusal.code}
    response.body = msgspec.json.encode(fields)
    return response


def _json(body: object) -> web.Response:
    return responses.json_response(msgspec.json.encode(body), 200)
