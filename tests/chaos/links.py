"""TCP proxies, in a process of their own, whose connections can be cut."""

import asyncio
import multiprocessing
import random
from contextlib import contextmanager, suppress
from multiprocessing.sharedctypes import RawArray

import uvloop

from sendtrail.local.ports import HOST, is_listening
from tests.support.waiting import wait_for

KINDS = ("gateway", "sender", "kafka", "postgres", "resend")


class Links:
    def __init__(self, routes, seed):
        """`routes` has for each port its kind, and the ports among which it spreads connections."""
        self._shares, self._cuts = RawArray("d", len(KINDS)), RawArray("q", len(KINDS))
        arguments = (routes, self._shares, self._cuts, seed)
        self._process = multiprocessing.get_context("spawn").Process(target=_run, args=arguments)
        self._process.start()
        wait_for(lambda: all(map(is_listening, routes)))

    @contextmanager
    def cutting(self, kind, share):
        """Cut a connection at this share of all that passes, requests and answers alike.

        Yields a function that counts the cuts so far.
        """
        index = KINDS.index(kind)
        before, self._shares[index] = self._cuts[index], share
        try:
            yield lambda: self._cuts[index] - before
        finally:
            self._shares[index] = 0

    def close(self):
        self._process.kill()
        self._process.join()


class _Side(asyncio.Protocol):
    def __init__(self, is_cut, other=None):
        self._is_cut, self.other, self.transport = is_cut, other, None

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        if self._is_cut():
            self.other.transport.write(data[: len(data) // 2])
            self.transport.abort()
        elif not self.other.transport.is_closing():
            self.other.transport.write(data)

    def connection_lost(self, _error):
        if self.other:
            self.other.transport.close()


class _Client(_Side):
    def __init__(self, is_cut, targets):
        super().__init__(is_cut)
        self._targets, self._early = targets, []

    def connection_made(self, transport):
        super().connection_made(transport)
        self._connecting = asyncio.create_task(self._connect())

    def data_received(self, data):
        if self.other:
            super().data_received(data)
        else:
            self._early.append(data)

    async def _connect(self):
        connect = asyncio.get_running_loop().create_connection
        for port in self._targets:
            with suppress(OSError):
                _, self.other = await connect(lambda: _Side(self._is_cut, self), HOST, port)
                break
        if self.other and not self.transport.is_closing():
            self.other.transport.writelines(self._early)
        else:
            self.transport.abort()
            self.connection_lost(None)


def _run(routes, shares, cuts, seed):
    dice = random.Random(seed)

    def accepting(kind, targets):
        index = KINDS.index(kind)

        def is_cut():
            cuts[index] += (cut := dice.random() < shares[index])
            return cut

        return lambda: _Client(is_cut, dice.sample(targets, len(targets)))

    async def serve():
        loop, orphaned = asyncio.get_running_loop(), asyncio.Event()
        for port, route in routes.items():
            await loop.create_server(accepting(*route), HOST, port, backlog=1024)
        loop.add_reader(multiprocessing.parent_process().sentinel, orphaned.set)
        await orphaned.wait()

    uvloop.run(serve())
