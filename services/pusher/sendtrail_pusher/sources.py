"""Filling the backlogs.

One consumer follows the end of each topic, for all endpoints that keep up. An endpoint that has no
room falls behind. Another consumer then reads for it a page at a time, and the archive stands in
for what Kafka has dropped.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from functools import partial

import structlog
from confluent_kafka import KafkaError, TopicCollection

from sendtrail.errors import SendtrailError
from sendtrail.infra.consuming.positions import read_watermark
from sendtrail.infra.database import database_time
from sendtrail.infra.kafka.cluster import Cluster, PartitionId, TopicState
from sendtrail.infra.kafka.seeking import stable_ends
from sendtrail.infra.kafka.topics import Topics
from sendtrail.infra.settings import Settings
from sendtrail.infra.web import DatabaseThreads
from sendtrail_pusher import pages
from sendtrail_pusher.backlog import TopicView
from sendtrail_pusher.coordinator import Coordinator
from sendtrail_pusher.reader import Chunk, Cursor, Reader
from sendtrail_pusher.worker import Worker

log = structlog.get_logger()

_REFRESH_SECONDS = 5
_PAGES_AT_ONCE = 32
_POLL_SECONDS = 0.1
# A fetch returns as soon as there is a record, so a long wait costs the tail no time.
_TAIL = {"fetch.wait.max.ms": 200}
_PAGING = {"fetch.wait.max.ms": 2, "max.partition.fetch.bytes": 128 * 1024}


class Sources:
    """Each public coroutine does one step, and returns for how long to rest."""

    def __init__(
        self, settings: Settings, database: DatabaseThreads, coordinator: Coordinator
    ) -> None:
        self._settings, self._database, self._coordinator = settings, database, coordinator
        self._topics, self._cluster = Topics(settings), Cluster(settings)
        self._tail, self._pager = Reader(settings, _TAIL), Reader(settings, _PAGING)
        self._topic_of: dict[Worker, str] = {}
        self._workers_of: dict[str, list[Worker]] = {}
        self._views: dict[str, TopicView] = {}
        self._followed: object = None
        self._refreshed_at, self._all_known_at = 0.0, time.monotonic()

    def longest_wait(self) -> float:
        """Return for how long an endpoint with nothing to send has waited for its next page,
        or Kafka has not told of some topic."""
        now = time.monotonic()
        longest = now - self._all_known_at - _REFRESH_SECONDS
        for worker in self._coordinator.workers.values():
            backlog = worker.backlog
            if backlog or not (backlog.wanted_span() or backlog.wanted_offsets()):
                backlog.served_at = now
            longest = max(longest, now - backlog.served_at)
        return longest

    async def refresh_topics(self) -> float:
        """Learn each topic's id and ends: of all now and then, and of a new endpoint's at once."""
        is_due = time.monotonic() - self._refreshed_at > _REFRESH_SECONDS
        workers = self._coordinator.workers.values()
        asking = {w: w.backlog.position() for w in workers if is_due or w not in self._topic_of}
        if not (asking or is_due):
            return 0.05
        topic_of = {worker: worker.endpoint.topic(self._topics) for worker in asking}
        watermark = await self._database.run(lambda db: read_watermark(db, "router"))
        names = set(topic_of.values())
        states = await asyncio.to_thread(self._describe, names) if names else {}
        seen_at = await self._database.run(database_time)
        views = {n: TopicView(s.id, s.ends, watermark, seen_at) for n, s in states.items() if s}
        for worker, before in asking.items():
            if topic_of[worker] in states:
                worker.backlog.follow(views.get(topic_of[worker]), before)
        self._topic_of = topic_of if is_due else self._topic_of | topic_of
        self._workers_of = defaultdict(list)
        for worker, topic in self._topic_of.items():
            self._workers_of[topic].append(worker)
        kept = (self._views.keys() - states.keys()) & self._workers_of.keys()
        self._views = {name: self._views[name] for name in kept} | views
        if is_due:
            self._refreshed_at = time.monotonic()
            if len(states) == len(names):
                self._all_known_at = self._refreshed_at
        return 0.05

    async def read_tail(self) -> float:
        if (views := self._views) is not self._followed:
            wanted = {
                (name, partition): Cursor(view.id, end)
                for name, view in views.items()
                for partition, end in view.ends.items()
            }
            await asyncio.to_thread(self._tail.follow, wanted)
            self._followed = views
        if not self._tail.cursors:
            return _POLL_SECONDS
        self._hand_out(await asyncio.to_thread(self._tail.poll, _POLL_SECONDS))
        return 0

    async def read_pages(self) -> float:
        if wanted := self._wanted_pages():
            await asyncio.to_thread(self._pager.start, wanted)
        if not self._pager.cursors:
            return 0.025
        chunks = await asyncio.to_thread(self._pager.poll, _POLL_SECONDS / 4)
        # An erasure that is learnt of meanwhile has the backlogs read again, and so must this.
        while any(pages.needs_mending(chunk, erased := self._erased_at()) for chunk in chunks):
            await self._database.run(partial(pages.mend, chunks, erased))
            if erased == self._erased_at():
                break
        self._hand_out(chunks)
        # An open transaction, or the archiver, may be what keeps an endpoint from going on.
        is_blocked = chunks and not any(c.records and c.records[0].is_exact for c in chunks)
        return 0.02 if is_blocked else 0

    async def read_archive(self) -> float:
        rest = 0.1
        for worker in list(self._coordinator.workers.values()):
            if (span := worker.backlog.wanted_span()) and not worker.is_stopping:
                endpoint, erased = worker.endpoint, self._erased_at()
                read = partial(pages.from_archive, endpoint, span, worker.backlog.room, erased)
                page = await self._database.run(read)
                if page and worker.endpoint is endpoint and erased == self._erased_at():
                    worker.backlog.add_page(span, *page)
                    worker.wake()
                    rest = 0
        return rest

    def close(self) -> None:
        self._tail.close()
        self._pager.close()

    def _erased_at(self) -> datetime | None:
        return self._coordinator.last_erasure

    def _wanted_pages(self) -> dict[PartitionId, Cursor]:
        """Endpoints take turns, and a partition is read for one of them at a time."""
        reading, wanted = self._pager.cursors, dict[PartitionId, Cursor]()
        if len(reading) > _PAGES_AT_ONCE // 2:
            return wanted
        behind = [w for w in self._topic_of if not w.is_stopping and w.backlog.wanted_offsets()]
        for worker in sorted(behind, key=lambda worker: worker.backlog.asked_at):
            backlog = worker.backlog
            for number, offset in backlog.wanted_offsets():
                partition = (self._topic_of[worker], number)
                if partition not in reading and partition not in wanted:
                    wanted[partition] = Cursor(backlog.topic_id or "", offset, backlog.room)
                    backlog.asked_at = time.monotonic()
            if len(reading) + len(wanted) >= _PAGES_AT_ONCE:
                break
        return wanted

    def _hand_out(self, chunks: Iterable[Chunk]) -> None:
        for chunk in chunks:
            for worker in self._workers_of.get(chunk.partition[0], ()):
                worker.backlog.add_chunk(chunk)
                worker.wake()

    def _describe(self, names: Collection[str]) -> dict[str, TopicState | None]:
        """None is for a topic that does not exist. One that Kafka cannot tell of is left out."""
        states: dict[str, TopicState | None] = {}
        asked = self._cluster.admin.describe_topics(TopicCollection([*names]), request_timeout=5)
        found = {name: answer.result() for name, answer in asked.items() if not answer.exception()}
        for name, answer in asked.items():
            error = answer.exception()
            if error and error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                states[name] = None
        partitions = [(name, part.id) for name, topic in found.items() for part in topic.partitions]
        ends = stable_ends(self._cluster, partitions, beyond_open=True) if partitions else {}
        for name, topic in found.items():
            if all((name, part.id) in ends for part in topic.partitions):
                own = {part.id: ends[name, part.id] for part in topic.partitions}
                states[name] = TopicState(str(topic.topic_id), own)
        if len(states) < len(names):
            self._cluster = Cluster(self._settings)  # The client may remember a former leader.
            log.warning("topics_unknown", example=min(set(names) - states.keys()))
            if not states:
                raise SendtrailError(f"Kafka does not say where {min(names)} ends.")
        return states
