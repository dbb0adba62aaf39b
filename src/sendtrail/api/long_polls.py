"""Serving feeds. A request that waits is only a future: one task watches the topics of all."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from weakref import WeakValueDictionary

from sendtrail.api.endpoint import Call
from sendtrail.api.throttle import Throttle
from sendtrail.domain.routing.feed import EncodedPage, FeedReader, PageQuery
from sendtrail.errors import RefusedError, SendtrailError
from sendtrail.infra.kafka.cluster import PartitionId
from sendtrail.infra.kafka.seeking import IDLE_SECONDS, stable_ends
from sendtrail.infra.settings import Settings
from sendtrail.operations.feed import Feed, ReadFeed
from sendtrail.operations.operation import Operation

_READERS = 4
_READ_SECONDS = 12
_LARGE_PAGE_BYTES = 256 * 1024
_AHEAD_SECONDS = 2
_WATCH_SECONDS = 0.05
_WATCH_SECONDS_FOR_A_PARTITION = 0.0005  # keeps the watch to a few hundredths of a core
_AWAIT_TOPIC_SECONDS = 1


class _Feeds:
    def __init__(self, settings: Settings) -> None:
        self._reader = FeedReader(settings)
        self._threads = ThreadPoolExecutor(_READERS)
        self._watch_thread = ThreadPoolExecutor(1)
        self._throttle = Throttle()
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._reads: dict[PageQuery, asyncio.Task[EncodedPage]] = {}
        self._ahead: dict[PageQuery, asyncio.Task[EncodedPage | None]] = {}
        self._waiting: dict[asyncio.Future[None], dict[PartitionId, int]] = {}
        self._watcher: asyncio.Task[None] | None = None
        self._closed = False

    async def poll(
        self, query: PageQuery, wait: float, check_rights: Callable[[], Awaitable[object]]
    ) -> EncodedPage:
        deadline = time.monotonic() + wait
        ahead = self._ahead.pop(query, None)
        page = (ahead and await ahead) or await self._read(query)
        while not page.count and await self._await_change(page, deadline):
            await check_rights()
            page = await self._read(replace(query, after=page.next))
        if len(page.json) >= _LARGE_PAGE_BYTES and len(self._ahead) < _READERS:
            self._read_ahead(replace(query, after=page.next))
        return page

    async def close(self) -> None:
        self._closed = True
        self._wake(list(self._waiting))
        for threads in (self._threads, self._watch_thread):
            await asyncio.to_thread(threads.shutdown)
        self._reader.close()

    def _read_ahead(self, query: PageQuery) -> None:
        """Make a backlog's next page while its reader is busy with this one."""

        async def read() -> EncodedPage | None:
            with suppress(SendtrailError):  # The request's own read will tell the cause.
                if (page := await self._read(query)).count:
                    return page
            return None

        self._ahead[query] = asyncio.create_task(read())
        asyncio.get_running_loop().call_later(_AHEAD_SECONDS, self._ahead.pop, query, None)

    async def _read(self, query: PageQuery) -> EncodedPage:
        """Requests for the same page share one read."""
        if query not in self._reads:
            self._reads[query] = asyncio.create_task(self._read_in_turn(query))
        return await asyncio.shield(self._reads[query])

    async def _read_in_turn(self, query: PageQuery) -> EncodedPage:
        # One read of a topic at a time, so that no tenant takes every reader.
        lock = self._locks.setdefault(query.topic, asyncio.Lock())
        try:
            async with asyncio.timeout(_READ_SECONDS), lock:
                if self._closed:
                    raise RefusedError("unavailable", "The service is stopping. Try again.")
                shorter = replace(query, limit=self._throttle.shorten(query.limit))
                reading = self._threads.submit(self._reader.read, shorter)
                page = await asyncio.wrap_future(reading)
                await asyncio.sleep(self._throttle.pause_after(page.cpu_seconds))
                return page
        except TimeoutError:
            raise SendtrailError(f"Reading {query.topic} took over {_READ_SECONDS} s.") from None
        finally:
            del self._reads[query]
            asyncio.get_running_loop().call_later(2 * IDLE_SECONDS, self._reader.rest)

    async def _await_change(self, page: EncodedPage, deadline: float) -> bool:
        """Return whether there is reason to read again."""
        if self._closed or (left := deadline - time.monotonic()) <= 0:
            return False
        woken = asyncio.get_running_loop().create_future()
        self._waiting[woken] = page.offsets
        if not self._watcher or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch())
        try:
            await asyncio.wait([woken], timeout=left if page.offsets else _AWAIT_TOPIC_SECONDS)
        finally:
            del self._waiting[woken]
        return not self._closed and (woken.done() or not page.offsets)

    async def _watch(self) -> None:
        """Ask for the ends of all awaited partitions at once."""
        while self._waiting and not self._closed:
            waiting, ends = dict(self._waiting), {}
            if partitions := {partition for offsets in waiting.values() for partition in offsets}:
                ask = partial(stable_ends, self._reader.cluster, partitions)
                with suppress(SendtrailError):  # Each is woken, and its own read tells the cause.
                    ends = await asyncio.wrap_future(self._watch_thread.submit(ask))
            self._wake([w for w, offsets in waiting.items() if not offsets.items() <= ends.items()])
            await asyncio.sleep(
                max(_WATCH_SECONDS, len(partitions) * _WATCH_SECONDS_FOR_A_PARTITION)
            )

    def _wake(self, waiters: list[asyncio.Future[None]]) -> None:
        for woken in waiters:
            if not woken.done():
                woken.set_result(None)


_feeds: dict[asyncio.AbstractEventLoop, _Feeds] = {}


async def serve_feed(operation: Operation[ReadFeed, Feed], call: Call, request: ReadFeed) -> bytes:
    check_rights = partial(call, operation, request)
    feed: Feed = await check_rights()
    if (loop := asyncio.get_running_loop()) not in _feeds:
        _feeds[loop] = _Feeds(feed.settings)
    return (await _feeds[loop].poll(feed.query, request.wait, check_rights)).json


async def close_feeds(_app: object) -> None:
    """Answer the requests that wait, and close the Kafka clients."""
    if feeds := _feeds.pop(asyncio.get_running_loop(), None):
        await feeds.close()
