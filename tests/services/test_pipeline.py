"""All four services together."""

import json
import random
import re
import urllib.request
from collections import Counter
from pathlib import Path

import pytest

from sendtrail.domain.events import formats
from sendtrail.domain.health.services import PIPELINE, SERVICES
from sendtrail.infra.kafka.raw import MAX_BODY_BYTES
from sendtrail.sandbox.model import Webhook
from tests.support.waiting import wait_for
from tests.support.webhooks import SAMPLES, Load, email_body, email_event, post, webhook


def test_every_sample_posted_three_times_is_archived_once_and_routed_once(deployment):
    deployment.start(*SERVICES)
    hooks = [webhook(body) for body in SAMPLES.values()]
    assert len(hooks) == 53
    copies = hooks * 3
    # One copy of the bounce comes first, since two suppressions take their tenant from it.
    post(deployment.port, [copies.pop(list(SAMPLES).index("email.bounced"))])
    deployment.settle("router")
    post(deployment.port, random.Random(1).sample(copies, len(copies)), lanes=4)
    deployment.settle()

    assert deployment.archived() == {hook.event_id: hook.body for hook in hooks}
    expected = Counter()
    for hook in hooks:
        caused = b'"source_id": "' in hook.body
        tenant = re.search(rb'"(shop-\d+)"', SAMPLES["email.bounced"] if caused else hook.body)
        topic = tenant and deployment.topics.of_tenant(tenant[1].decode())
        expected[topic or deployment.topics.unrouted, hook.event_id, hook.body] += 1
    routed = Counter(
        (topic, event.event_id, event.json.encode())
        for topic in deployment.routed_ids()
        for event in (formats.decode(record.value()) for record in deployment.records(topic))
    )
    assert routed == expected
    for service in ("archiver", "router"):
        assert deployment.metric(service, f"{service}_records_total", result="duplicate") == 106


def test_whatever_was_signed_passes_every_stage(deployment):
    deployment.start(*SERVICES)
    noise = random.Random(2).randbytes
    largest = json.dumps(email_body(subject=noise(2**20 - 200).hex())).encode()
    readable = [
        webhook(largest.ljust(MAX_BODY_BYTES)),
        email_event(
            subject="a\0b", tags={"tenant_id": "acme", "x\0": "y\0"}, to=["a\0@x", "\ud83d"]
        ),
        email_event(email_id=noise(5000).hex(), to=[noise(5000).hex()] * 150),
        email_event(template_id=None, never_seen_before={"a": 1}),
        email_event("teleported"),
        email_event(to=[], created_at="0001-01-01T00:00:00Z"),
        webhook(email_body(created_at="9999-12-31T23:59:59-12:00") | {"created_at": "9999-12-31"}),
    ]
    unreadable = [
        webhook(body) for body in (b"null", b"", b"{", b"\xff", b"[" * 10**6, noise(MAX_BODY_BYTES))
    ]
    long_id = Webhook("msg_" + noise(2000).hex(), b"null")
    post(deployment.port, [*readable, *unreadable, long_id])
    deployment.settle()

    archived = deployment.archived()
    [shortened] = [event_id for event_id in archived if event_id[:100] == long_id.event_id[:100]]
    unreadable.append(Webhook(shortened, long_id.body))
    assert archived == {hook.event_id: hook.body for hook in readable + unreadable}
    on_topic = deployment.records(deployment.topics.of_tenant("acme"))
    bodies = [formats.decode(record.value()).json.encode() for record in on_topic]
    assert sorted(bodies) == sorted(hook.body for hook in readable)
    dead = deployment.records(deployment.topics.dead)
    assert {r.key().decode(): r.value() for r in dead} == {h.event_id: h.body for h in unreadable}
    reasons = {record.value(): dict(record.headers())["reason"] for record in dead}
    assert (reasons[b"null"], reasons[b"\xff"]) == (b"not_an_object", b"not_utf8")
    for consumer in ("archiver", "router", "gap-monitor"):
        assert deployment.metric(consumer, "consumer_failures_total") == 0


def test_kill_9_of_each_service_under_load_loses_and_repeats_nothing(deployment):
    deployment.start("gateway", *PIPELINE)
    with Load(deployment.port) as load:
        for service in (*PIPELINE, "gateway") * 2:
            work = "gateway_requests_total" if service == "gateway" else "consumer_records_total"
            wait_for(lambda service=service, work=work: deployment.metric(service, work) > 200)
            deployment.kill(service)
            deployment.start(service)
    deployment.assert_whole(load.posted)


@pytest.mark.slow
def test_replicas_come_and_go_under_load(deployment):
    deployment.variables["SENDTRAIL_INSTANCE_ID"] = ""  # so that they leave the group as they stop
    first = ("archiver", "router", "gap-monitor")
    second = [f"{name}.2" for name in first]
    deployment.start("gateway", *first)
    with Load(deployment.port) as load:
        deployment.start(*second, SENDTRAIL_INSTANCE_ID="")
        for name in (*first, *second):
            wait_for(lambda name=name: deployment.metric(name, "consumer_records_total") > 200)
        deployment.stop(*first)
    deployment.assert_whole(load.posted)


def test_every_service_has_health_json_logs_and_documented_metrics_that_start_at_zero(
    deployment, resend
):
    deployment.start(*SERVICES)
    deployment.settle("sender")
    wait_for(lambda: deployment.metric("reconciler", "archive_complete_timestamp_seconds"))
    exposed = ""
    for service in SERVICES:
        url = deployment.metrics_url(service)
        exposed += urllib.request.urlopen(url).read().decode()
        assert urllib.request.urlopen(url.replace("/metrics", "/healthz")).status == 200
        lines = [json.loads(line) for line in deployment.log(service).splitlines()]
        assert {line["service"] for line in lines} == {service}
        assert all({"time", "level", "event"} <= line.keys() for line in lines)
    for series in (
        'sendtrail_gateway_requests_total{outcome="forged"}',
        'sendtrail_router_records_total{result="dead",topic="raw"}',
        'sendtrail_gaps_open{kind="no_sent"}',
        'sendtrail_consumer_failures_total{topic="replay"}',
    ):
        assert f"{series} 0.0" in exposed
    manual = (Path(__file__).parents[2] / "docs" / "monitoring.md").read_text()
    documented = set(re.findall(r"^\| `(sendtrail_\w+)", manual, re.MULTILINE))
    assert set(re.findall(r"# TYPE (sendtrail_\w+)", exposed)) == documented
