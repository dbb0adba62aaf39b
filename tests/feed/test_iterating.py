"""The feed through `sendtrail.Client`."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

import sendtrail
from sendtrail.client import feed as client_feed
from tests.feed.test_feed import count_waiting
from tests.feed.topics import TenantTopic
from tests.support.waiting import wait_for


@pytest.fixture
def client(api, topic):
    key = api.new_key("events:read", tenant=topic.tenant)
    with sendtrail.Client(api.url, key, retry_for=0) as client:
        yield client


def test_it_yields_what_subscribe_would(client, topic, deployment):
    topic.commit([topic.event(), topic.event(subject="Reçu ✓")], headers={"ce_replay": "r1"})
    feed = client.feed(topic.tenant)
    assert list(islice(feed, 2)) == deployment.events_on(topic.name)
    topic.commit([cut := topic.event(subject="cut \ud83d", size=10**40)])
    assert next(feed).payload["data"]["subject"] == json.loads(cut.raw.body)["data"]["subject"]


def test_a_cursor_saved_after_any_event_goes_on_with_the_next(client, topic, monkeypatch):
    monkeypatch.setattr(client_feed, "_PAGE_SIZE", 3)
    ids = topic.commit(2) + topic.commit(3)
    feed = client.feed(topic.tenant)
    cursors = [feed.cursor for _ in islice(feed, 5)]
    for handled, cursor in enumerate(cursors, 1):
        rest = client.feed(topic.tenant, after=cursor, follow=False)
        assert [event.event_id for event in rest] == ids[handled:]


def test_it_waits_for_an_event_and_raises_typed_errors(api, topic, producer):
    with sendtrail.Client(api.url, api.new_key()) as client:
        feed = client.feed(topic.tenant)
        with ThreadPoolExecutor() as threads:
            coming = threads.submit(next, feed)
            wait_for(count_waiting)
            assert topic.commit(1) == [coming.result(15).event_id]
        with pytest.raises(sendtrail.InvalidRequestError):
            next(client.feed(TenantTopic(topic.deployment, producer).tenant, after=feed.cursor))
        for name in ("..", "a/b", "a?b"):
            with pytest.raises(sendtrail.NotFoundError, match="tenant"):
                next(client.feed(name))
        topic.deployment.cluster.delete_topic(topic.name)
        with pytest.raises(sendtrail.CursorExpiredError):
            next(feed)


def test_the_client_is_light_to_import():
    program = (
        "import sys, sendtrail\n"
        "for name in set(sendtrail.__all__) - {'subscribe', 'HandlerFailedError'}:\n"
        "    getattr(sendtrail, name)\n"
        "print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "httpx" in loaded
    assert not loaded & {"aiohttp", "confluent_kafka", "fastavro", "psycopg", "pydantic"}
