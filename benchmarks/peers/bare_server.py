"""aiohttp's low-level server on uvloop, reading the body and answering 200."""

import asyncio
import sys

import uvloop
from aiohttp import web


async def answer(request):
    await request.read()
    return web.Response(body=b"ok\n")


async def serve(port):
    server = web.Server(answer, access_log=None)
    listening = await asyncio.get_running_loop().create_server(
        server, "127.0.0.1", port, backlog=4096
    )
    await listening.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1])))
