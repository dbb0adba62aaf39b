"""10,000 sends through both APIs, each retried at random, with answers lost on both hops and
senders killed."""

import asyncio
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import aiohttp
import pytest

from tests.support.ports import free_ports
from tests.support.sender import Application, an_email
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]

SENDS = 10_000
FAULTS = {"lose_answers": 0.1, "fail_sends": 0.03, "latency": 0.2}


class Storm:
    def __init__(self, app):
        self.app, self.deployment = app, app.deployment
        # Not a block's gateway port, which a replica may get for its metrics while these are free.
        self.ports = {name: free_ports().kafka for name in ("sender.1", "sender.2")}
        self.answers = {}
        self.kills = self.lost_answers = 0
        self._dice = random.Random(1)
        for name in self.ports:
            self.start(name)

    def start(self, name):
        self.deployment.start(name, SENDTRAIL_SENDER_PORT=str(self.ports[name]))

    def send(self, numbers, until):
        """Send while killing the senders in turn, and go on killing until the condition holds."""
        with ThreadPoolExecutor(1) as pool:
            sending = pool.submit(asyncio.run, self._send_all(iter(numbers)))
            while not (sending.done() and (sending.exception() or until())):
                name = list(self.ports)[self.kills % 2]
                self.deployment.kill(name)
                self.kills += 1
                self.start(name)
            sending.result()

    async def _send_all(self, numbers):
        async def lane(session):
            for number in numbers:
                for _ in range(self._dice.choice([1, 1, 2, 3])):
                    answer = await self._until_answered(session, number)
                    assert self.answers.setdefault(number, answer) == answer

        headers = {"authorization": f"Bearer {self.app.key}"}
        async with aiohttp.ClientSession(headers=headers) as session:
            await asyncio.gather(*(lane(session) for _ in range(16)))

    def _request(self, number):
        to = f"person{number}@mail.example"
        if number % 2:
            return "/api/transactional/send", self.app.body(to=to, idempotency_key=None)
        if number % 10 == 2:
            return "/emails/batch", [an_email(to=to)]
        # Each of these takes a request to Resend to itself.
        attachments = None if number % 200 else [{"filename": "a.pdf", "content": "JVBERg=="}]
        return "/emails", an_email(to=to, cc="copy@mail.example", attachments=attachments)

    async def _until_answered(self, session, number):
        (path, body), key = self._request(number), {"idempotency-key": f"order-{number}"}
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            url = f"http://127.0.0.1:{self._dice.choice(list(self.ports.values()))}"
            with suppress(aiohttp.ClientError):
                async with session.post(url + path, json=body, headers=key) as response:
                    assert response.status in (200, 202, 503), await response.text()
                    if self._dice.random() < 0.1:
                        self.lost_answers += 1
                    elif response.status != 503:
                        answer = await response.json()
                        return answer.get("message_ids") or [answer.get("data", [answer])[0]["id"]]
            await asyncio.sleep(0.005)
        raise AssertionError("no sender answered")

    def states(self):
        return Counter(
            dict(self.deployment.sql("SELECT id, state FROM sendtrail.outgoing")).values()
        )

    def emails_by_number(self):
        return Counter(int(email["to"][0][6:].partition("@")[0]) for email in self.app.mail())


@pytest.fixture
def storm(deployment, resend):
    # Resend's own limit, and no webhooks to help.
    resend.account.endpoints.remove(resend.ours)
    resend.switch(rate_limit=10, **FAULTS)
    deployment.configure(SENDTRAIL_RESEND_RATE="10")
    with closing(Application(deployment, resend)) as app:
        yield Storm(app)


def test_each_key_gets_exactly_one_email(storm):
    storm.send(range(SENDS), until=lambda: not storm.states()["queued"])
    wait_for(lambda: storm.states() == {"sent": SENDS}, 120)
    assert storm.emails_by_number() == Counter(range(SENDS))
    assert sorted(storm.app.sent_ids()) == sorted(ids[0] for ids in storm.answers.values())
    assert storm.kills >= 5
    print(f"{storm.kills} kills, {storm.lost_answers} answers lost to the application")


def test_after_an_outage_of_over_a_day_none_is_sent_twice_and_the_unsettled_are_unknown(storm):
    app, deployment, resend = storm.app, storm.deployment, storm.app.resend
    storm.send(range(SENDS // 2), until=lambda: True)
    resend.switch(lose_answers=1, fail_sends=0.5)
    storm.send(range(SENDS // 2, SENDS), until=lambda: True)
    for name in storm.ports:
        deployment.kill(name)
    wait_for(
        lambda: all(use.result for use in resend.do(lambda: list(resend.account.idempotency_keys)))
    )

    # 25 hours pass.
    query = "SELECT id FROM sendtrail.outgoing WHERE state = %s ORDER BY id"
    in_doubt = deployment.sql(query, "sending")
    deployment.sql("UPDATE sendtrail.batches SET deadline = deadline - interval '25 hours'")
    keys = resend.account.idempotency_keys
    resend.do(lambda: [keys.remove(use) for use in keys])
    resend.switch(**FAULTS)
    for name in storm.ports:
        storm.start(name)
    storm.send(range(0, SENDS, 3), until=lambda: not storm.states()["queued"])

    wait_for(lambda: storm.states().keys() == {"sent", "unknown"}, 120)
    assert deployment.sql(query, "unknown") == in_doubt
    assert set(storm.emails_by_number().values()) == {1}
    sent, unknown = ({id_ for (id_,) in deployment.sql(query, s)} for s in ("sent", "unknown"))
    assert sent < set(app.sent_ids()) <= sent | unknown
    assert len(sent | unknown) == SENDS
    print(
        f"{storm.kills} kills; {len(unknown)} unknown, {len(app.sent_ids()) - len(sent)} had left"
    )
