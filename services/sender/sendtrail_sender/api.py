"""The sender's port: the send API for journeys, Resend's own send API, and the HTTP API."""

from functools import partial

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from sendtrail.api.app import mount_api
from sendtrail.api.responses import error_response, json_response, refusal_for
from sendtrail.domain.sending import metrics
from sendtrail.infra.settings import Settings
from sendtrail.operations.messages import message_for_key
from sendtrail_sender import email_api
from sendtrail_sender.accepting import Acceptor
from sendtrail_sender.group_commit import RETRY
from sendtrail_sender.intake import Intake
from sendtrail_sender.openapi import MESSAGE_PATH, SEND_PATH, description
from sendtrail_sender.request import MAX_BODY_BYTES


class Api:
    def __init__(self, settings: Settings, acceptor: Acceptor) -> None:
        self._acceptor, self._writers = acceptor, acceptor.writers(Intake)
        self.app = web.Application(middlewares=[_answer_refusals], client_max_size=MAX_BODY_BYTES)
        self.app.router.add_post(SEND_PATH, self._send)
        self.app.router.add_get(MESSAGE_PATH.replace("}", ":[^/]+}"), self._message)
        self.app.router.add_get("/openapi.yaml", _describe)
        self.app.router.add_get("/healthz", _be_healthy)
        self.app.add_routes(email_api.EmailApi(acceptor).routes())
        mount_api(self.app, settings)

    async def _send(self, request: web.Request) -> web.Response:
        answer = await self._acceptor.accept(request, self._writers)
        return json_response(msgspec.json.encode(answer), 202)

    async def _message(self, request: web.Request) -> web.Response:
        find = partial(message_for_key, message_id=request.match_info["id"])
        message = await self._acceptor.run(request, "email:read", find)
        metrics.REQUESTS["read"].inc()
        return json_response(msgspec.json.encode(message), 200)


@web.middleware
async def _answer_refusals(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Exception as error:
        refusal = refusal_for(error, RETRY).detached()
        metrics.REQUESTS[refusal.code].inc()
        if request.path.startswith(("/api/", "/openapi.yaml", "/healthz")):
            return error_response(refusal, error)
        return email_api.error_response(request, refusal, error)


async def _describe(_: web.Request) -> web.Response:
    return web.Response(body=description(), content_type="application/yaml")


async def _be_healthy(_: web.Request) -> web.Response:
    return web.Response(text="ok\n")
