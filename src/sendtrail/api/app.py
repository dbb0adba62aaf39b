"""The sub-application that the sender and the console both mount."""

from functools import cache, partial
from types import UnionType
from typing import Any, Union, get_args, get_origin

import msgspec
from aiohttp import web

from sendtrail.api.endpoint import PREFIX, Endpoint
from sendtrail.api.endpoints import ENDPOINTS
from sendtrail.api.openapi import describe
from sendtrail.api.responses import answer_errors, json_response
from sendtrail.domain.access import keys
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.errors import RefusedError
from sendtrail.infra.database import Database
from sendtrail.infra.settings import Settings
from sendtrail.infra.web import DatabaseThreads
from sendtrail.operations.caller import Caller, Context
from sendtrail.operations.operation import Operation, Request

_THREADS = 4


def mount_api(parent: web.Application, settings: Settings) -> None:
    api, app = _Api(settings), web.Application(middlewares=[answer_errors])
    for endpoint in ENDPOINTS:
        path = endpoint.path.replace("}", ":[^/]+}")
        app.router.add_route(endpoint.method, path, partial(api.handle, endpoint))
    app.router.add_get("/openapi.json", _describe)
    parent.add_subapp(PREFIX, app)


class _Api:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._threads = DatabaseThreads(settings, _THREADS)

    async def handle(self, endpoint: Endpoint, http: web.Request) -> web.Response:
        secret = _bearer_secret(http)
        caller = await self._threads.run(lambda db: _caller(db, secret))

        async def call(operation: Operation[Any, Any], request: Request) -> Any:
            return await self._threads.run(
                lambda db: operation(Context(db, self._settings, caller), request)
            )

        fields = await _read_body(http) if endpoint.has_body else _read_query(endpoint, http)
        request = endpoint.request_type.parse(fields | dict(http.match_info))
        serving = (
            endpoint.serve(call, request) if endpoint.serve else call(endpoint.operation, request)
        )
        return json_response(await serving, endpoint.status)


def _bearer_secret(http: web.Request) -> str:
    scheme, _, secret = http.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not secret.strip():
        raise RefusedError("unauthorized", "Give an API key, as `Authorization: Bearer KEY`.")
    return secret.strip()


def _caller(db: Database, secret: str) -> Caller:
    digest = keys.digest_of(secret)
    if not (key := keys.find_keys(db, [digest]).get(digest)):
        raise RefusedError("unauthorized", "The API key is wrong or revoked.")
    return Caller(key.id, key.scopes, key.tenant or ALL_TENANTS, key.mode)


async def _read_body(http: web.Request) -> dict[str, Any]:
    try:
        return msgspec.json.decode(await http.read() or b"{}", type=dict[str, Any])
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise RefusedError("invalid_json", f"The body is not a JSON object: {error}.") from None


def _read_query(endpoint: Endpoint, http: web.Request) -> dict[str, Any]:
    fields, query = endpoint.request_type.model_fields, http.query
    return {
        name: query.getall(name)
        if name in fields and _is_list(fields[name].annotation)
        else query[name]
        for name in query
    }


def _is_list(annotation: Any) -> bool:
    origin = get_origin(annotation)
    return origin is list or (
        origin in (Union, UnionType) and any(map(_is_list, get_args(annotation)))
    )


_description = cache(partial(describe, ENDPOINTS))


async def _describe(_: web.Request) -> web.Response:
    return json_response(_description(), 200)
