"""The public HTTP port."""

import asyncio
import logging
import resource
import time

import structlog
from aiohttp import web

from sendtrail.raw import MAX_BODY_BYTES
from sendtrail.service import WEBHOOK_PATH
from sendtrail_gateway.bodies import BodyReader
from sendtrail_gateway.outcomes import Outcome, RefusedError
from sendtrail_gateway.publisher import Publisher
from sendtrail_gateway.responses import response_to
from sendtrail_gateway.tally import Tally
from sendtrail_gateway.verification import Verifier, signature_in

log = structlog.get_logger()

MAX_CONNECTIONS = 4096
# Longer than the 60 s that load balancers keep a connection, so that they are the ones to close it.
IDLE_SECONDS = 75
_SPARE_FILES = 128
_WEBHOOK_PATHS = (WEBHOOK_PATH, f"{WEBHOOK_PATH}/")


class WebhookServer(web.Server):
    def __init__(self, verifier: Verifier, publisher: Publisher, tally: Tally) -> None:
        # aiohttp would log each malformed request, with its bytes and the client's address.
        silent = logging.Logger("aiohttp", logging.CRITICAL + 1)
        super().__init__(
            self._answer,
            logger=silent,
            access_log=None,
            auto_decompress=False,
            keepalive_timeout=IDLE_SECONDS,
            max_headers=64,
            read_bufsize=64 * 1024,
        )
        self._verifier = verifier
        self._publisher = publisher
        self._tally = tally
        self._bodies = BodyReader()
        self._capacity = _connection_capacity()
        # Connections with no verified event under way, those that have had none for longest first.
        self._idle: dict[web.RequestHandler, None] = {}
        self._open = 0
        self.in_progress = 0
        self.draining = False

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        self._idle[handler] = None
        self._open += 1
        if self._open > self._capacity:
            longest_idle = next(iter(self._idle))
            del self._idle[longest_idle]
            if longest_idle.transport:
                longest_idle.transport.abort()
            self._tally.count_eviction()

    def connection_lost(
        self, handler: web.RequestHandler, exc: BaseException | None = None
    ) -> None:
        super().connection_lost(handler, exc)
        self._idle.pop(handler, None)
        self._open -= 1

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.path == "/healthz":
            return web.Response(text="ok\n")
        self.in_progress += 1
        try:
            outcome = await self._take_in(request)
        except RefusedError as refusal:
            outcome = refusal.outcome
        except Exception:
            log.exception("request_failed")
            outcome = Outcome.INTERNAL_ERROR
        finally:
            self.in_progress -= 1
        self._tally.count(outcome)
        return response_to(request, outcome, last=self.draining)

    async def _take_in(self, request: web.BaseRequest) -> Outcome:
        if request.path not in _WEBHOOK_PATHS:
            return Outcome.NOT_FOUND
        if request.method != "POST":
            return Outcome.WRONG_METHOD
        content = request.content
        if content.is_eof() and not content.exception():  # It all came with the headers.
            body = content.read_nowait()
        elif (request.content_length or 0) > MAX_BODY_BYTES:
            return Outcome.TOO_LARGE
        else:
            body = await self._bodies.read(request)
        if len(body) > MAX_BODY_BYTES:
            return Outcome.TOO_LARGE
        signed = signature_in(request.headers)
        self._verifier.verify(body, signed)

        started = time.monotonic()
        connection = request.protocol
        self._idle.pop(connection, None)
        outcome = await self._publisher.publish(body, signed)
        if connection.transport:
            self._idle[connection] = None
        if outcome is Outcome.ACCEPTED:
            self._tally.time_acknowledgement(time.monotonic() - started)
        return outcome


def _connection_capacity() -> int:
    """Take the open files that a full house needs, and return how many connections fit."""
    wanted = MAX_CONNECTIONS + _SPARE_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if 0 <= soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return allowed - _SPARE_FILES
