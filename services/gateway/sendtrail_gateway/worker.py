"""One worker process: it serves the shared socket until told to stop, then drains."""

import asyncio
import multiprocessing
import signal
import socket
from contextlib import suppress

import uvloop

from sendtrail.infra.logs import configure_logs
from sendtrail.infra.memory import relax_garbage_collector
from sendtrail.infra.settings import Settings
from sendtrail_gateway.deadlines import DRAIN_SECONDS
from sendtrail_gateway.publisher import Publisher
from sendtrail_gateway.server import WebhookServer
from sendtrail_gateway.tally import Tally
from sendtrail_gateway.verification import Verifier


def work(settings: Settings, listener: socket.socket, tally: Tally) -> None:
    configure_logs("gateway")
    uvloop.run(_serve(settings, listener, tally))


async def _serve(settings: Settings, listener: socket.socket, tally: Tally) -> None:
    loop = asyncio.get_running_loop()
    stop = _stop_event(loop)
    # A broken producer stays broken, so the worker ends and is replaced.
    kafka = Publisher(settings, on_fatal=stop.set)
    server = WebhookServer(Verifier(settings.signing_secrets()), kafka, tally)
    accepting = await loop.create_server(server, sock=listener, backlog=4096)
    relax_garbage_collector()

    while not stop.is_set():
        tally.beat()
        kafka.poll()
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), 0.5)

    accepting.close()
    server.draining = True
    deadline = loop.time() + DRAIN_SECONDS
    await asyncio.sleep(0.1)  # for requests that are already on the wire
    while server.in_progress and loop.time() < deadline:
        await asyncio.sleep(0.02)
    server.pre_shutdown()
    await server.shutdown(0.5)
    kafka.close()


def _stop_event(loop: asyncio.AbstractEventLoop) -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)
    # An orphan would keep the port from the gateway that replaces its parent.
    parent = multiprocessing.parent_process()
    assert parent

    def on_parent_gone() -> None:
        loop.remove_reader(parent.sentinel)
        stop.set()

    loop.add_reader(parent.sentinel, on_parent_gone)
    return stop
