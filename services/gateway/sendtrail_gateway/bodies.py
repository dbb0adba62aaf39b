"""Reading request bodies within limits of size, time and total memory."""

import asyncio

from aiohttp import web

from sendtrail.infra.kafka.raw import MAX_BODY_BYTES
from sendtrail.infra.service import BODY_SECONDS, MAX_HELD_BYTES
from sendtrail_gateway.outcomes import Outcome, RefusedError


class BodyReader:
    """When unfinished bodies hold too much, the largest is refused: so senders that stall can use
    up the memory only for each other, not for an ordinary webhook."""

    def __init__(self) -> None:
        self._sizes: dict[asyncio.Timeout, int] = {}
        self._held = 0

    async def read(self, request: web.BaseRequest) -> bytes:
        if request.headers.get("Expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        deadline = asyncio.timeout(BODY_SECONDS)
        self._sizes[deadline] = 0
        try:
            async with deadline:
                return await self._collect(request, deadline)
        except TimeoutError:
            shed = deadline not in self._sizes
            raise RefusedError(Outcome.OVERLOADED if shed else Outcome.INCOMPLETE) from None
        except ConnectionError, web.RequestPayloadError:
            raise RefusedError(Outcome.INCOMPLETE) from None
        finally:
            self._held -= self._sizes.pop(deadline, 0)

    async def _collect(self, request: web.BaseRequest, deadline: asyncio.Timeout) -> bytes:
        chunks = []
        while chunk := await request.content.readany():
            if deadline not in self._sizes:
                raise TimeoutError
            chunks.append(chunk)
            self._sizes[deadline] += len(chunk)
            self._held += len(chunk)
            if self._sizes[deadline] > MAX_BODY_BYTES:
                raise RefusedError(Outcome.TOO_LARGE)
            while self._held > MAX_HELD_BYTES:
                self._shed_largest()
        return b"".join(chunks)

    def _shed_largest(self) -> None:
        largest = max(self._sizes, key=self._sizes.__getitem__)
        self._held -= self._sizes.pop(largest)
        if not largest.expired():
            largest.reschedule(0)
