"""The send API. Requests that arrive while one group is being committed form the next."""

import asyncio
from collections.abc import Callable

import msgspec
import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from sendtrail.api.app import mount_api
from sendtrail.api.key_check import KeyCheck
from sendtrail.api.requests import bearer_secret, read_body
from sendtrail.api.responses import error_response, json_response, refusal_for
from sendtrail.domain.access.keys import digest_of
from sendtrail.domain.access.scopes import Scope
from sendtrail.domain.sending import metrics
from sendtrail.errors import RefusedError
from sendtrail.infra.settings import Settings
from sendtrail.infra.web import DatabaseAwayError, DatabaseThreads
from sendtrail.operations.messages import message_for_key
from sendtrail_sender.composing import Rendered
from sendtrail_sender.intake import Answer, Intake, Submission
from sendtrail_sender.openapi import MESSAGE_PATH, SEND_PATH, description
from sendtrail_sender.render_queue import RenderJob, RenderQueue
from sendtrail_sender.request import MAX_BODY_BYTES

log = structlog.get_logger()

_DEADLINE_SECONDS = 10
_LARGEST_GROUP = 200
_MOST_WAITING, _MOST_WAITING_BYTES = 5000, 32 * 1024 * 1024
_RETRY = "Retry with the same idempotency key."
_BUSY = f"Too much is waiting. {_RETRY}"
_AWAY = f"The database does not answer. {_RETRY}"


class Api:
    def __init__(self, settings: Settings, intake: Intake, on_queued: Callable[[], None]) -> None:
        self._intake = intake
        self._on_queued = on_queued
        self._writer, self._reader = DatabaseThreads(settings), DatabaseThreads(settings, 2)
        self._keys, self._renderer = KeyCheck(DatabaseThreads(settings)), RenderQueue()
        self._waiting: list[tuple[Submission, asyncio.Future[Answer]]] = []
        self._waiting_bytes = 0
        self._committer: asyncio.Task[None] | None = None
        self.app = web.Application(middlewares=[_answer_refusals], client_max_size=MAX_BODY_BYTES)
        self.app.router.add_post(SEND_PATH, self._send)
        self.app.router.add_get(MESSAGE_PATH.replace("}", ":[^/]+}"), self._message)
        self.app.router.add_get("/openapi.yaml", _describe)
        self.app.router.add_get("/healthz", _be_healthy)
        mount_api(self.app, settings)

    async def _admit(self, request: web.Request, scope: Scope) -> bytes:
        digest = digest_of(bearer_secret(request))
        await self._keys.require(digest, scope)
        return digest

    async def _send(self, request: web.Request) -> web.Response:
        digest = await self._admit(request, "email:send")
        body = await read_body(request, MAX_BODY_BYTES)
        given = Submission(digest, body, request.headers.get("idempotency-key"))
        rendering = False
        try:
            async with asyncio.timeout(_DEADLINE_SECONDS):
                while isinstance(answer := await self._submit(given), RenderJob | None):
                    if answer:
                        rendering = True
                        contents = await self._renderer.render(answer, len(given.body))
                        given = given._replace(rendered=Rendered(answer.templates, contents))
                        rendering = False
        except TimeoutError:
            raise RefusedError("unavailable", _BUSY if rendering else _AWAY) from None
        if isinstance(answer, RefusedError):
            if answer.code == "unauthorized":
                self._keys.forget(digest)
            return _refuse(answer)
        metrics.REQUESTS[answer["status"]].inc()
        return _json(answer, 202)

    def _submit(self, submission: Submission) -> asyncio.Future[Answer]:
        if len(self._waiting) >= _MOST_WAITING or self._waiting_bytes > _MOST_WAITING_BYTES:
            raise RefusedError("unavailable", _BUSY)
        decided: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._waiting.append((submission, decided))
        self._waiting_bytes += len(submission.body)
        if not self._committer or self._committer.done():
            self._committer = asyncio.create_task(self._commit_groups())
        return decided

    async def _commit_groups(self) -> None:
        while group := self._waiting[:_LARGEST_GROUP]:
            del self._waiting[: len(group)]
            self._waiting_bytes -= sum(len(submission.body) for submission, _ in group)
            group = [entry for entry in group if not entry[1].done()]  # Some have timed out.
            answers = await self._decide([submission for submission, _ in group])
            for (_, decided), answer in zip(group, answers, strict=True):
                if not decided.done():
                    decided.set_result(answer)
            self._on_queued()

    async def _decide(self, submissions: list[Submission]) -> list[Answer]:
        try:
            return await self._writer.run(lambda db: self._intake.decide(db, submissions))
        except DatabaseAwayError:
            return [RefusedError("unavailable", _AWAY)] * len(submissions)
        except Exception:
            if len(submissions) > 1:  # One request's fault must not fail the others.
                return [(await self._decide([submission]))[0] for submission in submissions]
            log.exception("request_failed")
            return [RefusedError("internal_error", f"Internal error. {_RETRY}")] * len(submissions)

    async def _message(self, request: web.Request) -> web.Response:
        digest, message_id = await self._admit(request, "email:read"), request.match_info["id"]
        async with asyncio.timeout(_DEADLINE_SECONDS):
            message = await self._reader.run(lambda db: message_for_key(db, digest, message_id))
        metrics.REQUESTS["read"].inc()
        return _json(message, 200)


@web.middleware
async def _answer_refusals(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Exception as error:
        return _refuse(refusal_for(error, _RETRY), error)


def _refuse(refusal: RefusedError, cause: Exception | None = None) -> web.Response:
    metrics.REQUESTS[refusal.code].inc()
    return error_response(refusal, cause)


def _json(body: object, status: int) -> web.Response:
    return json_response(msgspec.json.encode(body), status)


async def _describe(_: web.Request) -> web.Response:
    return web.Response(body=description(), content_type="application/yaml")


async def _be_healthy(_: web.Request) -> web.Response:
    return web.Response(text="ok\n")
