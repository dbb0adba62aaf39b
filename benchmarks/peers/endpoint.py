"""A receiver for push, on aiohttp's low-level server. Paths that begin with /hang never answer.

GET returns what has arrived since the last DELETE.
"""

import asyncio
import sys
import time

import uvloop
from aiohttp import web

from sendtrail.infra.connections import MAX_CONNECTIONS
from sendtrail.infra.memory import relax_garbage_collector

arrivals = {}  # by event id. The monotonic clock is the same in each process.


async def answer(request):
    if request.method == "GET":
        return web.json_response(arrivals if request.path == "/arrivals" else len(arrivals))
    if request.method == "DELETE":
        arrivals.clear()
        return web.Response()
    await request.read()
    if request.path.startswith("/hang"):
        await asyncio.Event().wait()
    arrivals.setdefault(request.headers["svix-id"], time.monotonic())
    return web.Response(body=b"ok\n")


async def serve(port):
    server = web.Server(answer, access_log=None, handler_cancellation=True)
    listening = await asyncio.get_running_loop().create_server(
        server, "127.0.0.1", port, backlog=MAX_CONNECTIONS
    )
    relax_garbage_collector()
    await listening.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1])))
