"""Signing webhooks and delivering them, on Resend's schedule of retries."""

import asyncio
import random
from collections.abc import Coroutine
from datetime import UTC, datetime, timedelta
from typing import Any

import aiohttp
from standardwebhooks import Webhook as Signer
from yarl import URL

from sendtrail.infra.text import is_loopback
from sendtrail.sandbox.model import Attempt, Endpoint, Event, Webhook, new_id, now
from sendtrail.sandbox.switches import Switches

_RETRY_WAITS = (5, 300, 1800, 7200, 18_000, 36_000, 36_000)
_DISABLED_AFTER = timedelta(days=5)
_AT_ONCE = 64


def signed_headers(secret: str, webhook: Webhook, at: datetime | None = None) -> dict[str, str]:
    at = at or datetime.now(UTC)
    return {
        "content-type": "application/json",
        "svix-id": webhook.event_id,
        "svix-timestamp": str(int(at.timestamp())),
        "svix-signature": Signer(secret).sign(webhook.event_id, at, webhook.body),
    }


class Courier:
    def __init__(self, dice: random.Random) -> None:
        self._dice = dice
        self._session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=15))
        self._lanes = asyncio.Semaphore(_AT_ONCE)
        self._tasks: set[asyncio.Task[Any]] = set()
        self.first_tries: set[asyncio.Task[Any]] = set()
        self.dropped = self.repeated = 0

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._session.close()

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def dispatch(self, endpoint: Endpoint, event: Event, switches: Switches) -> None:
        dice = self._dice
        if dice.random() < switches.drop:
            self.dropped += 1
            event.attempts.append(Attempt(new_id(), 200, "ok", now()))
            event.status = "success"
            return
        twice = dice.random() < switches.repeat
        self.repeated += twice
        waits = [switches.delay + dice.random() * switches.reorder for _ in range(1 + twice)]
        event.next_attempt_at = now() + timedelta(seconds=min(waits))
        task = self.spawn(self._try_first(endpoint, event, sorted(waits), switches.speed))
        self.first_tries.add(task)
        task.add_done_callback(self.first_tries.discard)

    def replay(self, endpoint: Endpoint, event: Event, switches: Switches) -> None:
        """Try once. That starts no retries, and leaves running ones alone."""
        if self._dice.random() >= switches.drop_replays:
            self.spawn(self._post(endpoint, event))

    async def _try_first(
        self, endpoint: Endpoint, event: Event, waits: list[float], speed: float
    ) -> None:
        await asyncio.sleep(waits[0])
        if await self._post(endpoint, event):
            event.status, event.next_attempt_at = "success", None
        else:
            event.status = "attempting"
            self.spawn(self._retry(endpoint, event, speed))
        for wait in waits[1:]:
            await asyncio.sleep(wait - waits[0])
            await self._post(endpoint, event)

    async def _retry(self, endpoint: Endpoint, event: Event, speed: float) -> None:
        outcome = "failed"
        for wait in _RETRY_WAITS:
            seconds = wait * self._dice.uniform(0.8, 1.2) / speed
            event.next_attempt_at = now() + timedelta(seconds=seconds)
            await asyncio.sleep(seconds)
            if now() - (endpoint.failing_since or now()) > _DISABLED_AFTER / speed:
                endpoint.status, endpoint.failing_since = "disabled", None
            if endpoint.status != "enabled":
                break
            if await self._post(endpoint, event):
                outcome = "success"
                break
        event.status, event.next_attempt_at = outcome, None

    async def _post(self, endpoint: Endpoint, event: Event) -> bool:
        status, answer = 0, "The sandbox delivers to this machine only."
        if is_loopback(URL(endpoint.url).host):
            async with self._lanes:
                status, answer = await self._request(endpoint, event.delivery)
        event.attempts.append(Attempt(new_id(), status, answer, now()))
        accepted = 200 <= status < 300
        endpoint.failing_since = None if accepted else endpoint.failing_since or now()
        return accepted

    async def _request(self, endpoint: Endpoint, webhook: Webhook) -> tuple[int, str]:
        at = now()
        headers = signed_headers(endpoint.secret, webhook, at)
        if (former := endpoint.former_secret) and at < former[1]:
            signature = signed_headers(former[0], webhook, at)["svix-signature"]
            headers["svix-signature"] += f" {signature}"
        try:
            async with self._session.post(
                endpoint.url, data=webhook.body, headers=headers, allow_redirects=False
            ) as response:
                return response.status, (await response.text(errors="replace"))[:200]
        except (aiohttp.ClientError, TimeoutError) as error:
            return 0, str(error) or "No answer."
