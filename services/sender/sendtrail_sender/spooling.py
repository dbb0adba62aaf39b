"""Large bodies wait in files, so that the sender's memory does not grow with their number."""

import asyncio
import mmap
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

import structlog
from aiohttp import web

from sendtrail.errors import RefusedError
from sendtrail.infra.service import BODY_SECONDS
from sendtrail.infra.web import lift_body_limits

log = structlog.get_logger()

SMALL_BYTES = 256 * 1024
# The Python and Go SDKs write an attachment as a list of numbers, of up to five signs for a byte.
MAX_BYTES = 160 * 1024 * 1024
_AT_ONCE, _AT_ONCE_OF_A_CALLER = 16, 4
_UPLOAD_SECONDS = 120


async def read_if_small(request: web.Request, limit: int) -> tuple[bytes, bool]:
    """Return the body and true, or what was read of a large one and false."""
    if (size := request.content_length or 0) > limit:
        raise _too_large(limit)
    if size > SMALL_BYTES:
        return b"", False
    chunks, size, body = [], 0, request.content
    try:
        # The server refuses a body that stalls.
        while size <= SMALL_BYTES and not body.at_eof():
            chunks.append(await body.readany())
            size += len(chunks[-1])
    except ConnectionError, TimeoutError, web.RequestPayloadError:
        raise _incomplete() from None
    return b"".join(chunks), size <= SMALL_BYTES


class Spool:
    """A body beyond its limits waits unread, and no caller can take all the places."""

    def __init__(self) -> None:
        self._places = asyncio.Semaphore(_AT_ONCE)
        self._callers: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    @asynccontextmanager
    async def body(
        self, request: web.Request, begun: bytes, limit: int, caller: str
    ) -> AsyncIterator[memoryview]:
        lift_body_limits(request)
        own_places = self._callers.setdefault(caller, asyncio.Semaphore(_AT_ONCE_OF_A_CALLER))
        async with own_places, self._places:
            try:
                yield await _through_a_file(request, begun, limit)
            except OSError as error:
                if isinstance(error, TimeoutError):
                    raise
                log.error("spooling_failed", folder=tempfile.gettempdir(), error=str(error))
                raise RefusedError("unavailable", "The body cannot be stored. Try again.") from None


async def _through_a_file(request: web.Request, begun: bytes, limit: int) -> memoryview:
    """The file has no name, so it is gone with the last view of it, or with the process."""
    with tempfile.TemporaryFile() as file:
        file.write(begun)
        try:
            async with asyncio.timeout(_UPLOAD_SECONDS):
                while chunk := await asyncio.wait_for(request.content.readany(), BODY_SECONDS):
                    if file.tell() + len(chunk) > limit:
                        raise _too_large(limit)
                    await asyncio.to_thread(file.write, chunk)
        except ConnectionError, TimeoutError, web.RequestPayloadError:
            raise _incomplete() from None
        file.flush()
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ, trackfd=False))


def _too_large(limit: int) -> RefusedError:
    most = f"{limit >> 20} MiB" if limit >> 20 else f"{limit >> 10} KiB"
    return RefusedError("too_large", f"The body may be at most {most}.")


def _incomplete() -> RefusedError:
    return RefusedError("request_timeout", "The body did not arrive in full.")
