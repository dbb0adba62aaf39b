"""A request's way from its connection to its commit, for both send APIs."""

import asyncio
from collections.abc import Callable
from typing import Any, NamedTuple

from aiohttp import web

from sendtrail.api.key_check import KeyCheck
from sendtrail.api.requests import bearer_secret
from sendtrail.domain.access.keys import ApiKey, digest_of
from sendtrail.domain.access.scopes import Scope
from sendtrail.domain.sending import metrics
from sendtrail.errors import RefusedError
from sendtrail.infra.database import Database
from sendtrail.infra.settings import Settings
from sendtrail.infra.web import DatabaseThreads
from sendtrail_sender import spooling
from sendtrail_sender.composing import Rendered
from sendtrail_sender.deciding import Decider, Submission
from sendtrail_sender.group_commit import AWAY, BUSY, GroupCommit
from sendtrail_sender.render_queue import RenderJob, RenderQueue

# A large request may stand behind 15 others of 40 MB.
_DEADLINE_SECONDS, _DEADLINE_SECONDS_IF_LARGE = 10, 240


class Writers(NamedTuple):
    """Large requests have a writer of their own, so that they hold up no other."""

    small: GroupCommit
    large: GroupCommit


class Acceptor:
    def __init__(
        self,
        settings: Settings,
        on_queued: Callable[[], None],
        on_unverified_domain: Callable[[], None],
    ) -> None:
        self._settings = settings
        self._on_queued, self._on_unverified_domain = on_queued, on_unverified_domain
        self._keys, self._reader = KeyCheck(DatabaseThreads(settings)), DatabaseThreads(settings, 2)
        self._renderer, self._spool = RenderQueue(), spooling.Spool()

    def writers(self, kind: type[Decider[Any]]) -> Writers:
        deciders = (kind(self._settings, self._on_unverified_domain) for _ in Writers._fields)
        return Writers(*(GroupCommit(self._settings, d, self._on_queued) for d in deciders))

    async def accept(
        self,
        request: web.Request,
        writers: Writers,
        limit: int = spooling.MAX_BYTES,
        batch_validation: str | None = None,
    ) -> dict[str, Any]:
        """Return the answer once the request is durable, or refuse it."""
        digest, key = await self._admit(request, "email:send")
        body, is_whole = await spooling.read_if_small(request, limit)
        header_key = request.headers.get("idempotency-key")
        given = Submission(digest, body, header_key, None, batch_validation)
        if is_whole:
            return await self._decide(given, writers.small, _DEADLINE_SECONDS)
        async with self._spool.body(request, body, limit, key.tenant or key.id) as spooled:
            given = given._replace(body=spooled)
            return await self._decide(given, writers.large, _DEADLINE_SECONDS_IF_LARGE)

    async def run[Result](
        self, request: web.Request, scope: Scope, work: Callable[[Database, bytes], Result]
    ) -> Result:
        """Do brief work that is given the digest of the request's key, and checks it again."""
        digest, _ = await self._admit(request, scope)
        async with asyncio.timeout(_DEADLINE_SECONDS):
            return await self._reader.run(lambda db: work(db, digest))

    async def _admit(self, request: web.Request, scope: Scope) -> tuple[bytes, ApiKey]:
        digest = digest_of(bearer_secret(request))
        return digest, await self._keys.require(digest, scope)

    async def _decide(self, given: Submission, writer: GroupCommit, seconds: int) -> dict[str, Any]:
        rendering = False
        try:
            async with asyncio.timeout(seconds):
                while isinstance(answer := await writer.submit(given), RenderJob | None):
                    if answer:
                        rendering = True
                        held = min(len(given.body), spooling.SMALL_BYTES)
                        contents = await self._renderer.render(answer, held)
                        given = given._replace(rendered=Rendered(answer.templates, contents))
                        rendering = False
        except TimeoutError:
            raise RefusedError("unavailable", BUSY if rendering else AWAY) from None
        if isinstance(answer, RefusedError):
            if answer.code == "unauthorized":
                self._keys.forget(given.key_digest)
            raise answer.detached()
        metrics.REQUESTS[answer["status"]].inc()
        return answer
