"""One tenant's troubled topic holds up no other."""

import pytest

from sendtrail.domain.events import formats
from sendtrail.domain.tenants.acls import Acl
from tests.support.waiting import wait_for
from tests.support.webhooks import email_event


def route_beside_a_good_tenant(deployment, troubled):
    good = [email_event(tenant="good") for _ in range(2)]
    deployment.produce([good[0], troubled, good[1]], partition=0)
    deployment.settle("router")
    on_topic = deployment.routed_ids()[deployment.topics.of_tenant("good")]
    assert on_topic == [hook.event_id for hook in good]


def assert_unrouted_as_refused(deployment, hook):
    [record] = deployment.records(deployment.topics.unrouted)
    assert formats.decode(record.value()).event_id == hook.event_id
    assert dict(record.headers())["reason"] == b"topic_refused"
    assert deployment.metric("router", "router_records_total", result="topic_refused") == 1
    assert '"topic_refused"' in deployment.log("router")


def test_a_topic_that_is_too_small(deployment):
    deployment.make_topic(deployment.topics.of_tenant("acme"))
    deployment.start("router")
    route_beside_a_good_tenant(deployment, large := email_event(subject="x" * 1_500_000))
    assert_unrouted_as_refused(deployment, large)


def test_a_topic_that_cannot_be_made(deployment):
    deployment.make_topic(deployment.topics.of_tenant("acme").replace(".", "_"))
    deployment.start("router")
    route_beside_a_good_tenant(deployment, hook := email_event())
    assert_unrouted_as_refused(deployment, hook)


@pytest.mark.accounts
@pytest.mark.slow
def test_a_topic_that_is_closed_to_the_router_and_its_events_had_again(deployment):
    topic = deployment.topics.of_tenant("acme")
    deployment.start("archiver")
    deployment.start("router", **deployment.make_account())
    deployment.ingest([first := email_event()])
    deployment.grant(Acl(f"User:{deployment.name}", "WRITE", "TOPIC", topic, permission="DENY"))
    route_beside_a_good_tenant(deployment, hook := email_event())
    assert_unrouted_as_refused(deployment, hook)

    deployment.stop("router")
    deployment.start("router")
    deployment.replay("--unrouted")
    assert deployment.routed_ids()[topic] == [first.event_id, hook.event_id]


@pytest.mark.slow
def test_a_deleted_topic_is_made_again(deployment):
    topic = deployment.topics.of_tenant("acme")
    deployment.start("router")
    deployment.produce([email_event()])
    deployment.settle("router")
    deployment.admin.delete_topics([topic])[topic].result()
    wait_for(lambda: topic not in deployment.cluster.partition_counts())
    route_beside_a_good_tenant(deployment, hook := email_event())
    assert deployment.routed_ids()[topic] == [hook.event_id]
