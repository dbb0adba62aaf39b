"""An HTTP/1.1 client that only posts, on llhttp's parser.

aiohttp's client takes several times the CPU for a request. This one also makes plain what matters
when a tenant chooses the URL: it connects only to the addresses that it has judged, follows no
redirect, uses no proxy, and reads a bounded part of each answer.
"""

import asyncio
import os
import socket
import ssl
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address
from typing import Any, NamedTuple

import httptools
from yarl import URL

from sendtrail.domain.push.destinations import Networks, may_connect

TIMEOUT_SECONDS = 15.0
MOST_BODY_BYTES = 4096
_MOST_BYTES = 64 * 1024  # with the headers
_NEXT_ADDRESS_SECONDS = 3

type Resolver = Callable[[str], list[str]]


class Answer(NamedTuple):
    status: int | None  # None if none came, and then `error` says why
    body: bytes = b""
    retry_after: str | None = None
    error: str | None = None


class _NoAnswerError(Exception):
    """Its message is for the tenant, so it names no address."""


def resolve(host: str) -> list[str]:
    return [str(info[4][0]) for info in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)]


class Network:
    """What all connections share."""

    def __init__(self, allowed: Networks, resolver: Resolver = resolve) -> None:
        self._allowed, self._resolver = allowed, resolver
        self._tls = ssl.create_default_context()
        # The loop's own few threads would let one slow name server hold up every other look-up.
        self._threads = ThreadPoolExecutor(512)
        self._lookups: dict[str, asyncio.Future[list[str]]] = {}

    async def connect(self, url: URL) -> _Exchange:
        host, https = url.raw_host or "", url.scheme == "https"
        addresses = [
            address
            for address in await self._look_up(host)
            if may_connect(ip_address(address), https=https, allowed=self._allowed)
        ]
        if not addresses:
            reason = "has no public address" if https else "must be called by https://"
            raise _NoAnswerError(f"The host {reason}.")
        tls: dict[str, Any] = {"ssl": self._tls, "server_hostname": host.rstrip(".")}
        for address in addresses[:-1]:
            try:
                async with asyncio.timeout(_NEXT_ADDRESS_SECONDS):
                    return await _open(address, url.port or 0, tls if https else {})
            except OSError:
                continue
        return await _open(addresses[-1], url.port or 0, tls if https else {})

    async def _look_up(self, host: str) -> list[str]:
        if not (lookup := self._lookups.get(host)):
            loop = asyncio.get_running_loop()
            lookup = self._lookups[host] = loop.run_in_executor(self._threads, self._find, host)
            lookup.add_done_callback(lambda _: self._lookups.pop(host))
        if not (addresses := await asyncio.shield(lookup)):
            raise _NoAnswerError("The host's name does not resolve.")
        return addresses

    def _find(self, host: str) -> list[str]:
        try:
            return self._resolver(host)
        except OSError, UnicodeError:
            return []


async def _open(address: str, port: int, tls: dict[str, Any]) -> _Exchange:
    _, exchange = await asyncio.get_running_loop().create_connection(
        _Exchange, address, port, **tls
    )
    return exchange


class Connection:
    """Makes one request at a time to one URL, and connects whenever it has to."""

    def __init__(self, network: Network, url: URL) -> None:
        self._network, self.url = network, url
        self._exchange: _Exchange | None = None

    async def post(self, request: bytes, timeout: float = TIMEOUT_SECONDS) -> Answer:
        exchange = self._exchange if self._exchange and self._exchange.is_open else None
        try:
            async with asyncio.timeout(timeout):
                # A server may close an idle connection just as it is used again.
                if exchange and ((answer := await exchange.send(request)).status or exchange.read):
                    return answer
                exchange = self._exchange = await self._network.connect(self.url)
                return await exchange.send(request)
        except TimeoutError:
            self.close()
            late = Answer(None, error=f"No answer came within {timeout:g} s.")
            return exchange.so_far() if exchange and exchange.status else late
        except (_NoAnswerError, OSError) as error:
            return Answer(None, error=_explain(error))

    def close(self) -> None:
        if self._exchange:
            self._exchange.abort()


def _explain(error: Exception) -> str:
    match error:
        case ssl.SSLCertVerificationError():
            return f"The certificate is not valid: {error.verify_message.rstrip('.')}."
        case ssl.SSLError():
            return f"TLS failed: {error.reason}."
        case OSError():
            return f"Cannot connect: {os.strerror(error.errno) if error.errno else 'closed'}."
    return str(error)


class _Exchange(asyncio.Protocol):
    """The parser calls the methods that begin with `on_`."""

    status: int | None
    _retry_after: str | None
    _body: bytes
    read: int  # bytes of the present answer

    def __init__(self) -> None:
        self._parser: Any = httptools.HttpResponseParser(self)
        self._answer: asyncio.Future[Answer] | None = None
        self.is_open = True
        self._reset()

    def send(self, request: bytes) -> asyncio.Future[Answer]:
        self._reset()
        answer = self._answer = asyncio.get_running_loop().create_future()
        if self.is_open and not self._transport.is_closing():
            self._transport.write(request)
        else:
            self.connection_lost(None)
        return answer

    def so_far(self) -> Answer:
        return Answer(self.status, self._body[:MOST_BODY_BYTES], self._retry_after)

    def abort(self) -> None:
        if self.is_open:
            self.is_open = False
            self._transport.abort()

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_open, self._parser = False, None  # It refers back to this.
        self._give_up("The connection was closed before an answer came.")

    def data_received(self, data: bytes) -> None:
        self.read += len(data)
        try:
            self._parser.feed_data(data[:_MOST_BYTES])
        except httptools.HttpParserError, httptools.HttpParserUpgrade:
            self._give_up("The answer is not valid HTTP.")
        if self.read > _MOST_BYTES or len(self._body) >= MOST_BODY_BYTES:
            self._give_up("The answer's headers are too long.")

    def on_message_begin(self) -> None:
        if not self._answer:  # It must not pass for the answer to the next request.
            self.abort()

    def on_header(self, name: bytes, value: bytes) -> None:
        if len(name) == 11 and name.lower() == b"retry-after":
            self._retry_after = value[:100].decode("latin-1")

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self.status = status

    def on_body(self, body: bytes) -> None:
        self._body += body[:MOST_BODY_BYTES]

    def on_message_complete(self) -> None:
        if self.status:
            self._finish(self.so_far())
            if not self._parser.should_keep_alive() or self._transport.get_write_buffer_size():
                self.abort()

    def _reset(self) -> None:
        self.read, self._body = 0, b""
        self.status = self._retry_after = None

    def _give_up(self, error: str) -> None:
        """Once the status is known, what happens to the body does not matter."""
        self._finish(self.so_far() if self.status else Answer(None, error=error))
        self.abort()

    def _finish(self, answer: Answer) -> None:
        waiting, self._answer = self._answer, None
        if waiting and not waiting.done():
            waiting.set_result(answer)
