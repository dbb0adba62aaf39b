"""Idle and slow clients of the send API, the console and the operations ports."""

import asyncio
import resource
import socket
import sys
import threading
from contextlib import ExitStack, closing, contextmanager

import pytest
from aiohttp import web

from sendtrail.infra import connections
from sendtrail.infra import web as serving
from sendtrail.infra.service import OPS_PORT_OFFSETS
from tests.support.sender import Application
from tests.support.waiting import wait_for
from tests.support.webhooks import request

FEW_FILES = ["sh", "-c", 'ulimit -n 1024 && exec "$0" -m sendtrail "$@"', sys.executable]
GET = b"GET /%s HTTP/1.1\r\nHost: x\r\n\r\n"
POST = b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n"


@pytest.fixture
def connect():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(8192, hard)), hard))
    with ExitStack() as clients:

        def opened(port, sent=b""):
            client = clients.enter_context(socket.create_connection(("127.0.0.1", port), 20))
            client.sendall(sent)
            return client

        yield opened


def test_with_1100_idle_connections_at_each_port_mail_leaves_and_pages_load(
    deployment, resend, connect
):
    deployment.start("sender", "console", launcher=FEW_FILES, wait=False)
    wait_for(lambda: deployment.is_ready("sender") and deployment.is_ready("console"))
    console = deployment.settings.console_web_port
    operations = deployment.port + OPS_PORT_OFFSETS["sender"]
    for port in (deployment.settings.sender_api_port, console, operations):
        for number in range(1100):
            connect(port, b"GET / HT" * (number % 2))
    with closing(Application(deployment, resend)) as app:
        app.await_state(app.send(), "sent")
    assert request(console, method="GET", path="/") == 401
    assert deployment.is_ready("sender")
    assert "Too many open files" not in deployment.log("sender") + deployment.log("console")


@contextmanager
def served():
    """Yield the port, a list of the requests that have begun, and what lets `/slow` answer."""
    begun, release, done = [], threading.Event(), threading.Event()

    async def answer(request):
        begun.append(request)
        try:
            await request.read()
        except TimeoutError:
            return web.Response(status=408)
        if request.path == "/slow":
            await asyncio.to_thread(release.wait, 20)
        return web.Response(body=bytes(2**25 if request.path == "/large" else 0))

    def run():
        with closing(loop):
            while not done.is_set():
                loop.turn()

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", answer)
    listener = socket.create_server(("127.0.0.1", 0))
    loop = serving.WebLoop(app, listener)
    (thread := threading.Thread(target=run)).start()
    try:
        yield listener.getsockname()[1], begun, release
    finally:
        done.set()
        thread.join()


def status_from(client):
    return int(client.recv(1000).split()[1])


def test_at_the_cap_a_stalled_body_gives_way_and_a_request_under_way_does_not(connect, monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 2)
    with served() as (port, begun, release):
        waiting, stalled = connect(port, GET % b"slow"), connect(port, POST % 10)
        wait_for(lambda: len(begun) == 2)
        assert status_from(connect(port, GET % b"")) == 200
        assert stalled.recv(1000) == b""
        release.set()
        assert status_from(waiting) == 200


def test_an_idle_client_a_late_body_and_a_stalled_reader_are_timed_out(connect, monkeypatch):
    monkeypatch.setattr(connections, "IDLE_SECONDS", 0.5)
    monkeypatch.setattr(connections, "UNREAD_SECONDS", 0.2)
    monkeypatch.setattr(serving, "BODY_SECONDS", 0.2)
    with served() as (port, begun, _):
        connect(port, GET % b"large")
        [unread] = wait_for(lambda: begun)
        idle, late = connect(port, b"GET / HT"), connect(port, POST % 10 + b"half")
        assert status_from(late) == 408
        assert idle.recv(1000) == b""
        wait_for(lambda: unread.transport is None, 10)


def test_when_unfinished_bodies_hold_too_much_the_largest_is_refused(connect, monkeypatch):
    monkeypatch.setattr(serving, "MAX_HELD_BYTES", 1000)
    monkeypatch.setattr(serving, "BODY_SECONDS", 60)
    with served() as (port, _, _):
        small, large = (connect(port, POST % size + bytes(size - 1)) for size in (200, 900))
        assert status_from(large) == 408
        small.sendall(b"x")
        assert status_from(small) == 200
