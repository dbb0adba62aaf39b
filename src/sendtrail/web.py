"""An aiohttp application as one of a service's loops."""

import asyncio
import socket
import time

import uvloop
from aiohttp import web

from sendtrail.service import STUCK_SECONDS

_DRAIN_SECONDS = 5


class WebLoop:
    def __init__(self, app: web.Application, listener: socket.socket) -> None:
        self._loop = uvloop.new_event_loop()
        self._runner = self._loop.run_until_complete(_start(app, listener))
        self._turned_at = time.monotonic()

    def is_alive(self) -> bool:
        return time.monotonic() - self._turned_at < STUCK_SECONDS

    is_ready = is_alive

    def turn(self) -> None:
        self._turned_at = time.monotonic()
        self._loop.run_until_complete(asyncio.sleep(0.25))

    def close(self) -> None:
        self._loop.run_until_complete(self._runner.cleanup())
        self._loop.close()


async def _start(app: web.Application, listener: socket.socket) -> web.AppRunner:
    runner = web.AppRunner(
        app, access_log=None, auto_decompress=False, shutdown_timeout=_DRAIN_SECONDS
    )
    await runner.setup()
    await web.SockSite(runner, listener, backlog=4096).start()
    return runner
