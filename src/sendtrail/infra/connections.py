"""The limits that keep idle and slow clients of an HTTP port from crowding out the others."""

import asyncio
import logging
import resource
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web
from aiohttp.http_exceptions import LineTooLong

MAX_CONNECTIONS = 4096
# Longer than the 60 s that load balancers keep a connection, so that they are the ones to close it.
IDLE_SECONDS = 75.0
UNREAD_SECONDS = 30.0
_SPARE_FILES = 128  # for Kafka, Postgres, Resend and the operations port


class _Connection(web.RequestHandler):
    __slots__ = ()

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        """Refuse what aiohttp cannot parse as the APIs refuse, and do not quote its bytes."""
        plain = super().handle_error(request, status, exc, message)
        if status != 400:
            return plain
        cause = "The request is not valid HTTP, or has too many headers."
        if isinstance(exc, LineTooLong):
            cause = f"The URL or a header is over {self.max_line_size:,} bytes."
        error = {"code": "invalid_request", "message": cause}
        response = web.json_response(error, status=400, headers={"Cache-Control": "no-store"})
        response.force_close()
        return response


class BoundedServer(web.Server):
    """At its cap it closes the connection that has been idle longest, so a newcomer gets in."""

    def __init__(
        self,
        handler: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]],
        on_eviction: Callable[[], None] = lambda: None,
        **options: Any,
    ) -> None:
        # aiohttp would log each malformed request, with its bytes and the client's address.
        silent = logging.Logger("aiohttp", logging.CRITICAL + 1)
        super().__init__(
            handler,
            logger=silent,
            access_log=None,
            auto_decompress=False,
            keepalive_timeout=IDLE_SECONDS,
            max_headers=64,
            read_bufsize=64 * 1024,
            **options,
        )
        self._on_eviction = on_eviction
        self._capacity = _connection_capacity()
        # A handler forgets its transport on closing, though unread output keeps the socket open.
        self._open: dict[web.RequestHandler, asyncio.Transport] = {}
        self._idle: dict[web.RequestHandler, None] = {}  # the longest idle first
        self._close_stalled_readers({})

    def __call__(self) -> web.RequestHandler:
        return _Connection(self, loop=self._loop, **self._kwargs)

    def mark_busy(self, connection: web.RequestHandler) -> None:
        """The client waits for us, so its connection is not one to close."""
        self._idle.pop(connection, None)

    def mark_idle(self, connection: web.RequestHandler) -> None:
        if connection in self._open:
            self._idle[connection] = None

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        self._open[handler] = transport
        self._idle[handler] = None
        if len(self._open) > self._capacity:
            self._abort(next(iter(self._idle)))
            self._on_eviction()

    def connection_lost(
        self, handler: web.RequestHandler, exc: BaseException | None = None
    ) -> None:
        super().connection_lost(handler, exc)
        self._idle.pop(handler, None)
        self._open.pop(handler, None)

    def _abort(self, connection: web.RequestHandler) -> None:
        self._idle.pop(connection, None)
        self._open.pop(connection).abort()

    def _close_stalled_readers(self, before: dict[web.RequestHandler, int]) -> None:
        unsent = {c: size for c, t in self._open.items() if (size := t.get_write_buffer_size())}
        for connection, _ in unsent.items() & before.items():
            self._abort(connection)
        asyncio.get_running_loop().call_later(UNREAD_SECONDS, self._close_stalled_readers, unsent)


def _connection_capacity() -> int:
    """Take the open files that a full house needs, and return how many connections fit."""
    wanted = MAX_CONNECTIONS + _SPARE_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if 0 <= soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return max(allowed - _SPARE_FILES, 1)
