"""A broker takes any sequence from a producer that is new to a partition, and librdkafka takes a
batch's success as proof of those before it. Together they can lose a first batch in silence."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from sendtrail.errors import SendtrailError
from sendtrail.infra.kafka.publisher import Publisher
from sendtrail.infra.kafka.raw import unsigned_headers
from tests.support.tampering import failing_first_batch
from tests.support.webhooks import email_event, post_once

SERVERS = "SENDTRAIL_KAFKA_BOOTSTRAP_SERVERS"


def two_events():
    return [email_event(), email_event()]


def through(proxy):
    return {SERVERS: proxy, "SENDTRAIL_KAFKA_BATCH_NUM_MESSAGES": "1"}


def test_the_router_writes_it_again(deployment):
    deployment.produce(hooks := two_events(), partition=0)
    topic = deployment.topics.of_tenant("acme")
    with failing_first_batch(deployment.variables[SERVERS], topic) as (proxy, done):
        deployment.start("router", **through(proxy))
        deployment.settle("router")
        deployment.stop("router")
    assert done.is_set()
    deployment.assert_routed_once(hooks)


def test_the_gateway_does_not_acknowledge_it(blank):
    blank.configure(SENDTRAIL_TOPIC_PARTITIONS="1")
    deployment, hooks = blank.init(), two_events()
    with failing_first_batch(deployment.variables[SERVERS], deployment.topics.raw) as (proxy, _):
        deployment.start("gateway", **through(proxy))
        with ThreadPoolExecutor(2) as pool:
            statuses = list(pool.map(lambda hook: post_once(deployment.port, hook), hooks))
        deployment.stop("gateway")
    assert sorted(statuses) == [200, 503]
    [kept] = deployment.records(deployment.topics.raw)
    assert kept.key().decode() == hooks[statuses.index(200)].event_id


def test_a_replay_or_a_fetch_does_not_count_it_as_sent(deployment):
    with failing_first_batch(deployment.variables[SERVERS], deployment.topics.raw) as (proxy, _):
        deployment.configure(**through(proxy))
        publisher = Publisher(deployment.settings, deployment.topics.raw, partition=0)
        with pytest.raises(SendtrailError, match="did not confirm"):
            publisher.send((h.event_id, h.body, unsigned_headers("fetched")) for h in two_events())
