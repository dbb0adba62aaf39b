"""What all of Resend's endpoints share: errors, bodies and paging."""

from collections.abc import Callable
from itertools import islice
from typing import Any

import msgspec
from aiohttp import web

from sendtrail.sandbox.account import Account
from sendtrail.sandbox.ledger import HasId, Ledger

ACCOUNT = web.AppKey("account", Account)


class RefusalError(Exception):
    def __init__(self, status: int, name: str, message: str) -> None:
        self.status, self.name, self.message = status, name, message


def invalid(message: str) -> RefusalError:
    return RefusalError(422, "validation_error", message)


def answer(body: object, status: int = 200) -> web.Response:
    return web.Response(
        body=msgspec.json.encode(body), status=status, content_type="application/json"
    )


async def read_body[Body](request: web.Request, kind: type[Body]) -> Body:
    return decode(await request.read(), kind)


def decode[Body](body: bytes, kind: type[Body]) -> Body:
    try:
        return msgspec.json.decode(body, type=kind)
    except (RecursionError, ValueError) as error:
        name = "missing_required_field" if "missing required" in str(error) else "validation_error"
        raise RefusalError(422, name, str(error)) from None


def found[Item](item: Item | None, what: str) -> Item:
    if item is None:
        raise RefusalError(404, "not_found", f"{what} not found")
    return item


def listing[Item: HasId](
    request: web.Request,
    ledger: Ledger[Item],
    describe: Callable[[Item], dict[str, Any]],
    *,
    default_limit: int | None = 20,
    only: Callable[[Item], bool] = lambda _: True,
) -> web.Response:
    limit, query = default_limit, request.query
    if "limit" in query:
        if query["limit"] not in map(str, range(1, 101)):
            raise invalid("The `limit` must be between 1 and 100.")
        limit = int(query["limit"])
    if "after" in query and "before" in query:
        raise invalid("Give `after` or `before`, not both.")
    cursor = ledger.get(cursor_id := query.get("after") or query.get("before") or "")
    if cursor_id and not cursor:
        raise invalid("The cursor is not the id of anything in this list.")
    backwards = cursor is not None and "before" in query
    items = filter(only, ledger.newer(cursor) if cursor and backwards else ledger.older(cursor))
    page = [describe(item) for item in islice(items, limit)]
    has_more = next(items, None) is not None
    return answer({"object": "list", "has_more": has_more, "data": page[:: -1 if backwards else 1]})
