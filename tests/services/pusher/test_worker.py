"""Workers in this process, on a network of the test's own."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from sendtrail.domain.push.model import Delivery, Health, Position
from sendtrail_pusher import worker as workers
from sendtrail_pusher.requests import RequestBuilder
from sendtrail_pusher.worker import Shared, Worker
from tests.services.pusher.test_backlog import ENDPOINT, NOW, chunk


class HangingNetwork:
    connections = 0

    async def connect(self, _url):
        self.connections += 1
        await asyncio.Event().wait()


def test_a_burst_to_many_endpoints_opens_a_bounded_number_of_connections(monkeypatch):
    monkeypatch.setattr(workers, "CONNECTIONS", 10)
    shared = Shared(HangingNetwork(), may_send_until=float("inf"))

    async def burst():
        worker = Worker(shared, ENDPOINT, Position("id", {0: 0}, NOW), Health())
        worker.breaker.concurrency, worker.backlog.capacity = 32, 2**20
        worker.backlog.add_chunk(chunk(0, 0, 100))
        worker.wake()
        for _ in range(100):
            await asyncio.sleep(0)
        return worker

    async def run():
        started = [await burst() for _ in range(3)]
        assert [len(worker.tasks) for worker in started] == [20, 2, 2]
        for worker in started:
            worker.abandon()
        await asyncio.wait([task for worker in started for task in worker.tasks])

    asyncio.run(run())
    assert (shared.network.connections, shared.connections) == (24, 0)


@pytest.mark.parametrize(
    ("rest", "target"),
    [
        ("/run?sp=%2Fa%2fb&sig=x%3Ay%40%3D", "/run?sp=%2Fa%2fb&sig=x%3Ay%40%3D"),
        ("?a=1#part", "/?a=1"),
        ("/grüße", "/gr%C3%BC%C3%9Fe"),
    ],
)
def test_the_path_and_the_query_are_sent_as_they_were_typed(rest, target):
    builder = RequestBuilder(replace(ENDPOINT, url=f"https://hooks.example.com{rest}"))
    request = builder.build(Delivery("msg_1", "a.b", datetime.now(UTC), b"{}", "topic"))
    assert request.startswith(f"POST {target} HTTP/1.1\r\n".encode())
