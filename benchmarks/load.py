"""A closed-loop load generator that costs little, since it shares the machine."""

import asyncio

import uvloop

TIME_LIMIT_SECONDS = 280  # the signatures' lifetime


def post_all(port, requests, connections):
    """Post each request once. Any answer but 200 fails the run."""
    uvloop.run(asyncio.wait_for(_post_all(port, iter(requests), connections), TIME_LIMIT_SECONDS))


async def _post_all(port, requests, connections):
    loop = asyncio.get_running_loop()
    clients = [_Client(requests, loop.create_future()) for _ in range(connections)]
    for client in clients:
        await loop.create_connection(lambda client=client: client, "127.0.0.1", port)
    await asyncio.gather(*(client.done for client in clients))


class _Client(asyncio.Protocol):
    def __init__(self, requests, done):
        self._requests = requests
        self._answer = b""
        self.done = done

    def connection_made(self, transport):
        self._transport = transport
        self._send_next()

    def data_received(self, data):
        self._answer += data
        if not self._answer.startswith(b"HTTP/1.1 200"):
            self._transport.close()
        elif self._answer.endswith(b"\r\n\r\nok\n"):
            self._send_next()

    def connection_lost(self, error):
        if not self.done.done():
            self.done.set_exception(RuntimeError(f"No 200: {error or self._answer}"))

    def _send_next(self):
        self._answer = b""
        if request := next(self._requests, None):
            self._transport.write(request)
        else:
            self.done.set_result(None)
            self._transport.close()
