"""What every service's process has: a way to stop, logs, and an operations port."""

import os
import select
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, Protocol

import prometheus_client

from sendtrail.errors import SendtrailError
from sendtrail.infra.settings import Settings

# Each service's operations port, as its distance from the gateway's public one.
OPS_PORT_OFFSETS = {
    "gateway": 10,
    "archiver": 11,
    "router": 12,
    "gap-monitor": 13,
    "reconciler": 14,
    "sender": 15,
    "console": 16,
    "pusher": 17,
}
WEBHOOK_PATH = "/webhooks/resend"
SANDBOX_ENDPOINT_PATH = "/endpoint"
STUCK_SECONDS = 90.0  # without a turn of its loop
BODY_SECONDS = 10.0  # for a request's body to arrive
MAX_HELD_BYTES = 32 * 1024 * 1024  # of all the bodies that are still arriving at one port
_MAX_OPS_CONNECTIONS = 32

Sleep = Callable[[float], None]


class Health(Protocol):
    def is_alive(self) -> bool:
        """False when the process is stuck, and a restart is the cure."""

    def is_ready(self) -> bool:
        """False while it cannot do its work, as when Kafka is away."""


def on_stop_signals(handler: Callable[..., None]) -> None:
    """Call the handler on SIGTERM, on Ctrl-C, and when the terminal closes, unless under nohup."""
    signal.signal(signal.SIGTERM, handler)
    signal.signal(signal.SIGINT, handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, handler)


class StoppedError(BaseException):
    """Like KeyboardInterrupt, it passes the handlers of failures."""


class StopSignal:
    """Notes a stop signal, for a loop to act on between two steps."""

    def __init__(self) -> None:
        self.received = False
        # A pipe, since a signal handler that takes a lock can deadlock.
        self._woken, self._wake = os.pipe()
        on_stop_signals(self.set)

    def sleep(self, seconds: float) -> None:
        """Sleep, but raise once a stop signal has come."""
        select.select([self._woken], [], [], max(0, seconds))
        if self.received:
            raise StoppedError

    def set(self, *_: object) -> None:
        if not self.received:
            self.received = True
            os.write(self._wake, b".")


def gateway_url(settings: Settings) -> str:
    return f"http://{settings.gateway_host}:{settings.gateway_port}"


def sender_url(settings: Settings) -> str:
    return f"http://{settings.sender_host}:{settings.sender_api_port}"


def console_url(settings: Settings) -> str:
    own = f"http://{settings.console_host}:{settings.console_web_port}"
    return str(settings.console_url or own).rstrip("/")


def portal_url(settings: Settings) -> str:
    own = f"http://{settings.portal_host}:{settings.portal_web_port}"
    return str(settings.portal_url or own).rstrip("/")


def webhook_url(settings: Settings) -> str:
    return gateway_url(settings) + WEBHOOK_PATH


def sandbox_endpoint_url(settings: Settings) -> str:
    return settings.resend_access()[0] + SANDBOX_ENDPOINT_PATH


def listen(host: str, port: int, setting: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=4096)
    except OSError as error:
        raise SendtrailError(f"Cannot listen on {host}:{port} ({setting}): {error}") from None


class _OperationsServer(ThreadingTCPServer):
    """Not aiohttp, which would add 30 MB to every service. Past its cap the oldest connection is
    closed: each is for one quick request, so that one is idle or slow."""

    daemon_threads = True

    def __init__(self, listener: socket.socket, handler: type[BaseHTTPRequestHandler]) -> None:
        super().__init__(("", 0), handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener
        self._open: list[socket.socket] = []

    def process_request(self, request: Any, client_address: Any) -> None:
        self._open = [*(known for known in self._open if known.fileno() >= 0), request]
        if len(self._open) > _MAX_OPS_CONNECTIONS:
            with suppress(OSError):
                self._open.pop(0).shutdown(socket.SHUT_RDWR)  # Its thread wakes, and closes it.
        super().process_request(request, client_address)


@contextmanager
def operations_port(
    service: str, settings: Settings, *parts: Health, is_ready: Callable[[], bool] | None = None
) -> Iterator[None]:
    """Serve /metrics, /healthz and /readyz from a thread."""
    checks: dict[str, Callable[[], bool]] = {
        "/healthz": lambda: all(part.is_alive() for part in parts),
        "/readyz": is_ready or (lambda: all(part.is_ready() for part in parts)),
    }

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def handle(self) -> None:
            with suppress(ConnectionError):
                super().handle()

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                self._answer(HTTPStatus.OK, prometheus_client.generate_latest())
            elif path in checks:
                self._answer(HTTPStatus.OK if checks[path]() else HTTPStatus.SERVICE_UNAVAILABLE)
            else:
                self._answer(HTTPStatus.NOT_FOUND)

        def _answer(self, status: HTTPStatus, body: bytes | None = None) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.end_headers()
            self.wfile.write(body or f"{status.phrase}\n".encode())

        def log_message(self, *_: object) -> None:
            pass

    prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
    port = settings.ops_port or settings.gateway_port + OPS_PORT_OFFSETS[service]
    listener = listen(settings.ops_host, port, "SENDTRAIL_OPS_PORT")
    with _OperationsServer(listener, Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.2], daemon=True).start()
        try:
            yield
        finally:
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)  # On Linux this wakes the thread at once.
            server.shutdown()
