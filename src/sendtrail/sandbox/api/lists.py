"""The account's domains and suppressions."""

from typing import Annotated, Any

import msgspec
from aiohttp import web

from sendtrail.domain.addresses.normalizing import normal_address
from sendtrail.sandbox.account import Account
from sendtrail.sandbox.api.common import ACCOUNT, answer, found, listing, read_body
from sendtrail.sandbox.model import Domain, Suppression, rest_time

routes = web.RouteTableDef()

_Several = Annotated[list[str], msgspec.Meta(max_length=100)]


class _One(msgspec.Struct):
    email: str


class _Batch(msgspec.Struct):
    emails: _Several = []
    ids: _Several = []


@routes.get("/domains")
async def list_domains(request: web.Request) -> web.Response:
    return listing(request, request.app[ACCOUNT].domains, _describe_domain, default_limit=None)


@routes.get("/suppressions")
async def list_suppressions(request: web.Request) -> web.Response:
    return listing(
        request,
        request.app[ACCOUNT].suppressions,
        _describe,
        only=lambda entry: request.query.get("origin") in (None, entry.origin),
    )


@routes.post("/suppressions")
async def add(request: web.Request) -> web.Response:
    return answer(_add(request.app[ACCOUNT], (await read_body(request, _One)).email), 201)


@routes.post("/suppressions/batch/add")
async def add_several(request: web.Request) -> web.Response:
    batch = await read_body(request, _Batch)
    return answer({"data": [_add(request.app[ACCOUNT], email) for email in batch.emails]})


@routes.post("/suppressions/batch/remove")
async def remove_several(request: web.Request) -> web.Response:
    account, batch = request.app[ACCOUNT], await read_body(request, _Batch)
    entries = (_find(account, name) for name in batch.emails or batch.ids)
    return answer({"data": [_remove(account, entry) for entry in entries if entry]})


@routes.get("/suppressions/{name}")
async def get(request: web.Request) -> web.Response:
    return answer({"object": "suppression", **_describe(_named(request))})


@routes.delete("/suppressions/{name}")
async def remove(request: web.Request) -> web.Response:
    return answer(_remove(request.app[ACCOUNT], _named(request)))


def _add(account: Account, address: str) -> dict[str, Any]:
    return {"object": "suppression", "id": account.suppress(address, "manual").id}


def _remove(account: Account, entry: Suppression) -> dict[str, Any]:
    account.lift(entry)
    return {"object": "suppression", "id": entry.id, "deleted": True}


def _find(account: Account, name: str) -> Suppression | None:
    return account.suppressions.get(name) or account.suppressed.get(normal_address(name))


def _named(request: web.Request) -> Suppression:
    return found(_find(request.app[ACCOUNT], request.match_info["name"]), "Suppression")


def _describe(entry: Suppression) -> dict[str, Any]:
    return entry.describe() | {"created_at": rest_time(entry.created_at)}


def _describe_domain(domain: Domain) -> dict[str, Any]:
    return vars(domain) | {
        "created_at": rest_time(domain.created_at),
        "region": "us-east-1",
        "capabilities": {"sending": "enabled", "receiving": "disabled"},
    }
