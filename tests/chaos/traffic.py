"""Steady webhooks and sends, and the ledger of what was acknowledged.

The stand-in does not list these webhooks, so the reconciler cannot make up for a lost one.
"""

import asyncio
import itertools
import json
import random
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field

import aiohttp
import uvloop

from sendtrail.sandbox.delivery import signed_headers
from sendtrail.sandbox.model import new_secret
from tests.chaos.rig import PATIENCE
from tests.support.sender import STEP
from tests.support.webhooks import SECRET, email_event

TENANTS = [f"shop-{number}" for number in range(10)]
_SENDS_A_SECOND = 10
_COURSES = {  # each with its weight
    (("sent", "delivered"), None): 80,
    (("sent", "delivered", "opened"), None): 13,
    (("sent", "bounced"), None): 5,
    (("sent",), "no_outcome"): 1,
    (("delivered",), "no_sent"): 1,
}


@dataclass
class Ledger:
    events: list = field(default_factory=list)  # those that got their 200
    repeats: int = 0
    gaps: set = field(default_factory=set)  # (email id, kind)
    begun: list = field(default_factory=list)  # idempotency keys
    accepted: dict = field(default_factory=dict)  # message ids, by key
    written_off: set = field(default_factory=set)  # keys that a restore may have lost
    wrong_answers: list = field(default_factory=list)


class Traffic:
    def __init__(self, rig, seed, rate):
        self.ledger, self.rate, self._rig = Ledger(), rate, rig
        self._dice, self._stopping, self._failure = random.Random(seed), False, None
        self._closed = False
        # Mail that waits is mail that a backup holds as unsent.
        delayed = rig.app.journey(steps=[STEP | {"delay": "3s"}])
        self._triggers = [rig.app.trigger, delayed["trigger_key"]]
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def finish(self):
        """Start nothing more, and see what was begun through."""
        self._stopping = True
        self._thread.join()
        self.check()

    def close(self):
        self._stopping = self._closed = True
        self._thread.join()

    def check(self):
        if self._failure:
            raise self._failure

    def _run(self):
        async def run():
            connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=5)
            timeout = aiohttp.ClientTimeout(total=15)
            async with aiohttp.ClientSession(connector=connector, timeout=timeout) as self._http:
                await asyncio.gather(
                    self._steadily(self._post_email, lambda: self.rate / 2.1, lanes=100),
                    self._steadily(self._send, lambda: _SENDS_A_SECOND, lanes=20),
                )

        try:
            uvloop.run(run())
        except Exception as failure:
            self._failure = failure

    async def _steadily(self, work, rate, lanes):
        numbers, due = itertools.count(), time.monotonic()

        async def lane():
            nonlocal due
            while not self._stopping:
                due += 1 / rate()
                await asyncio.sleep(due - time.monotonic())
                await work(next(numbers))

        await asyncio.gather(*(lane() for _ in range(lanes)))

    async def _post_email(self, number):
        dice, ledger = self._dice, self.ledger
        [(steps, gap)] = dice.choices(list(_COURSES), list(_COURSES.values()))
        email_id, tenant = str(uuid.uuid4()), dice.choice(TENANTS)
        if gap:
            ledger.gaps.add((email_id, gap))
        for step in dice.sample(steps, len(steps)):
            await self._post(hook := email_event(step, email_id=email_id, tenant=tenant))
            ledger.events.append(hook)
            if dice.random() < 0.15:
                await self._post(dice.choice([hook, dice.choice(ledger.events)]))
                ledger.repeats += 1
        if number % 100 == 0:
            await self._post(email_event(tenant=tenant), new_secret(), expected=401)

    async def _post(self, hook, secret=SECRET, expected=200):
        def request():
            headers = signed_headers(secret, hook)
            return self._http.post(self._rig.webhook_url, data=hook.body, headers=headers)

        status, text = await self._until_answered(request)
        if status != expected:
            self.ledger.wrong_answers.append(f"A webhook got {status}, not {expected}: {text}")

    async def _send(self, number):
        dice, ledger = self._dice, self.ledger
        ledger.begun.append(key := f"order-{number}")
        for _ in range(dice.choice([1, 1, 2, 3])):
            await self._submit(key)
        await self._submit(dice.choice(ledger.begun))

    async def _submit(self, key):
        ledger, app, number = self.ledger, self._rig.app, int(key.removeprefix("order-"))
        body = app.body(
            trigger_key=self._triggers[number % 2],
            tenant=TENANTS[number % len(TENANTS)],
            to=f"{key}@mail.example",
            idempotency_key=key,
        )
        url = f"{self._rig.sender_url}/api/transactional/send"
        headers = {"authorization": f"Bearer {app.key}"}
        status, text = await self._until_answered(
            lambda: self._http.post(url, json=body, headers=headers),
            is_wanted=lambda: key not in ledger.written_off,
        )
        ids = json.loads(text)["message_ids"] if status == 202 else None
        if status and (not ids or ledger.accepted.setdefault(key, ids) != ids):
            ledger.wrong_answers.append(f"{key} got {status}: {text}")

    async def _until_answered(self, request, is_wanted=lambda: True):
        deadline = time.monotonic() + PATIENCE
        while is_wanted():
            with suppress(aiohttp.ClientError, TimeoutError):
                async with request() as response:
                    if response.status not in (408, 503):
                        return response.status, await response.text()
            assert not self._closed
            assert time.monotonic() < deadline, f"a request had no answer for {PATIENCE} s"
            await asyncio.sleep(0.5)
        return None, None
