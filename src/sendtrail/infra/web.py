"""An aiohttp application as one of a service's loops, and its way to the database."""

import asyncio
import select
import socket
import time
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import structlog
import uvloop
from aiohttp import StreamReader, web
from psycopg_pool import ConnectionPool, PoolTimeout

from sendtrail.infra.connections import BoundedServer
from sendtrail.infra.database import DISCONNECTS, Database, connection_arguments
from sendtrail.infra.migrations import require_migrated
from sendtrail.infra.service import BODY_SECONDS, MAX_HELD_BYTES, STUCK_SECONDS
from sendtrail.infra.settings import Settings

log = structlog.get_logger()

_DRAIN_SECONDS = 5
_BODY_CHECK_SECONDS = 0.1
_STOP_WATCHING = web.RequestKey[Callable[[], None]]("stop_watching")


class DatabaseAwayError(Exception):
    """The cause is in the log, and not for the caller."""


class DatabaseThreads:
    """Runs blocking work on threads, with a pool that has a connection for each."""

    def __init__(self, settings: Settings, count: int = 1) -> None:
        self._threads = ThreadPoolExecutor(count)
        self._failed_at = 0.0
        self._pool: ConnectionPool[Database] = ConnectionPool(
            kwargs=partial(connection_arguments, settings),
            configure=partial(require_migrated, settings=settings),
            min_size=0,
            max_size=count,
            num_workers=count,
            # The next request tries again. The pool's own pauses would outlast an outage.
            reconnect_timeout=0,
            reconnect_failed=self._note_failure,
            open=True,
        )
        weakref.finalize(self, self._pool.close, 1)

    async def run[Result](self, work: Callable[[Database], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._run, work)

    def _run[Result](self, work: Callable[[Database], Result]) -> Result:
        db = self._borrow()
        try:
            return work(db)
        except DISCONNECTS as error:
            log.error("database_failed", error=str(error))
            raise DatabaseAwayError from None
        finally:
            self._pool.putconn(db)

    def _borrow(self) -> Database:
        """Wait for a connection that is slow to open, but not once an attempt has failed."""
        asked_at = time.monotonic()
        while self._failed_at < asked_at:
            with suppress(PoolTimeout):
                db = self._pool.getconn(timeout=0.02)
                if not _was_ended(db):
                    return db
                db.close()
                self._pool.putconn(db)
        raise DatabaseAwayError

    def _note_failure(self, _pool: object) -> None:
        self._failed_at = time.monotonic()


def _was_ended(db: Database) -> bool:
    """A server writes to an idle connection only to end it. So this check needs no round trip."""
    poll = select.poll()
    poll.register(db.fileno(), select.POLLIN)
    return bool(poll.poll(0))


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
        self._loop.run_until_complete(asyncio.sleep(0.1))

    def close(self) -> None:
        self._loop.run_until_complete(self._runner.cleanup())
        # Such as one that still waits for the body of a refused request, whose client has gone.
        if unfinished := asyncio.all_tasks(self._loop):
            for task in unfinished:
                task.cancel()
            self._loop.run_until_complete(asyncio.wait(unfinished, timeout=_DRAIN_SECONDS))
        self._loop.close()


def lift_body_limits(request: web.Request) -> None:
    """For a handler that keeps a large body out of memory, and limits its time and size itself."""
    request[_STOP_WATCHING]()


class _AppServer(BoundedServer):
    """A connection counts as idle until its request's body is whole. Reading a body that is late,
    or among the largest when too much is unfinished, raises TimeoutError."""

    def __init__(self, plain: web.Server) -> None:
        super().__init__(self._answer, request_factory=plain.request_factory)
        self._handle = plain.request_handler
        self._arriving: dict[StreamReader, float] = {}  # with their deadlines
        self._refuse_stalled_bodies()

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        body, connection = request.content, request.protocol

        def on_whole() -> None:
            if self._arriving.pop(body, None):
                self.mark_busy(connection)

        self._arriving[body] = time.monotonic() + BODY_SECONDS
        request[_STOP_WATCHING] = on_whole
        body.on_eof(on_whole)
        try:
            return await self._handle(request)
        finally:
            self._arriving.pop(body, None)
            self.mark_idle(connection)

    def _refuse_stalled_bodies(self) -> None:
        held, now = 0, time.monotonic()
        for body in sorted(self._arriving, key=lambda body: body.total_bytes):
            held += body.total_bytes
            if held > MAX_HELD_BYTES or now > self._arriving[body]:
                del self._arriving[body]
                body.set_exception(TimeoutError())
        asyncio.get_running_loop().call_later(_BODY_CHECK_SECONDS, self._refuse_stalled_bodies)


class _Runner(web.AppRunner):
    async def _make_server(self) -> web.Server:
        return _AppServer(await super()._make_server())


async def _start(app: web.Application, listener: socket.socket) -> web.AppRunner:
    runner = _Runner(app, shutdown_timeout=_DRAIN_SECONDS)
    await runner.setup()
    await web.SockSite(runner, listener, backlog=4096).start()
    return runner
