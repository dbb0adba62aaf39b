"""Both send APIs beside the usual receiver, and dispatch."""

import base64
import json
import os
import random
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched, product
from statistics import median

import httpx

from benchmarks import report
from benchmarks.intake import UsualReceiver
from benchmarks.load import CONNECTIONS, http_post, post_all
from benchmarks.rig import account, fresh_rig
from benchmarks.workload import Workload
from sendtrail.domain.journeys.journey import parse_journey
from sendtrail.domain.journeys.store import apply_journey
from sendtrail.domain.sending import holds, messages
from sendtrail.local.first_try import sample_key
from sendtrail.resend.client import open_http

REQUEST_BYTES = (2000, 60_000)
SMALL_BYTES = 400
_ENVELOPE_BYTES = 260
LONE_EMAILS = 20
ATTACHMENT_BYTES = 5_000_000
_MOST_BYTES_AT_ONCE = 16_000_000  # Beyond that the API may ask for a retry.
_MAIL_OF_A_TENANT = "sendtrail.outgoing WHERE coalesce(tenant, '@' || domain) = %s"
_FROM = "a@resend.dev"  # which is no tenant's


def run(options):
    with fresh_rig(sandbox=True) as rig:
        bench = Bench(rig, options.events // 7)
        bench.accept(options.rounds, options.connections)
        bench.dispatch(options.rounds)
        bench.reset_beside_others(options.events * 2 // 3)


class Bench:
    """Each measurement sends as a tenant of its own."""

    def __init__(self, rig, requests):
        self._rig, self._settings, self._db, self._count = rig, rig.settings, rig.db, requests
        self._port = rig.settings.sender_api_port
        self._headers = {"authorization": f"Bearer {sample_key(self._settings)}"}
        self._trigger = self._journey()

    def accept(self, rounds, connections):
        usual = UsualReceiver(self._rig, Workload())
        apis = {"a journey": self._journey_request, "POST /emails": self._email_request}
        for size, at_once in product(REQUEST_BYTES, connections):
            if size * at_once > _MOST_BYTES_AT_ONCE:
                continue
            report.heading(f"The send APIs: requests of {size / 1000:g} KB, {at_once} connections")
            usual.workload = Workload(body_bytes=size)
            count, theirs = usual.workload.bounded(self._count), []
            ours = {name: [] for name in apis}
            for _ in range(rounds):
                theirs.append(usual.play_round(count, at_once))
                for name, request in apis.items():
                    ours[name].append(self._accept_round(request, count, size, at_once))
            report.figure(usual.name, theirs)
            for name, results in ours.items():
                rates, costs = zip(*results, strict=True)
                report.figure(f"accepted by {name}", rates)
                report.costs(costs)
                report.ratio("  beside the usual receiver", rates, theirs)
        usual.account()

    def accept_once(self):
        """Return the rate of one round of small requests, whose mail is then discarded."""
        return self._accept_round(self._journey_request, self._count, SMALL_BYTES, CONNECTIONS)[0]

    def dispatch(self, rounds):
        limit = self._settings.resend_rate
        report.heading(f"Dispatch, at {limit:g} requests a second")
        rates, count = [], self._count // 2
        for _ in range(rounds):
            tenant, started = self._backlog(count), time.monotonic()
            self._await_sent(tenant, count)
            rates.append(count / (time.monotonic() - started))
        report.figure(f"a backlog of {count:,}", rates)
        report.ratio("beside the most that one email a request allows", rates, [limit])
        self._report_lone_resets()
        account(rounds * count + LONE_EMAILS, self._count_mail())

    def reset_beside_others(self, count):
        report.heading(f"One tenant drains {count:,} emails, and another sends attachments")
        draining, attaching, stop = self._backlog(count), _name(), threading.Event()
        with ThreadPoolExecutor(1) as thread:
            uploading = thread.submit(self._send_attachments, attaching, stop)
            try:
                self._await_sent(attaching, 1)
                self._report_lone_resets()
            finally:
                stop.set()
        print(f"  {uploading.result()} attachments of {ATTACHMENT_BYTES / 1e6:g} MB came meanwhile")
        print(f"  {self._discard(draining):,} emails were still waiting at the end")

    def _accept_round(self, request, count, size, connections):
        """The mail is held, so that the stand-in takes no CPU."""
        holds.pause(self._db, "tenant", tenant := _name())
        requests = [request(tenant, size) for _ in range(count)]
        result = self._rig.time(partial(post_all, self._port, requests, connections), count)
        account(count, {"stored": self._discard(tenant)})
        return result

    def _backlog(self, count):
        """Return a tenant that has just begun to send so many."""
        holds.pause(self._db, "tenant", tenant := _name())
        emails = (self._email(tenant, SMALL_BYTES) for _ in range(count))
        batches = [
            self._post("/emails/batch", batch) for batch in batched(emails, 100, strict=False)
        ]
        post_all(self._port, batches, 4)
        holds.resume(self._db, "tenant", tenant)
        return tenant

    def _send_attachments(self, tenant, stop):
        """Send two a second until told to stop, and return how many."""
        content = base64.b64encode(os.urandom(ATTACHMENT_BYTES)).decode()
        attachments = [{"filename": "report.pdf", "content": content}]
        body = json.dumps(self._email(tenant, SMALL_BYTES) | {"attachments": attachments}).encode()
        request, count = http_post("/emails", self._headers, body), 0
        while not stop.wait(0.5):
            post_all(self._port, [request], 1)
            count += 1
        return count

    def _report_lone_resets(self):
        tenant, trigger, dice = _name(), self._journey(expires_after="15m"), random.Random(1)
        for sent in range(1, LONE_EMAILS + 1):
            time.sleep(dice.uniform(0.1, 0.4))  # so that they meet the rate limit at any phase
            post_all(self._port, [self._journey_request(tenant, SMALL_BYTES, trigger)], 1)
            self._await_sent(tenant, sent)
        query = f"SELECT accepted_at - created_at FROM {_MAIL_OF_A_TENANT}"
        delays = [delay.total_seconds() for (delay,) in self._db.execute(query, [tenant])]
        print(f"  a lone reset leaves in {median(delays):.3f} s, at most {max(delays):.3f} s")

    def _discard(self, tenant):
        """Canceling would make an event of each, and the next round would pay for those."""
        query = f"DELETE FROM {_MAIL_OF_A_TENANT} AND state IN ('queued', 'held')"
        with messages.changing(self._db):
            return self._db.execute(query, [tenant]).rowcount

    def _count_mail(self):
        recipients, query = [], {"limit": 100}
        with open_http(self._settings, httpx.Timeout(60)) as stand_in:
            while page := stand_in.get("/sandbox/mail", params=query).json()["data"]:
                recipients += (str(email["to"]) for email in page)
                query["after"] = page[-1]["id"]
        return {"at the stand-in": len(recipients), "distinct": len(set(recipients))}

    def _journey(self, **fields):
        step = {
            "subject": "Hello {{ name }}",
            "html": '<p>{{ text }}</p><a href="{{ url }}">Go</a>',
        }
        fields |= {"id": (name := _name()), "trigger_key": name, "status": "active", "from": _FROM}
        apply_journey(self._db, self._settings, parse_journey(fields | {"steps": [step]}))
        return name

    def _journey_request(self, tenant, size, trigger=None):
        variables = {"name": "Ida", "url": f"https://acme.example/{_name()}", "text": _text(size)}
        body = {"trigger_key": trigger or self._trigger, "to": _address(), "tenant": tenant}
        return self._post("/api/transactional/send", body | {"variables": variables})

    def _email_request(self, tenant, size):
        return self._post("/emails", self._email(tenant, size))

    def _email(self, tenant, size):
        html = f'<p>{_text(size)}</p><a href="https://acme.example/{_name()}">Go</a>'
        tags = [{"name": self._settings.tenant_tag, "value": tenant}]
        return {"from": _FROM, "to": [_address()], "subject": "Hello", "html": html, "tags": tags}

    def _post(self, path, body):
        headers = self._headers | {"idempotency-key": _name()}
        return http_post(path, headers, json.dumps(body).encode())

    def _await_sent(self, tenant, count):
        query = f"SELECT count(accepted_at) FROM {_MAIL_OF_A_TENANT}"
        deadline = time.monotonic() + 600
        while self._db.execute(query, [tenant]).fetchone() < (count,):
            if time.monotonic() > deadline:
                raise SystemExit("Not every message was sent.")
            time.sleep(0.2)


def _name():
    return uuid.uuid4().hex


def _address():
    return f"{_name()[:16]}@mail.example"


def _text(request_bytes):
    return base64.urlsafe_b64encode(os.urandom((request_bytes - _ENVELOPE_BYTES) * 3 // 4)).decode()
