"""Each key's and each tenant's share of a process, so that none can hold up another."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from aiolimiter import AsyncLimiter

from sendtrail.domain.access.keys import ApiKey
from sendtrail.errors import RefusedError


@dataclass(frozen=True)
class Limit:
    rate: int  # requests a second
    open: int  # requests that are not answered yet, long polls included
    running: int  # of those, how many may have a thread. The others wait their turn.


UNBOUND_KEY = Limit(rate=200, open=500, running=4)
BOUND_KEY = Limit(rate=50, open=50, running=2)
TENANT = Limit(rate=100, open=100, running=4)  # all its keys together, since it can make more
THREADS = 12
MOST_OPEN = 2000  # The port's other connections are kept for sends.
BURST_SECONDS = 10
WAIT_SECONDS = 10.0
BYTES_PER_REQUEST = 64 * 1024  # A larger body counts as several requests.


def max_body_bytes(key: ApiKey) -> int:
    return 256 * 1024 if key.tenant else 4 * 1024 * 1024


class _Share:
    def __init__(self, whose: str, limit: Limit) -> None:
        self.whose, self.limit, self.open = whose, limit, 0
        self.bucket = AsyncLimiter(limit.rate * BURST_SECONDS, BURST_SECONDS)
        self.threads = asyncio.Semaphore(limit.running)

    def check(self, cost: int) -> None:
        if not self.bucket.has_capacity(cost):
            raise _limited(f"{self.whose} may make {self.limit.rate} requests a second.")
        if self.open + cost > self.limit.open:
            raise _limited(f"{self.whose} may have {self.limit.open} requests open at once.")


class Limits:
    """Only real keys get here, so it holds no more shares than there are keys and tenants."""

    def __init__(self) -> None:
        self._shares: dict[tuple[str, str], _Share] = {}
        self._open = 0

    @asynccontextmanager
    async def admit(self, key: ApiKey, body_bytes: int) -> AsyncIterator[None]:
        """Count a request, or refuse it at once."""
        shares, cost = self._shares_of(key), 1 + body_bytes // BYTES_PER_REQUEST
        for share in shares:
            share.check(cost)
        # When the process is full, a key with nothing open still gets in.
        if self._open >= MOST_OPEN and shares[-1].open:
            raise RefusedError("unavailable", "Too many requests are open. Try again.")
        for share in shares:
            await share.bucket.acquire(cost)  # It has room, so this does not wait.
        self._count(shares, cost)
        try:
            yield
        finally:
            self._count(shares, -cost)

    @asynccontextmanager
    async def turn(self, key: ApiKey) -> AsyncIterator[None]:
        """Wait until the key may use a thread."""
        async with AsyncExitStack() as held:
            try:
                async with asyncio.timeout(WAIT_SECONDS):
                    for share in self._shares_of(key):
                        await held.enter_async_context(share.threads)
            except TimeoutError:
                raise _limited("Your earlier requests are still running.") from None
            yield

    def _count(self, shares: list[_Share], change: int) -> None:
        self._open += change
        for share in shares:
            share.open += change

    def _shares_of(self, key: ApiKey) -> list[_Share]:
        if not key.tenant:
            return [self._share("A key", key.id, UNBOUND_KEY)]
        return [
            self._share("A key", key.id, BOUND_KEY),
            self._share("A tenant", key.tenant, TENANT),
        ]

    def _share(self, whose: str, name: str, limit: Limit) -> _Share:
        if (whose, name) not in self._shares:
            self._shares[whose, name] = _Share(whose, limit)
        return self._shares[whose, name]


def _limited(cause: str) -> RefusedError:
    return RefusedError("rate_limited", f"{cause} Try again in a moment.")
