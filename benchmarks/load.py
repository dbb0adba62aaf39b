"""A load generator that costs little, since it shares the machine."""

import asyncio
import time

import uvloop

TIME_LIMIT_SECONDS = 280  # the signatures' lifetime
CONNECTIONS = 256


def http_post(path, headers, body):
    headers = headers | {"host": "localhost", "content-length": len(body)}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST {path} HTTP/1.1\r\n{head}\r\n".encode() + body


def post_all(port, requests, connections=CONNECTIONS):
    """Post each request once, as fast as they are answered. Any answer but 200 or 202 fails."""
    queue = iter(requests)
    _run(port, [_Client(queue) for _ in range(connections)])


def post_steadily(port, requests, per_second, connections):
    """Post at a fixed rate. Return when each request was due, and when it was answered.

    One that finds no free connection is late, and that counts against the server.
    """
    first = time.monotonic() + 0.5  # All have connected by then.
    dues = [first + number / per_second for number in range(len(requests))]
    queue, answered = zip(dues, requests, strict=True), {}
    _run(port, [_PacedClient(queue, answered) for _ in range(connections)])
    return [(due, answered[due]) for due in dues]


def _run(port, clients):
    async def connect_and_wait():
        loop = asyncio.get_running_loop()
        for client in clients:
            await loop.create_connection(lambda client=client: client, "127.0.0.1", port)
        await asyncio.gather(*(client.done for client in clients))

    uvloop.run(asyncio.wait_for(connect_and_wait(), TIME_LIMIT_SECONDS))


class _Client(asyncio.Protocol):
    def __init__(self, queue):
        self._queue = queue
        self._answer = b""

    def connection_made(self, transport):
        self.done = asyncio.get_running_loop().create_future()
        self._transport = transport
        self._go_on()

    def data_received(self, data):
        self._answer += data
        if not self._answer.startswith((b"HTTP/1.1 200", b"HTTP/1.1 202")):
            self._transport.close()
        elif self._answer.endswith((b"\r\n\r\nok\n", b"]}", b'"}')):
            self._answer = b""
            self._go_on()

    def connection_lost(self, error):
        if not self.done.done():
            self.done.set_exception(RuntimeError(f"No 200: {error or self._answer}"))

    def _go_on(self):
        if turn := next(self._queue, None):
            self._send(turn)
        else:
            self.done.set_result(None)
            self._transport.close()

    def _send(self, request):
        self._transport.write(request)


class _PacedClient(_Client):
    def __init__(self, queue, answered):
        super().__init__(queue)
        self._answered = answered
        self._due = None

    def _go_on(self):
        self._answered[self._due] = time.monotonic()
        super()._go_on()

    def _send(self, turn):
        self._due, request = turn
        self.done.get_loop().call_at(self._due, self._transport.write, request)
