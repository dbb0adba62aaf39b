"""aiohttp's low-level server on uvloop, reading the body and answering 200."""

import asyncio
import sys

import uvloop
from aiohttp import web

from sendtrail.infra.memory import relax_garbage_collector
from sendtrail_gateway.outcomes import Outcome
from sendtrail_gateway.responses import response_to


async def answer(request):
    await request.read()
    return web.Response(body=b"ok\n")


async def answer_as_the_gateway_does(request):
    await request.read()
    return response_to(request, Outcome.ACCEPTED, last=False)


HANDLERS = {
    "bare aiohttp": answer,
    "bare aiohttp with our ready-made 200": answer_as_the_gateway_does,
}


async def serve(handler, port):
    server = web.Server(handler, access_log=None)
    listening = await asyncio.get_running_loop().create_server(
        server, "127.0.0.1", port, backlog=4096
    )
    relax_garbage_collector()
    await listening.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(HANDLERS[sys.argv[1]], int(sys.argv[2])))
