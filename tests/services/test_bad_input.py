"""The worst that a signed body or a request can hold, under a cap on memory and time."""

import json
import time
from contextlib import closing

import pytest

from sendtrail.domain.events.model import MAX_DEPTH
from sendtrail.domain.health.services import CONSUMERS
from sendtrail.infra.kafka.raw import MAX_BODY_BYTES
from sendtrail_sender import request as limits
from tests.support.deployment import SENDTRAIL
from tests.support.sender import Application
from tests.support.webhooks import email_body, post, post_once, request, webhook

pytestmark = pytest.mark.slow

# In KiB. It counts each thread's stack in full, so a service at rest takes up half of it.
CAPPED = ["sh", "-c", 'ulimit -d 600000 && exec "$@"', "sh", *SENDTRAIL]
QUICKLY = 5  # seconds


def with_field(name, text, kind="bounced"):
    """Return an event that every consumer reads, with this JSON as one of its fields."""
    body = json.dumps(email_body(kind, **{name: "HERE"})).encode()
    return webhook(body.replace(b'"HERE"', text))


def filled(item):
    return b",".join([item] * ((MAX_BODY_BYTES - 1000) // (len(item) + 1)))


def test_a_backlog_of_the_worst_bodies_stops_no_consumer(deployment):
    fields = ("to", "tags", "bounce", "created_at", "other")
    names = b",".join(b'"%x":""' % number for number in range(180_000))
    huge = [b"[%b]" % filled(item) for item in (b"[]", b"{}", b'"@"', b"1.5")] + [b"{%b}" % names]
    odd = [
        b"[" * (MAX_DEPTH - 2) + b"]" * (MAX_DEPTH - 2),
        b"9" * 100_000,
        b"1e999999",
        *(b'"0000-00-00"', b'"0001-01-01T00:00:00+23:59"', b'"9999-12-31T23:59:59.999999-23:59"'),
        b'"\\ud800\\u0000"',
    ]
    readable = [with_field(name, text) for name in fields for text in huge + odd]
    unreadable = [
        with_field("other", b"[" * 900_000 + b"]" * 900_000),
        with_field("other", b'{"a":' * 300_000 + b"1" + b"}" * 300_000),
        with_field("subject", '"Grüße"'.encode("latin-1")),
        with_field("subject", b'"\xed\xa0\x80"'),
        webhook(json.dumps(email_body()).encode("utf-16")),
    ]
    deployment.start("gateway", launcher=CAPPED)
    post(deployment.port, readable + unreadable, lanes=1)

    deployment.start(*CONSUMERS, launcher=CAPPED)
    deployment.settle(*CONSUMERS)
    assert deployment.archived() == {hook.event_id: hook.body for hook in readable + unreadable}
    routed = deployment.routed_ids()
    assert sorted(routed.pop(deployment.topics.dead)) == sorted(h.event_id for h in unreadable)
    assert sorted(i for ids in routed.values() for i in ids) == sorted(h.event_id for h in readable)
    for consumer in CONSUMERS:
        assert "MemoryError" not in deployment.log(consumer)


def timed(action, *arguments):
    started = time.monotonic()
    result = action(*arguments)
    assert time.monotonic() - started < QUICKLY
    return result


def test_what_is_past_a_limit_is_refused_quickly(deployment, resend):
    deployment.start("gateway", "sender", launcher=CAPPED)
    assert timed(post_once, deployment.port, webhook(b" " * (MAX_BODY_BYTES + 1))) == 413
    assert timed(request, deployment.port, None, {"Content-Length": str(10**12)}) == 413
    assert timed(request, deployment.port, b"", {f"h{n}": "x" for n in range(100)}) == 400

    with closing(Application(deployment, resend)) as app:
        body = json.dumps(app.body(variables={"a": "HERE"})).encode()
        for text, status in [
            (b'"%b"' % (b"x" * limits.MAX_BODY_BYTES), 413),
            (b"[" * 100_000 + b"]" * 100_000, 422),
            (b"[" * limits.MAX_DEPTH + b"]" * limits.MAX_DEPTH, 422),
            (b"9" * 200_000, 422),
        ]:
            assert timed(app.post, body.replace(b'"HERE"', text))[0] == status
        app.await_state(app.send(), "sent")
