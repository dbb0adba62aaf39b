"""An outcome as an HTTP response."""

import time
from email.utils import formatdate
from functools import lru_cache

from aiohttp import HttpVersion11, web

from sendtrail_gateway.outcomes import Outcome


class _ReadyMade200(web.StreamResponse):
    """Holds nothing of a request, so one serves them all. Building a response for each would be
    a fifth of the gateway's work."""

    @property
    def keep_alive(self) -> bool:
        return True

    async def prepare(self, request: web.BaseRequest) -> None:
        await request.writer.write_eof(_bytes_of_200(int(time.time())))

    async def write_eof(self, data: bytes = b"") -> None:
        pass


_READY_MADE_200 = _ReadyMade200()


def response_to(request: web.BaseRequest, outcome: Outcome, *, last: bool) -> web.StreamResponse:
    stays_open = request.keep_alive and not last
    if outcome is Outcome.ACCEPTED and stays_open and request.version == HttpVersion11:
        return _READY_MADE_200
    response = web.Response(body=outcome.body, status=outcome.status, content_type="text/plain")
    if outcome is Outcome.WRONG_METHOD:
        response.headers["Allow"] = "POST"
    if last:
        response.force_close()
    return response


@lru_cache(maxsize=1)
def _bytes_of_200(second: int) -> bytes:
    body = Outcome.ACCEPTED.body
    return (
        "HTTP/1.1 200 OK\r\n"
        "Content-Type: text/plain\r\n"
        f"Content-Length: {len(body)}\r\n"
        f"Date: {formatdate(second, usegmt=True)}\r\n\r\n"
    ).encode() + body
