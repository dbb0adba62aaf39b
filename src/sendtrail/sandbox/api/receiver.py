"""A tenant's endpoint, for trying push. It keeps what it receives, and answers as it is told."""

import asyncio
from collections import deque
from datetime import UTC, datetime

import msgspec
from aiohttp import web

from sendtrail.infra.service import SANDBOX_ENDPOINT_PATH
from sendtrail.sandbox.api.common import ACCOUNT, answer, invalid

_KEPT = 1000
_KEPT_BYTES = 64 * 1024


class Received(msgspec.Struct):
    number: int
    at: datetime
    status: int  # that it answered
    headers: dict[str, str]
    body: str


RECEIVED = web.AppKey("received", deque[Received])
routes = web.RouteTableDef()


def add_to(app: web.Application) -> None:
    app[RECEIVED] = deque(maxlen=_KEPT)
    app.add_routes(routes)


@routes.post(SANDBOX_ENDPOINT_PATH)
async def receive(request: web.Request) -> web.Response:
    received, switches = request.app[RECEIVED], request.app[ACCOUNT].switches
    body = (await request.read())[:_KEPT_BYTES].decode(errors="replace")
    headers = {name.lower(): ascii(value)[1:-1] for name, value in request.headers.items()}
    number, status = received[-1].number + 1 if received else 1, switches.endpoint_status
    received.append(Received(number, datetime.now(UTC), status, headers, body))
    await asyncio.sleep(switches.endpoint_latency)
    text = "Received." if status < 300 else "The sandbox's endpoint is set to fail."
    return web.Response(status=status, text=text)


@routes.get("/sandbox/received")
async def list_received(request: web.Request) -> web.Response:
    """List the requests after the one with this number, the oldest first."""
    if not (after := request.query.get("after", "0")).isdecimal() or len(after) > 18:
        raise invalid("`after` must be a number.")
    return answer({"data": [r for r in request.app[RECEIVED] if r.number > int(after)]})
