import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from sendtrail.domain.events import formats
from sendtrail.domain.routing import claims
from sendtrail.domain.tenants import store as tenants
from sendtrail.infra.consuming.stage import Batch
from sendtrail.infra.database import connect
from sendtrail.infra.kafka.raw import RawEvent
from tests.support.deployment import FAULTY_ROUTER
from tests.support.waiting import wait_for
from tests.support.webhooks import SAMPLES, email_event, webhook


def route(deployment, hooks, **options):
    deployment.produce(hooks, **options)
    deployment.settle("router")


def test_a_record_is_avro_keyed_by_email_with_cloudevents_headers(deployment):
    deployment.start("router")
    hook, domain = (
        email_event(email_id="e-1", to=["Ida@example.com"]),
        webhook(SAMPLES["domain.created"]),
    )
    route(deployment, [hook, domain])

    [record] = deployment.records(f"{deployment.name}.tenant.acme")
    assert record.key() == b"e-1"
    assert dict(record.headers()) == {
        "ce_specversion": b"1.0",
        "ce_id": hook.event_id.encode(),
        "ce_source": b"resend",
        "ce_type": b"email.sent",
        "content-type": b"application/avro",
    }
    event = formats.decode(record.value())
    assert (event.tenant, event.recipients) == ("acme", ["ida@example.com"])
    [unrouted] = deployment.records(deployment.topics.unrouted)
    assert unrouted.key() == b"7e6e9877-fff0-4bcc-976d-f15fd6e6de65"
    assert dict(unrouted.headers())["reason"] == b"no_tenant"


@pytest.mark.slow
def test_tags_that_look_alike_get_topics_of_their_own(deployment):
    deployment.start("router", SENDTRAIL_TENANT_TAG="org")
    values = ["a_b", "a.b", "A_B", "a b", "a_b\0", "../a_b", "é", "x" * 300, "x" * 301]
    route(deployment, [email_event(tags={"org": value, "tenant_id": "no"}) for value in values])
    routed = deployment.routed_ids()
    assert [len(ids) for ids in routed.values()] == [1] * len(values)
    assert all(topic.startswith(deployment.topics.tenant_prefix) for topic in routed)


def test_past_the_cap_new_tenants_are_unrouted_and_old_ones_go_on(deployment):
    deployment.start("router", SENDTRAIL_MAX_TENANTS="2")
    hooks = [email_event(tenant=tenant) for tenant in ("one", "two", "three", "one")]
    route(deployment, hooks, partition=0)
    assert deployment.routed_ids() == {
        deployment.topics.of_tenant("one"): [hooks[0].event_id, hooks[3].event_id],
        deployment.topics.of_tenant("two"): [hooks[1].event_id],
        deployment.topics.unrouted: [hooks[2].event_id],
    }
    [refused] = deployment.records(deployment.topics.unrouted)
    assert dict(refused.headers())["reason"] == b"tenant_cap"
    assert formats.decode(refused.value()).tenant == "three"


def test_the_cap_holds_when_replicas_race(deployment):
    def admit(replica):
        with connect(deployment.settings) as db:
            return tenants.admit(db, [f"{replica}-{n}" for n in range(4)], 10, "avro")

    with ThreadPoolExecutor(8) as pool:
        assert sum(map(len, pool.map(admit, range(8)))) == 10


def test_a_copy_is_dropped_within_the_ttl_on_any_partition_and_routed_after_it(deployment):
    hook, start = email_event(), datetime.now(UTC) - timedelta(days=3)
    # The first claim is made before the router has a watermark to prune by.
    deployment.produce([hook], received_at=start, partition=0)
    deployment.produce([hook], received_at=start + timedelta(minutes=59), partition=1)
    deployment.start("router", SENDTRAIL_DEDUPE_TTL="1h")
    deployment.settle("router")
    assert list(deployment.routed_ids().values()) == [[hook.event_id]]

    wait_for(lambda: not deployment.sql("SELECT 1 FROM sendtrail.claims"))
    route(deployment, [hook, hook])
    assert list(deployment.routed_ids().values()) == [[hook.event_id] * 2]


def batch_of(*places, received_at=None):
    received_at = received_at or datetime.now(UTC)
    events = [RawEvent(event_id, b"", received_at, *place) for event_id, *place in places]
    return Batch(events, [], {0: 10, 1: 11}, None, {})


def test_a_claim_belongs_to_one_record_until_it_expires(deployment):
    ttl = timedelta(hours=1)
    with connect(deployment.settings) as db:
        claims.claim(db, batch_of(("a", 1, 5)), ttl)
        again = batch_of(("a", 0, 5), ("b", 0, 6), ("a", 1, 5), ("b", 1, 6))
        assert claims.claim(db, again, ttl) == again.events[1:3]
        late = batch_of(("a", 1, 9), received_at=datetime.now(UTC) + ttl)
        assert claims.claim(db, late, ttl) == late.events


def test_replicas_that_claim_in_opposite_orders_do_not_deadlock(deployment):
    def claim(partition):
        with connect(deployment.settings) as db:
            won = []
            for turn in range(10):
                places = [(f"{turn}-{n}", partition, turn * 2000 + n) for n in range(2000)]
                batch = batch_of(*(reversed(places) if partition else places))
                won += claims.claim(db, batch, timedelta(hours=1))
            return [raw.event_id for raw in won]

    with ThreadPoolExecutor(2) as pool:
        one, other = pool.map(claim, [0, 1])
    assert len(one + other) == len(set(one + other)) == 20_000


@pytest.mark.parametrize("point", ["claimed", "written", "committed"])
def test_kill_9_between_its_commits_loses_and_repeats_nothing(deployment, point):
    hooks = [email_event(tenant=f"shop-{n % 3}") for n in range(60)]
    deployment.produce(hooks + hooks[:20])
    deployment.start("router", launcher=[*FAULTY_ROUTER, point, "SIGKILL"], wait=False)
    deployment.await_end("router")
    assert deployment.sql("SELECT 1 FROM sendtrail.claims")
    assert deployment.sql("SELECT max(next_offset) FROM sendtrail.positions") == [(0,)]
    wait_for(lambda: bool(deployment.routed_ids()) == (point == "committed"))

    deployment.start("router")
    route(deployment, hooks[40:])
    deployment.assert_routed_once(hooks)


@pytest.mark.slow
@pytest.mark.parametrize("point", ["claimed", "written"])
def test_a_frozen_router_that_wakes_after_its_successor_repeats_nothing(deployment, point):
    deployment.variables["SENDTRAIL_INSTANCE_ID"] = ""
    hooks = [email_event(tenant=f"shop-{n % 3}") for n in range(60)]
    deployment.produce(hooks[:30])
    deployment.start("router", launcher=[*FAULTY_ROUTER, point, "SIGSTOP"], wait=False)
    zombie = psutil.Process(deployment.process("router").pid)
    wait_for(lambda: zombie.status() == psutil.STATUS_STOPPED)

    deployment.start("router.2", SENDTRAIL_INSTANCE_ID="")
    deployment.settle("router")
    deployment.signal("router", signal.SIGCONT)
    wait_for(lambda: deployment.metric("router", "consumer_failures_total"))
    deployment.stop("router.2")
    route(deployment, hooks[30:])
    deployment.assert_routed_once(hooks)
