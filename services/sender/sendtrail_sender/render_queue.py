"""Sharing two render processes, so that a caller who overruns them delays nobody else."""

import asyncio
import hashlib
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple
from weakref import WeakValueDictionary

import msgspec

from sendtrail.domain.journeys.render_process import OverrunError, RenderProcess
from sendtrail.domain.journeys.templates import Parts
from sendtrail.errors import RefusedError

_MOST_BYTES_OF_A_KEY, _MOST_BYTES = 32 * 1024 * 1024, 80 * 1024 * 1024
_BYTES_OF_A_JOB = 8192  # besides its body and variables
_REMEMBER_SECONDS = 60
_PAUSE_SECONDS = 0.1


class RenderJob(NamedTuple):
    key_id: str
    journey_id: str
    tenant: str | None
    templates: Sequence[Parts]
    variables: str  # as JSON, which takes the least room while it waits


class _Overrun(NamedTuple):
    at: float
    digest: bytes
    message: str


class _Lane:
    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self._process, self._thread = RenderProcess(), ThreadPoolExecutor(1)

    async def render(self, job: RenderJob) -> list[Parts]:
        return await asyncio.get_running_loop().run_in_executor(
            self._thread,
            lambda: self._process.render(job.templates, msgspec.json.decode(job.variables)),
        )


class RenderQueue:
    """Callers take turns. A key and journey that overran get the second process for a minute."""

    def __init__(self) -> None:
        self._usual, self._slow = _Lane(), _Lane()
        self._callers: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()
        self._overruns: dict[tuple[str, str], _Overrun] = {}
        self._bytes: Counter[str] = Counter()

    async def render(self, job: RenderJob, body_bytes: int) -> list[Parts]:
        caller = self._callers.setdefault((job.key_id, job.journey_id, job.tenant), asyncio.Lock())
        with self._room_for(job, body_bytes):
            async with caller:
                if not self._last_overrun(job):
                    async with self._usual.lock:
                        if not self._last_overrun(job):
                            return await self._render_in(self._usual, job)
                if (last := self._last_overrun(job)) and last.digest == _digest(job):
                    # Reading a request costs the writer time too, so repeats must not race.
                    await asyncio.sleep(_PAUSE_SECONDS)
                    raise RefusedError("template_error", last.message)
                async with self._slow.lock:
                    return await self._render_in(self._slow, job)

    async def _render_in(self, lane: _Lane, job: RenderJob) -> list[Parts]:
        try:
            return await lane.render(job)
        except OverrunError as error:
            overrun = _Overrun(time.monotonic(), _digest(job), str(error))
            self._overruns[job.key_id, job.journey_id] = overrun
            raise

    def _last_overrun(self, job: RenderJob) -> _Overrun | None:
        last = self._overruns.get((job.key_id, job.journey_id))
        return last if last and time.monotonic() - last.at < _REMEMBER_SECONDS else None

    @contextmanager
    def _room_for(self, job: RenderJob, body_bytes: int) -> Iterator[None]:
        if self._bytes[job.key_id] > _MOST_BYTES_OF_A_KEY or self._bytes.total() > _MOST_BYTES:
            raise RefusedError("unavailable", "Too much is waiting to be rendered. Try again.")
        size = Counter({job.key_id: body_bytes + len(job.variables) + _BYTES_OF_A_JOB})
        self._bytes += size
        try:
            yield
        finally:
            self._bytes -= size


def _digest(job: RenderJob) -> bytes:
    return hashlib.sha256(msgspec.json.encode([job.templates, job.variables])).digest()
