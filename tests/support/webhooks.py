"""Making webhooks and posting them."""

import asyncio
import http.client
import json
import threading
import uuid
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

import aiohttp

from sendtrail.infra.kafka.raw import RawEvent
from sendtrail.sandbox.delivery import signed_headers
from sendtrail.sandbox.model import Webhook

SECRET = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYX"
SAMPLES = {
    path.stem: path.read_bytes() for path in sorted(Path(__file__).parents[1].glob("events/*.json"))
}


def webhook(body):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return Webhook(f"msg_{uuid.uuid4().hex}", body)


def email_body(kind="sent", *, email_id=None, to=("ida@example.com",), tenant="acme", **data):
    now = datetime.now(UTC).isoformat()
    common = {"email_id": email_id or str(uuid.uuid4()), "created_at": now, "to": list(to)}
    tags = {"tags": {"tenant_id": tenant}} if tenant else {}
    return {"type": f"email.{kind}", "created_at": now, "data": common | tags | data}


def email_event(kind="sent", **fields):
    return webhook(email_body(kind, **fields))


def raw_event(body, received_at=None):
    hook = webhook(body)
    return RawEvent(hook.event_id, hook.body, received_at or datetime.now(UTC))


def request(port, body=b"", headers=None, *, method="POST", path="/webhooks/resend"):
    """Make one request and return its status."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=20)) as connection:
        connection.request(method, path, body, headers or {})
        return connection.getresponse().status


def post_once(port, hook, secret=SECRET):
    return request(port, hook.body, signed_headers(secret, hook))


async def deliver(session, port, hook):
    url = f"http://127.0.0.1:{port}/webhooks/resend"
    for pause in (0, 0.1, 0.5, 1, 2, 4, 8):
        await asyncio.sleep(pause)
        with suppress(aiohttp.ClientError, TimeoutError):
            headers = signed_headers(SECRET, hook)
            async with session.post(url, data=hook.body, headers=headers) as response:
                assert response.status == 200 or response.status >= 500, await response.text()
                if response.status == 200:
                    return
    raise AssertionError("the gateway did not accept a webhook")


def post(port, hooks, lanes=16):
    """Post webhooks, retrying each as Resend does until it gets its 200."""
    remaining = iter(hooks)

    async def lane(session):
        for hook in remaining:
            await deliver(session, port, hook)

    async def post_all():
        async with aiohttp.ClientSession() as session:
            await asyncio.gather(*(lane(session) for _ in range(lanes)))

    asyncio.run(post_all())


class Load:
    """Steady traffic in the background: whole emails, with every seventh event sent twice."""

    def __init__(self, port, most_emails=40_000):
        self.posted = []
        self._stop = threading.Event()
        self._finished = False
        self._thread = threading.Thread(target=self._run, args=[port, most_emails])

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        assert self._finished, "the load could not be delivered"

    def _run(self, port, most_emails):
        post(port, self._webhooks(most_emails), lanes=8)
        self._finished = True

    def _webhooks(self, most_emails):
        for number in range(most_emails):
            if self._stop.is_set():
                return
            fields = {"email_id": str(uuid.uuid4()), "tenant": f"shop-{number % 5}"}
            for kind in ("sent", "delivered"):
                self.posted.append(hook := email_event(kind, **fields))
                yield from [hook] * (1 if len(self.posted) % 7 else 2)
