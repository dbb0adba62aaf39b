"""An endpoint on loopback that notes what it gets, and answers as a test tells it."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waiting import wait_for


@dataclass
class Received:
    id: str
    body: bytes
    headers: dict
    at: float
    status: int | None = None


class Receiver:
    """`answer(request)` returns a status, or one with headers and a body."""

    def __init__(self, answer=lambda _: 200, tls=None):
        self.answer, self.requests, self.closed = answer, [], threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.receiver, self.port = self, self._server.server_port
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http://127.0.0.1:{self.port}/hooks"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def hang(self, _request):
        self.closed.wait()
        return 500

    def taken(self):
        """Return the ids that got a 2xx, in order."""
        return [r.id for r in self.requests if r.status and r.status < 300]

    def await_all(self, hooks):
        wanted = {hook.event_id for hook in hooks}
        wait_for(lambda: wanted <= set(self.taken()))

    def close(self):
        self.closed.set()
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):
        pass  # A killed pusher leaves its connections in mid-request.


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        receiver, headers = self.server.receiver, {n.lower(): v for n, v in self.headers.items()}
        body = self.rfile.read(int(headers["content-length"]))
        request = Received(headers.get("svix-id"), body, headers, time.monotonic())
        receiver.requests.append(request)
        answer = receiver.answer(request)
        request.status, more, body = answer if isinstance(answer, tuple) else (answer, {}, b"")
        with suppress(OSError):
            self.send_response(request.status)
            for name, value in ({"Content-Length": len(body)} | more).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass
