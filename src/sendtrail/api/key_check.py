"""Refusing a wrong API key before its request takes any room.

This only lets requests in. Whatever answers one reads its key again, so revoking a key works
at once.
"""

import asyncio
import time
from functools import partial

from sendtrail.domain.access.keys import ApiKey, authorise, find_keys
from sendtrail.domain.access.scopes import Scope
from sendtrail.infra.web import DatabaseThreads

_DEADLINE_SECONDS = _REMEMBER_SECONDS = 10
_REST_SECONDS = 0.02


class KeyCheck:
    """Keys that it does not know are looked up together, so a flood costs few queries."""

    def __init__(self, database: DatabaseThreads) -> None:
        self._database = database
        self._known: dict[bytes, tuple[ApiKey, float]] = {}
        self._asked: dict[bytes, list[asyncio.Future[ApiKey | None]]] = {}
        self._looking: asyncio.Task[None] | None = None

    async def require(self, digest: bytes, scope: Scope) -> ApiKey:
        key, until = self._known.get(digest, (None, 0))
        if key and time.monotonic() < until:
            return authorise(key, scope)
        found: asyncio.Future[ApiKey | None] = asyncio.get_running_loop().create_future()
        self._asked.setdefault(digest, []).append(found)
        if not self._looking or self._looking.done():
            self._looking = asyncio.create_task(self._look_up())
        async with asyncio.timeout(_DEADLINE_SECONDS):
            return authorise(await found, scope)

    def forget(self, digest: bytes) -> None:
        self._known.pop(digest, None)

    async def _look_up(self) -> None:
        while asked := self._asked:
            self._asked, keys, failure = {}, {}, None
            try:
                keys = await self._database.run(partial(find_keys, digests=list(asked)))
            except Exception as error:
                failure = error
            until = time.monotonic() + _REMEMBER_SECONDS
            self._known |= {digest: (key, until) for digest, key in keys.items()}
            for digest, waiting in asked.items():
                for found in (future for future in waiting if not future.done()):
                    found.set_exception(failure) if failure else found.set_result(keys.get(digest))
            if len(keys) < len(asked):
                await asyncio.sleep(_REST_SECONDS)
