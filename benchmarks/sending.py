"""The send API beside the usual receiver, and dispatch. See docs/performance.md."""

import argparse
import json
import statistics
import tempfile
import time
import uuid

from benchmarks.contenders import UsualReceiver, cpu_seconds
from benchmarks.load import http_post, post_all
from benchmarks.workload import Workload
from sendtrail.database import connect
from sendtrail_local.first_try import sample_key
from sendtrail_local.stack import running_stack
from sendtrail_sender import holds, log
from sendtrail_sender.journey import parse_journey
from sendtrail_sender.journeys import apply_journey

CONNECTIONS = 128
LONE_EMAILS = 20


def main():
    parser = argparse.ArgumentParser(prog="make bench-send", description=__doc__)
    parser.add_argument("--requests", type=int, default=20_000, help="in each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--html-bytes", type=int, nargs="+", default=[400, 20_000])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=".", prefix=".bench-") as folder:
        variables = {"SENDTRAIL_DATA_DIR": folder}
        with running_stack(variables, 0, assume_yes=False, on_step=lambda _: None) as stack:
            bench = Bench(stack, options.requests)
            for html_bytes in options.html_bytes:
                print(f"\nEmails of {html_bytes} bytes")
                bench.accept(html_bytes, options.rounds)
            bench.dispatch(options.html_bytes[0])


class Bench:
    def __init__(self, stack, requests):
        self._stack, self._settings, self._count = stack, stack.settings, requests
        self._db = connect(stack.settings)
        self._usual = UsualReceiver(stack)

    def accept(self, html_bytes, rounds):
        trigger, secret = self._journey(html_bytes), self._settings.signing_secrets()[0]
        ours, usual = [], []
        for _ in range(rounds):
            with cpu_seconds(self._stack) as used:
                ours.append(self._queue(trigger, self._count))
            webhooks = Workload(100, 400).requests(secret, self._count)
            usual.append(_rate(self._usual.port, webhooks))
        if log.cancel(self._db, log.Filter(journey=trigger)) != rounds * self._count:
            raise SystemExit("Not every request was stored.")
        ours, usual = statistics.median(ours), statistics.median(usual)
        print(f"  accepted {ours:.0f} a second, the usual receiver {usual:.0f}: {ours / usual:.2f}")
        costs = (f"{name} {used[name] / self._count * 1e6:.0f}" for name in ("sender", "postgres"))
        print(f"  µs of CPU per request: {', '.join(costs)}")

    def dispatch(self, html_bytes):
        trigger = self._journey(html_bytes)
        self._queue(trigger, self._count)
        started = time.perf_counter()
        self._release(trigger)
        fresh = self._lone_delays(self._journey(html_bytes), LONE_EMAILS // 2)
        self._await_sent(trigger, self._count)
        rate = self._count / (time.perf_counter() - started)
        ratio = rate / self._settings.resend_rate
        print(f"\nA backlog leaves at {rate:.0f} a second: {ratio:.0f} times one email a request")
        print(f"An email during it leaves in {_spread(fresh)}")
        print(f"A lone email leaves in {_spread(self._lone_delays(self._journey(html_bytes)))}")

    def _journey(self, html_bytes):
        name = uuid.uuid4().hex
        rows = (f"<p>{uuid.uuid4()}</p>" for _ in range(html_bytes // 43))
        step = {"subject": "Hello {{ name }}", "html": '<a href="{{ url }}">Go</a>' + "".join(rows)}
        fields = {"id": name, "trigger_key": name, "status": "active", "from": "a@acme.example"}
        apply_journey(self._db, self._settings, parse_journey(fields | {"steps": [step]}))
        return name

    def _requests(self, trigger, count):
        headers = {"authorization": f"Bearer {sample_key(self._settings)}"}
        bodies = (
            {
                "trigger_key": trigger,
                "to": f"{key[:12]}@mail.example",
                "variables": {"name": "Ida", "url": f"https://acme.example/{key}"},
                "idempotency_key": key,
            }
            for key in (uuid.uuid4().hex for _ in range(count))
        )
        return [
            http_post("/api/transactional/send", headers, json.dumps(b).encode()) for b in bodies
        ]

    def _queue(self, trigger, count):
        """Return the rate of acceptance. The mail is held, so that the stand-in takes no CPU."""
        holds.pause(self._db, "journey", trigger)
        return _rate(self._settings.sender_api_port, self._requests(trigger, count))

    def _release(self, trigger):
        holds.resume(self._db, "journey", trigger)

    def _lone_delays(self, trigger, count=LONE_EMAILS):
        for sent, request in enumerate(self._requests(trigger, count), 1):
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


def _rate(port, requests):
    started = time.perf_counter()
    post_all(port, requests, CONNECTIONS)
    return len(requests) / (time.perf_counter() - started)


def _spread(seconds):
    return f"{statistics.median(seconds):.3f} s, at most {max(seconds):.3f} s"


if __name__ == "__main__":
    main()
