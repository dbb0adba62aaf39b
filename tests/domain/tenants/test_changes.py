"""Changing tenants and routes: whom it holds up, what it asks, and what it hands over."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import get_type_hints

import psutil
import pytest
from confluent_kafka import Consumer

from sendtrail.domain.journeys.journey import parse_journey
from sendtrail.domain.journeys.store import apply_journey
from sendtrail.domain.routing.rules import RuleBook
from sendtrail.domain.tenants.accounts import address_notes
from sendtrail.errors import SendtrailError
from sendtrail.infra.database import connect, transaction
from sendtrail.infra.kafka.clients import make_producer
from sendtrail.infra.kafka.cluster import Cluster
from sendtrail.infra.settings import Settings
from sendtrail.operations.routes import add_route, remove_route
from sendtrail.operations.tenant_removal import remove_tenant
from sendtrail.operations.tenants import add_tenant
from tests.support.api import calling
from tests.support.deployment import FAULTY_ROUTER, Deployment
from tests.support.sender import STEP, Application
from tests.support.waiting import wait_for
from tests.support.webhooks import email_event

JOURNEY = {
    "id": "j",
    "trigger_key": "j",
    "status": "active",
    "steps": [STEP],
    "from": "a@b.example",
}
WAITING = """
    SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'
"""


@pytest.fixture(scope="module")
def shared(servers, tmp_path_factory):
    with closing(Deployment.installed(servers, tmp_path_factory.mktemp("changes"))) as deployment:
        yield deployment


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    """No archiver runs here, and no consumer is cut off."""
    monkeypatch.setattr("sendtrail.operations.replays.await_watermark", lambda *_: True)
    monkeypatch.setattr("sendtrail.domain.tenants.accounts._WAITING_FETCH_SECONDS", 0)


def change(deployment, operation, name, **fields):
    request = get_type_hints(operation.function)["request"](name=name, **fields)
    with calling(deployment) as context:
        return operation(replace(context, time_limit=60), request)


def change_a_journey(deployment):
    with connect(deployment.settings) as db:
        db.execute("SET lock_timeout = '20s'")
        apply_journey(db, deployment.settings, parse_journey(JOURNEY))


def read_as_a_send_does(deployment):
    with connect(deployment.settings) as db, transaction(db):
        db.execute("SET LOCAL lock_timeout = '1s'")
        return RuleBook("tenant_id").current(db)


@pytest.mark.parametrize(
    ("slow_call", "work"),
    [
        ("require_topics", partial(change, operation=add_tenant, name="slow")),
        ("delete_topic", partial(change, operation=add_tenant, name="slow", rebuild=True)),
        ("was_written_to", partial(change, operation=add_tenant, name="slower", format="json")),
        ("require_topics", partial(change, operation=add_route, name="slow")),
    ],
)
def test_sends_and_journeys_do_not_wait_for_a_change_that_waits_on_kafka(
    shared, monkeypatch, slow_call, work
):
    called, answered, real = threading.Event(), threading.Event(), getattr(Cluster, slow_call)

    def slow(*arguments):
        called.set()
        answered.wait(30)
        return real(*arguments)

    monkeypatch.setattr(Cluster, slow_call, slow)
    with ThreadPoolExecutor() as pool:
        changed = pool.submit(work, shared)
        assert called.wait(30)
        try:
            read_as_a_send_does(shared)
            change_a_journey(shared)
            version = read_as_a_send_does(shared).version
        finally:
            answered.set()
        changed.result()
    assert read_as_a_send_does(shared).version > version


@pytest.mark.parametrize(
    ("add", "remove"), [(add_tenant, remove_tenant), (add_route, remove_route)]
)
def test_a_change_waits_for_the_routers_batch_and_sends_do_not_wait_behind_it(shared, add, remove):
    change(shared, add, "leaving")
    with ThreadPoolExecutor() as pool, connect(shared.settings) as router:
        with transaction(router):
            RuleBook("tenant_id").for_routing(router)
            removed = pool.submit(change, shared, remove, "leaving", delete_data=False)
            wait_for(lambda: shared.sql(WAITING))
            read_as_a_send_does(shared)
            change_a_journey(shared)
            assert not removed.done()
        removed.result()


@pytest.mark.parametrize(
    "deleting",
    [
        ("tenants", "add", "asked", "--rebuild"),
        ("tenants", "remove", "asked", "--delete-data"),
        ("routes", "remove", "asked", "--delete-data"),
    ],
)
def test_at_a_terminal_a_topic_is_deleted_only_after_a_yes(shared, deleting):
    kind = deleting[0]
    topic = (shared.topics.of_tenant if kind == "tenants" else shared.topics.of_route)("asked")

    def has_records():
        return shared.cluster.was_written_to(topic)

    def fill():
        shared.report(kind, "add", "asked")
        producer = make_producer(shared.settings, defaults={}, required={})
        for _ in range(3):
            producer.produce(topic, b"record")
        assert producer.flush(30) == 0

    fill()
    refused = shared.run(*deleting, typed="\n")
    assert refused.returncode == 1
    assert f"{topic}, with up to 3 records" in refused.stderr.decode()
    assert has_records()
    assert not any(
        row.get("removed") for row in shared.report(kind, "list") if row["name"] == "asked"
    )
    assert shared.run(*deleting, typed="y\n").returncode == 0
    assert not has_records()
    for flags, typed in [(["--yes"], ""), ([], None)]:
        fill()
        assert shared.run(*deleting, *flags, typed=typed).returncode == 0
        assert not has_records()


def test_a_topic_is_not_rebuilt_under_a_consumer_that_would_skip_events(shared):
    topic = shared.add_tenant("reading")["topic"]
    with closing(Consumer(shared.settings.kafka | {"group.id": f"{topic}.main"})) as consumer:
        consumer.subscribe([topic])
        wait_for(lambda: consumer.poll(0.1) is None and consumer.assignment())
        before = shared.cluster.state_of(topic).id
        refused = shared.run("tenants", "add", "reading", "--rebuild")
        assert f"Stop the consumers of {topic}.main" in refused.stderr.decode()
        assert shared.cluster.state_of(topic).id == before
    shared.add_tenant("reading", "--rebuild")
    assert shared.cluster.state_of(topic).id != before


@pytest.mark.accounts
def test_tenants_get_their_own_address_which_we_need_not_reach(shared):
    theirs = {
        "SENDTRAIL_TENANT_BOOTSTRAP_SERVERS": f"127.0.0.1:{shared.port}",
        "SENDTRAIL_TENANT_SECURITY_PROTOCOL": "sasl_ssl",
    }
    for action in ("add", "rotate"):
        printed = shared.run("tenants", action, "outside", **theirs).stdout.decode()
        assert f"bootstrap.servers=127.0.0.1:{shared.port}\n" in printed
        assert "security.protocol=SASL_SSL\n" in printed
        assert "sasl.password=" in printed
    with pytest.raises(SendtrailError, match="SENDTRAIL_TENANT_BOOTSTRAP_SERVERS"):
        Settings.parse({"SENDTRAIL_TENANT_BOOTSTRAP_SERVERS": "kafka.example.com"})


@pytest.mark.parametrize(
    ("servers", "is_internal"),
    [
        ("kafka:9092", True),
        ("bootstrap.kafka.svc.cluster.local:9092", True),
        ("localhost:9092", False),
        ("127.0.0.1:8720", False),
        ("kafka.example.com:9093", False),
    ],
)
def test_an_address_that_only_containers_know_comes_with_a_note(servers, is_internal):
    settings = Settings.parse({"SENDTRAIL_KAFKA_BOOTSTRAP_SERVERS": servers})
    assert bool(address_notes(settings)) == is_internal


def test_removal_cancels_the_tenants_waiting_mail_and_says_how_much(deployment, resend):
    deployment.add_tenant("acme")
    assert deployment.run("dispatch", "pause").returncode == 0
    deployment.start("sender")
    with closing(Application(deployment, resend)) as app:
        own, others = app.send_many(2, tenant="acme"), app.send(tenant="globex")
        for count in (2, 0):
            [removed] = deployment.report("tenants", "remove", "acme")
            assert removed["canceled_messages"] == count
        assert app.states(own) == [("canceled", "tenant_removed")] * 2
        assert app.states(others)[0][0] in ("queued", "held")


@pytest.mark.slow
def test_a_stalled_router_holds_up_no_send_and_commits_nothing_once_its_lock_has_lapsed(deployment):
    deployment.add_tenant("acme")
    deployment.start("router", launcher=[*FAULTY_ROUTER, "claimed", "SIGSTOP"])
    deployment.produce([hook := email_event()])
    router = psutil.Process(deployment.process("router").pid)
    wait_for(lambda: router.status() == psutil.STATUS_STOPPED)
    with ThreadPoolExecutor() as pool:
        removed = pool.submit(change, deployment, remove_tenant, "acme", delete_data=False)
        wait_for(lambda: deployment.sql(WAITING))
        read_as_a_send_does(deployment)
        # As the server does after 15 s, but before Kafka has given the router up.
        deployment.sql("""
            SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE datname = current_database() AND state = 'idle in transaction'
        """)
        removed.result()
    router.resume()
    deployment.settle("router")
    assert deployment.routed_ids() == {deployment.topics.unrouted: [hook.event_id]}
