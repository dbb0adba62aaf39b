"""The stand-in for Resend, on a thread of the test's own process."""

import asyncio
import socket
import threading
from concurrent.futures import Future

import uvloop

from sendtrail.resend.event_types import LIFECYCLE
from sendtrail.sandbox.model import Email, Endpoint
from sendtrail.sandbox.server import standing_in
from tests.support.waiting import wait_for

KEY = "re_test_0123456789abcdefghij"
LIST = "GET /webhooks/{id}/events"
FETCH = "GET /webhooks/{id}/events/{event_id}"
REPLAY = "POST /webhooks/{id}/events/{event_id}/replay"


class Resend:
    def __init__(self, port=0):
        listener = socket.create_server(("127.0.0.1", port))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.variables = {"RESEND_API_URL": self.url, "RESEND_API_KEY": KEY}
        self.ours = None
        started = Future()
        self._thread = threading.Thread(target=uvloop.run, args=[self._serve(listener, started)])
        self._thread.start()
        stand_in = started.result(10)
        self.account, self.gate = stand_in.account, stand_in.gate
        self.requests = self.gate.requests
        self.switch(rate_limit=100_000)

    async def _serve(self, listener, started):
        self._loop, self._done = asyncio.get_running_loop(), asyncio.Event()
        async with standing_in(listener, KEY, seed=1) as stand_in:
            started.set_result(stand_in)
            await self._done.wait()

    def close(self):
        self._loop.call_soon_threadsafe(self._done.set)
        self._thread.join()

    def do(self, action):
        """Run a function on the stand-in's thread, and return its result."""

        async def run():
            return action()

        return asyncio.run_coroutine_threadsafe(run(), self._loop).result(120)

    def switch(self, **changes):
        self.account.switches = self.account.switches.changed(changes)

    def add_webhook(self, url, types=LIFECYCLE, **fields):
        return self.do(lambda: self.account.endpoints.add(Endpoint(url, types, **fields)))

    def new_email(self, tenant="acme", to=("ida@mail.example",)):
        request = {"from": "hello@acme.example", "to": list(to), "subject": "Hello"}
        request["tags"] = [{"name": "tenant_id", "value": tenant}]
        return self.do(lambda: self.account.emails.add(Email(request)))

    def play(self, *steps, email=None, to=None, **switches):
        """Take an email, by default a new one, through steps. Return the events."""
        email, chosen = email or self.new_email(), self.account.switches.changed(switches)
        return self.do(
            lambda: self.account.advance(email, steps, to or email.request["to"], chosen)
        )

    def emails(self, count, **switches):
        """Send and deliver emails. Return the events, once each has had its first try."""
        events = [e for _ in range(count) for e in self.play("sent", "delivered", **switches)]
        self.await_first_tries()
        return events

    def await_first_tries(self, seconds=60):
        wait_for(lambda: not self.account.courier.first_tries, seconds)

    def writes(self):
        """Return the kinds of request so far that were no mere reads."""
        return {route for route in self.requests if not route.startswith("GET")}


def ids(events):
    return {event.delivery.event_id for event in events}


def deliveries(events):
    return [event.delivery for event in events]
