"""A closed-loop load generator that costs little, since it shares the machine."""

import asyncio
import itertools

import uvloop

TIME_LIMIT_SECONDS = 280  # the signatures' lifetime


def http_post(path, headers, body):
    headers = headers | {"host": "localhost", "content-length": len(body)}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST {path} HTTP/1.1\r\n{head}\r\n".encode() + body


def post_all(port, requests, connections, per_second=None):
    """Post each request once, at the given rate or as fast as they are answered.

    Any answer but 200 or 202 fails the run.
    """
    uvloop.run(
        asyncio.wait_for(
            _post_all(port, iter(requests), connections, per_second), TIME_LIMIT_SECONDS
        )
    )


async def _post_all(port, requests, connections, per_second):
    loop = asyncio.get_running_loop()
    schedule = per_second and itertools.count(loop.time(), 1 / per_second)
    clients = [_Client(requests, schedule, loop.create_future()) for _ in range(connections)]
    for client in clients:
        await loop.create_connection(lambda client=client: client, "127.0.0.1", port)
    await asyncio.gather(*(client.done for client in clients))


class _Client(asyncio.Protocol):
    def __init__(self, requests, schedule, done):
        self._schedule = schedule
        self._requests = requests
        self._answer = b""
        self.done = done

    def connection_made(self, transport):
        self._transport = transport
        self._send_next()

    def data_received(self, data):
        self._answer += data
        if not self._answer.startswith((b"HTTP/1.1 200", b"HTTP/1.1 202")):
            self._transport.close()
        elif self._answer.endswith((b"\r\n\r\nok\n", b"]}")):
            self._send_next()

    def connection_lost(self, error):
        if not self.done.done():
            self.done.set_exception(RuntimeError(f"No 200: {error or self._answer}"))

    def _send_next(self):
        self._answer = b""
        if self._schedule:
            self.done.get_loop().call_at(next(self._schedule), self._send)
        else:
            self._send()

    def _send(self):
        if request := next(self._requests, None):
            self._transport.write(request)
        else:
            self.done.set_result(None)
            self._transport.close()
