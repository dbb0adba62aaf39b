"""The sub-application that the sender and the console both mount."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from sendtrail.api import limits
from sendtrail.api.endpoint import PREFIX, Endpoint
from sendtrail.api.endpoints import ENDPOINTS
from sendtrail.api.idempotency import Attempt
from sendtrail.api.key_check import KeyCheck
from sendtrail.api.long_polls import close_feeds
from sendtrail.api.openapi import describe
from sendtrail.api.requests import (
    bearer_secret,
    body_size,
    idempotency_key,
    read_body,
    read_fields,
)
from sendtrail.api.responses import error_response, json_response, refusal_for
from sendtrail.domain.access import answers, keys
from sendtrail.domain.access.keys import ApiKey
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.errors import RefusedError
from sendtrail.infra.database import Database
from sendtrail.infra.encoding import to_json
from sendtrail.infra.settings import Settings
from sendtrail.infra.web import DatabaseAwayError, DatabaseThreads
from sendtrail.operations.caller import Caller, Context
from sendtrail.operations.operation import Operation, Request

_SWEEP_SECONDS = 60.0


def mount_api(
    parent: web.Application, settings: Settings, endpoints: Sequence[Endpoint] = ENDPOINTS
) -> None:
    api, app = _Api(settings, endpoints), web.Application(middlewares=[_answer_errors])
    for endpoint in endpoints:
        path = endpoint.path.replace("}", ":[^/]+}")
        app.router.add_route(endpoint.method, path, partial(api.handle, endpoint))
    app.router.add_get("/openapi.json", api.describe)
    app.cleanup_ctx.append(api.sweeping)
    app.on_shutdown.append(close_feeds)
    parent.add_subapp(PREFIX, app)


class _Api:
    """The event loop only admits requests, since sends share it. Threads do the rest."""

    def __init__(self, settings: Settings, endpoints: Sequence[Endpoint]) -> None:
        self._settings = settings
        self._threads = DatabaseThreads(settings, limits.THREADS)
        self._keys, self._limits = KeyCheck(DatabaseThreads(settings)), limits.Limits()
        self._description = cache(lambda: to_json(describe(endpoints)).encode())
        self._describing = asyncio.Lock()

    async def handle(self, endpoint: Endpoint, http: web.Request) -> web.Response:
        digest = keys.digest_of(bearer_secret(http))
        key = await self._keys.require(digest, endpoint.operation.scope)
        endpoint.operation.check(_caller(key))
        max_bytes = limits.max_body_bytes(key)
        async with self._limits.admit(key, body_size(http, max_bytes)):
            body = await read_body(http, max_bytes)
            if not endpoint.serve:
                return await self._run(key, digest, partial(_answer, endpoint, http, body))

            async def call(operation: Operation[Any, Any], request: Request) -> Any:
                return await self._run(key, digest, lambda context: operation(context, request))

            request = endpoint.request_type.parse(read_fields(endpoint, http, body))
            answer = await endpoint.serve(call, request)
            if not isinstance(answer, bytes):  # which are JSON already
                answer = (await asyncio.to_thread(to_json, answer)).encode()
            return json_response(answer, endpoint.status)

    async def _run[Result](
        self, key: ApiKey, digest: bytes, work: Callable[[Context], Result]
    ) -> Result:
        def run(db: Database) -> Result:
            # Read again, so that revoking a key works at once, even during a long poll.
            if not (current := keys.find_keys(db, [digest]).get(digest)):
                raise RefusedError("unauthorized", "The API key is wrong or revoked.")
            return work(Context(db, self._settings, _caller(current)))

        try:
            async with self._limits.turn(key):
                return await self._threads.run(run)
        except RefusedError as refusal:
            if refusal.code == "unauthorized":
                self._keys.forget(digest)
            raise

    async def describe(self, _: web.Request) -> web.Response:
        async with self._describing:
            return json_response(await asyncio.to_thread(self._description), 200)

    async def sweeping(self, _: web.Application) -> AsyncIterator[None]:
        async def sweep() -> None:
            while True:
                await asyncio.sleep(_SWEEP_SECONDS)
                with suppress(DatabaseAwayError):
                    await self._threads.run(answers.forget_expired)

        task = asyncio.create_task(sweep())
        yield
        task.cancel()


def _caller(key: ApiKey) -> Caller:
    return Caller(key.id, key.scopes, key.tenant or ALL_TENANTS, key.mode)


def _answer(endpoint: Endpoint, http: web.Request, body: bytes, context: Context) -> web.Response:
    """This runs to its end even if the client hangs up, so that its retry finds the answer."""
    fields = read_fields(endpoint, http, body)
    request = endpoint.request_type.parse(fields)
    if not (endpoint.is_change and (key := idempotency_key(http))):
        answer = to_json(endpoint.operation(context, request)).encode()
        return json_response(answer, endpoint.status)
    answer, is_repeat = Attempt(bearer_secret(http), key, endpoint, fields).run(context, request)
    response = json_response(answer, endpoint.status)
    if is_repeat:
        response.headers["Idempotent-Replayed"] = "true"
    return response


@web.middleware
async def _answer_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Exception as error:
        return error_response(refusal_for(error, "Try again."), error)
