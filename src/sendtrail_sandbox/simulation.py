"""Playing sample traffic to a sandbox."""

import asyncio
import random
import time
from collections.abc import Callable
from dataclasses import dataclass

import aiohttp

from sendtrail.errors import SendtrailError
from sendtrail.installation import read_installation
from sendtrail.migrations import connect_migrated
from sendtrail.service import StopSignal, webhook_url
from sendtrail.settings import Settings
from sendtrail_sandbox.delivery import deliver
from sendtrail_sandbox.samples import Samples

_PARALLEL_EMAILS = 32


@dataclass(frozen=True)
class Plan:
    emails: int | None  # None plays on until the process is told to stop
    tenants: int
    lost_outcomes: int  # the first emails get none, and so become gaps
    repeat_share: float
    emails_per_second: float | None


@dataclass
class Played:
    emails: int = 0
    events: int = 0
    repeats: int = 0
    lost_outcomes: int = 0


def simulate(settings: Settings, plan: Plan, on_email: Callable[[], None]) -> Played:
    with connect_migrated(settings) as db:
        if read_installation(db).mode != "sandbox" or settings.has_resend_account:
            raise SendtrailError("This installation is live. Sample traffic is for a sandbox only.")
    if not settings.sandbox_secret:
        raise SendtrailError("Set SENDTRAIL_DATA_DIR to the sandbox's folder, and nothing else.")
    return asyncio.run(_Player(settings, plan, on_email).play())


class _Player:
    def __init__(self, settings: Settings, plan: Plan, on_email: Callable[[], None]) -> None:
        self._plan = plan
        self._on_email = on_email
        self._url = webhook_url(settings)
        self._secret = settings.signing_secrets()[0]
        self._samples = Samples(settings.tenant_tag, plan.tenants)
        self._played = Played()
        self._stop = StopSignal()
        self._next_at = time.monotonic()

    async def play(self) -> Played:
        lanes = 1 if self._plan.emails_per_second else _PARALLEL_EMAILS
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=15)) as session:
            await asyncio.gather(*(self._lane(session) for _ in range(lanes)))
        return self._played

    async def _lane(self, session: aiohttp.ClientSession) -> None:
        # Stops only between emails: half of one would be a gap that nobody asked for.
        while not self._stop.received and self._played.emails != self._plan.emails:
            if (wait := self._next_at - time.monotonic()) > 0:
                await asyncio.sleep(min(wait, 0.1))
                continue
            if self._plan.emails_per_second:
                self._next_at += 1 / self._plan.emails_per_second
            await self._play_email(session)
            self._on_email()

    async def _play_email(self, session: aiohttp.ClientSession) -> None:
        played = self._played
        lose = played.emails < self._plan.lost_outcomes
        webhooks = self._samples.email(lose_outcome=lose)
        repeats = [webhook for webhook in webhooks if random.random() < self._plan.repeat_share]
        played.emails += 1
        played.lost_outcomes += lose
        played.events += len(webhooks)
        played.repeats += len(repeats)
        for webhook in webhooks + repeats:
            await deliver(session, self._url, self._secret, webhook)
