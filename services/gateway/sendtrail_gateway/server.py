"""The public HTTP port."""

import time

import structlog
from aiohttp import web

from sendtrail.infra.connections import BoundedServer
from sendtrail.infra.kafka.raw import MAX_BODY_BYTES
from sendtrail.infra.service import WEBHOOK_PATH
from sendtrail_gateway.bodies import BodyReader
from sendtrail_gateway.outcomes import Outcome, RefusedError
from sendtrail_gateway.publisher import Publisher
from sendtrail_gateway.responses import response_to
from sendtrail_gateway.tally import Tally
from sendtrail_gateway.verification import Verifier, signature_in

log = structlog.get_logger()

_WEBHOOK_PATHS = (WEBHOOK_PATH, f"{WEBHOOK_PATH}/")


class WebhookServer(BoundedServer):
    def __init__(self, verifier: Verifier, publisher: Publisher, tally: Tally) -> None:
        super().__init__(self._answer, tally.count_eviction)
        self._verifier = verifier
        self._publisher = publisher
        self._tally = tally
        self._bodies = BodyReader()
        self.in_progress = 0
        self.draining = False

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
        self.mark_busy(connection)  # Only a verified event earns a connection its place.
        outcome = await self._publisher.publish(body, signed)
        self.mark_idle(connection)
        if outcome is Outcome.ACCEPTED:
            self._tally.time_acknowledgement(time.monotonic() - started)
        return outcome
