import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from confluent_kafka import TopicPartition

import sendtrail
from sendtrail.domain.events.formats import ENCODERS
from sendtrail.domain.events.model import read_event
from sendtrail.domain.tenants.tenancy import Tenancy
from sendtrail.infra.kafka.clients import make_producer
from tests.support.deployment import Deployment
from tests.support.waiting import wait_for
from tests.support.webhooks import email_body, raw_event

pytestmark = pytest.mark.accounts


class Tenant:
    """A topic that has the events a, b and c, and an aborted one between them."""

    def __init__(self, deployment):
        self.deployment = deployment
        handover = deployment.add_tenant("acme")
        self.topic, self.kafka = handover["topic"], handover["kafka"]
        self.write(["a", "aborted", "b", "c"])

    def write(self, names):
        required = {"transactional.id": self.deployment.name}
        producer = make_producer(self.deployment.settings, defaults={}, required=required)
        producer.init_transactions(30)
        for name in names:
            event = read_event(raw_event(email_body(email_id=name)), Tenancy("tenant_id"))
            producer.begin_transaction()
            producer.produce(self.topic, ENCODERS["avro"](event))
            producer.flush()
            producer.abort_transaction() if name == "aborted" else producer.commit_transaction()

    def read(self, group, *, failures=0, **options):
        """Subscribe until c comes, failing that often at b. Return each call's email id."""
        stop, calls = threading.Event(), []
        self.calls = calls

        def handler(event):
            calls.append(event.email_id)
            if event.email_id == "b" and calls.count("b") <= failures:
                raise ValueError("not now")
            if event.email_id == "c":
                stop.set()

        # Its own settings cannot switch off what the promises rest on.
        unsafe = {"isolation.level": "read_uncommitted", "enable.auto.offset.store": True}
        kafka = self.kafka | unsafe | {"group.id": f"{self.topic}.{group}"}
        options = {"on_failure": "stop", "first_pause": 0.01, "attempts": 3} | options
        sendtrail.subscribe(handler, topic=self.topic, kafka=kafka, stop=stop, **options)
        return "".join(calls)


@pytest.fixture(scope="module")
def tenant(servers, tmp_path_factory):
    with closing(Deployment(servers, tmp_path_factory.mktemp("tenant")).init()) as deployment:
        yield Tenant(deployment)


def test_a_failing_handler_is_retried_in_order_with_growing_pauses(tenant):
    started = time.monotonic()
    assert tenant.read("pauses", failures=2, first_pause=0.7) == "abbbc"
    assert time.monotonic() - started > 0.7 + 1.4


def test_stop_raises_and_the_next_run_begins_at_that_event(tenant):
    with pytest.raises(sendtrail.HandlerFailedError) as stopped:
        tenant.read("stop", failures=99)
    assert tenant.calls == list("abbb")
    assert isinstance(stopped.value.__cause__, ValueError)
    event = stopped.value.event
    assert isinstance(event, sendtrail.Event)
    assert (event.tenant, event.payload["data"]["to"]) == ("acme", ["ida@example.com"])
    assert tenant.read("stop") == "bc"


def test_retry_goes_on_past_the_attempts(tenant):
    assert tenant.read("retry", failures=4, on_failure="retry") == "abbbbbc"


def test_a_function_takes_the_event_only_if_it_returns(tenant):
    with pytest.raises(ZeroDivisionError):
        tenant.read("park", failures=99, on_failure=lambda *_: 1 / 0)
    parked = []
    assert (
        tenant.read("park", failures=99, on_failure=lambda e, _: parked.append(e.email_id))
        == "bbbc"
    )
    assert parked == ["b"]


@pytest.mark.filterwarnings("ignore:coroutine")
def test_an_async_handler_is_refused_rather_than_counted_as_done(tenant):
    async def handler(event):
        pass

    with pytest.raises(TypeError, match="async"):
        sendtrail.subscribe(handler, topic=tenant.topic, kafka=tenant.kafka, on_failure="retry")
    assert tenant.read("main") == "abc"


@pytest.mark.slow
def test_a_topic_that_is_replaced_under_it_is_not_skipped_into(deployment):
    tenant, got, stop = Tenant(deployment), [], threading.Event()
    options = {"topic": tenant.topic, "kafka": tenant.kafka, "on_failure": "stop", "stop": stop}
    with ThreadPoolExecutor() as pool:
        try:
            pool.submit(
                sendtrail.subscribe,
                lambda event: got.append(event.email_id),
                skip_expired=True,
                **options,
            )
            wait_for(lambda: len(got) == 3)
            deployment.cluster.delete_topic(tenant.topic)
            deployment.make_topic(tenant.topic)
            tenant.write("defghijklm")
            wait_for(lambda: set(got) == set("abcdefghijklm"))
        finally:
            stop.set()


def test_events_that_expired_unread_are_never_skipped_silently(deployment):
    tenant = Tenant(deployment)
    with pytest.raises(sendtrail.HandlerFailedError):
        tenant.read("slow", failures=99)
    [deleted] = deployment.admin.delete_records([TopicPartition(tenant.topic, 0, 6)]).values()
    deleted.result()
    with pytest.raises(sendtrail.SendtrailError, match="no longer has"):
        tenant.read("slow")
    assert tenant.read("slow", skip_expired=True) == tenant.read("new") == "c"
