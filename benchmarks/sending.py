"""The send API beside the usual receiver, and dispatch."""

import json
import secrets
import time
import uuid
from functools import partial
from itertools import product
from statistics import median

import httpx

from benchmarks import report
from benchmarks.intake import UsualReceiver
from benchmarks.load import CONNECTIONS, http_post, post_all
from benchmarks.rig import account, fresh_rig
from benchmarks.workload import Workload
from sendtrail.domain.journeys.journey import parse_journey
from sendtrail.domain.journeys.store import apply_journey
from sendtrail.domain.sending import holds, log, queries
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.local.first_try import sample_key
from sendtrail.resend.client import open_http

REQUEST_BYTES = (400, 2000, 100_000)
_ENVELOPE_BYTES = 220
LONE_EMAILS = 10
_MOST_BYTES_AT_ONCE = 16_000_000  # Beyond that the API may ask for a retry.


def run(options):
    with fresh_rig(sandbox=True) as rig:
        bench = Bench(rig, options.events // 7)
        bench.accept(options.rounds, options.connections)
        bench.dispatch(options.rounds)


class Bench:
    def __init__(self, rig, requests):
        self._rig, self._settings, self._db, self._count = rig, rig.settings, rig.db, requests

    def accept(self, rounds, connections):
        usual = UsualReceiver(self._rig, Workload())
        for size, at_once in product(REQUEST_BYTES, connections):
            if size * at_once > _MOST_BYTES_AT_ONCE:
                continue
            report.heading(f"The send API: requests of {size / 1000:g} KB, {at_once} connections")
            usual.workload, trigger = Workload(body_bytes=size), self._journey()
            count, ours, theirs = usual.workload.bounded(self._count), [], []
            for _ in range(rounds):
                theirs.append(usual.play_round(count, at_once))
                ours.append(self._queue(trigger, count, size, at_once))
            account(rounds * count, {"stored": self._cancel(trigger)})
            rates, costs = zip(*ours, strict=True)
            report.figure(usual.name, theirs)
            report.figure("accepted", rates)
            report.costs(costs)
            report.ratio("beside the usual receiver", rates, theirs)
        usual.account()

    def accept_once(self):
        """Return the rate of one round of small requests, whose mail is then canceled."""
        rate, _ = self._queue(trigger := self._journey(), self._count)
        account(self._count, {"stored": self._cancel(trigger)})
        return rate

    def dispatch(self, rounds):
        limit = self._settings.resend_rate
        report.heading(f"Dispatch, at {limit:g} requests a second")
        rates, during, count = [], [], self._count // 2
        for _ in range(rounds):
            self._queue(trigger := self._journey(), count)
            started = time.monotonic()
            holds.resume(self._db, "journey", trigger)
            during += self._lone_delays(self._journey())
            self._await_sent(trigger, count)
            rates.append(count / (time.monotonic() - started))
        report.figure(f"a backlog of {count:,}", rates)
        report.ratio("beside the most that one email a request allows", rates, [limit])
        alone = self._lone_delays(self._journey())
        account(rounds * (count + LONE_EMAILS) + LONE_EMAILS, self._count_mail())
        for name, delays in (("an email during it", during), ("a lone email", alone)):
            print(f"  {name} leaves in {median(delays):.3f} s, at most {max(delays):.3f} s")

    def _cancel(self, trigger):
        waiting = queries.tenants_by_id(self._db, queries.Filter(ALL_TENANTS, journey=trigger))
        return log.cancel_messages(self._db, list(waiting))

    def _count_mail(self):
        recipients, query = [], {"limit": 100}
        with open_http(self._settings, httpx.Timeout(60)) as stand_in:
            while page := stand_in.get("/sandbox/mail", params=query).json()["data"]:
                recipients += (str(email["to"]) for email in page)
                query["after"] = page[-1]["id"]
        return {"at the stand-in": len(recipients), "distinct": len(set(recipients))}

    def _journey(self):
        name = uuid.uuid4().hex
        step = {
            "subject": "Hello {{ name }}",
            "html": '<p>{{ text }}</p><a href="{{ url }}">Go</a>',
        }
        fields = {"id": name, "trigger_key": name, "status": "active", "from": "a@acme.example"}
        apply_journey(self._db, self._settings, parse_journey(fields | {"steps": [step]}))
        return name

    def _requests(self, trigger, count, size=REQUEST_BYTES[0]):
        padding = size - _ENVELOPE_BYTES
        headers = {"authorization": f"Bearer {sample_key(self._settings)}"}
        bodies = (
            {
                "trigger_key": trigger,
                "to": f"{key[:16]}@mail.example",
                "variables": {
                    "name": "Ida",
                    "url": f"https://acme.example/{key}",
                    "text": secrets.token_urlsafe(padding)[:padding],
                },
                "idempotency_key": key,
            }
            for key in (uuid.uuid4().hex for _ in range(count))
        )
        return [
            http_post("/api/transactional/send", headers, json.dumps(b).encode()) for b in bodies
        ]

    def _queue(self, trigger, count, size=REQUEST_BYTES[0], connections=CONNECTIONS):
        """The mail is held, so that the stand-in takes no CPU."""
        holds.pause(self._db, "journey", trigger)
        requests = self._requests(trigger, count, size)
        port = self._settings.sender_api_port
        return self._rig.time(partial(post_all, port, requests, connections), count)

    def _lone_delays(self, trigger):
        for sent, request in enumerate(self._requests(trigger, LONE_EMAILS), 1):
            post_all(self._settings.sender_api_port, [request], 1)
            self._await_sent(trigger, sent)
        query = "SELECT accepted_at - created_at FROM sendtrail.messages WHERE journey_id = %s"
        return [delay.total_seconds() for (delay,) in self._db.execute(query, [trigger])]

    def _await_sent(self, trigger, count):
        query = (
            "SELECT count(*) FROM sendtrail.outgoing WHERE accepted_at < now() AND journey_id = %s"
        )
        deadline = time.monotonic() + 600
        while self._db.execute(query, [trigger]).fetchone() != (count,):
            if time.monotonic() > deadline:
                raise SystemExit("Not every message was sent.")
            time.sleep(0.2)
