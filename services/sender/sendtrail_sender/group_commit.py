"""Requests that arrive while one group is being committed form the next."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Any

import structlog

from sendtrail.errors import RefusedError
from sendtrail.infra.settings import Settings
from sendtrail.infra.web import DatabaseAwayError, DatabaseThreads
from sendtrail_sender.deciding import Answer, Decider, Submission

log = structlog.get_logger()

RETRY = "Retry with the same idempotency key."
BUSY = f"Too much is waiting. {RETRY}"
AWAY = f"The database does not answer. {RETRY}"
_LARGEST_GROUP, _LARGEST_GROUP_BYTES = 200, 4 * 1024 * 1024
_MOST_WAITING, _MOST_WAITING_BYTES = 5000, 32 * 1024 * 1024

type _Entry = tuple[Submission, asyncio.Future[Answer]]


class GroupCommit:
    def __init__(
        self, settings: Settings, decider: Decider[Any], on_queued: Callable[[], None]
    ) -> None:
        self._decider, self._on_queued = decider, on_queued
        self._writer = DatabaseThreads(settings)
        self._waiting: deque[_Entry] = deque()
        self._waiting_bytes = 0
        self._committer: asyncio.Task[None] | None = None

    def submit(self, submission: Submission) -> asyncio.Future[Answer]:
        if len(self._waiting) >= _MOST_WAITING or self._waiting_bytes > _MOST_WAITING_BYTES:
            raise RefusedError("unavailable", BUSY)
        decided: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._waiting.append((submission, decided))
        self._waiting_bytes += _bytes_in_memory(submission)
        if not self._committer or self._committer.done():
            self._committer = asyncio.create_task(self._commit_groups())
        return decided

    async def _commit_groups(self) -> None:
        while group := self._next_group():
            answers = await self._decide([submission for submission, _ in group])
            for (_, decided), answer in zip(group, answers, strict=True):
                if not decided.done():
                    decided.set_result(answer)
            self._on_queued()

    def _next_group(self) -> list[_Entry]:
        group, size = list[_Entry](), 0
        while self._waiting and len(group) < _LARGEST_GROUP and size < _LARGEST_GROUP_BYTES:
            submission, decided = self._waiting.popleft()
            self._waiting_bytes -= _bytes_in_memory(submission)
            if not decided.done():  # Some have timed out.
                group.append((submission, decided))
                size += len(submission.body)
        return group

    async def _decide(self, submissions: list[Submission]) -> list[Answer]:
        try:
            return await self._writer.run(lambda db: self._decider.decide(db, submissions))
        except DatabaseAwayError:
            return [RefusedError("unavailable", AWAY)] * len(submissions)
        except Exception:
            if len(submissions) > 1:  # One request's fault must not fail the others.
                return [(await self._decide([submission]))[0] for submission in submissions]
            log.exception("request_failed")
            return [RefusedError("internal_error", f"Internal error. {RETRY}")]


def _bytes_in_memory(submission: Submission) -> int:
    return len(submission.body) if isinstance(submission.body, bytes) else 0
