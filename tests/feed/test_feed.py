import asyncio
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import aiohttp
import httpx
import pytest
from confluent_kafka import TopicPartition

from sendtrail.api import long_polls
from sendtrail.domain.routing import feed
from tests.feed.topics import TenantTopic, transactional_producer
from tests.support.api import Api
from tests.support.waiting import wait_for


def page(api, topic, after=None, **query):
    answer = api.admin.get(topic.path, params=query | ({"after": after} if after else {}))
    assert answer.status_code == 200, answer.text
    return answer.json()


def read(api, topic, count, after=None, **query):
    """Return the ids of the next events, and the cursor. A commit shows a moment after it ends."""
    ids = []
    while len(ids) < count:
        found = page(api, topic, after, wait=20, **query)
        assert found["data"]
        ids, after = ids + [event["event_id"] for event in found["data"]], found["next"]
    return ids, after


def refusal(api, topic, after):
    answer = api.admin.get(topic.path, params={"after": after})
    return answer.status_code, answer.json()["code"], answer.json()["message"]


def drop_before(topic, offset):
    [done] = topic.deployment.admin.delete_records([TopicPartition(topic.name, 0, offset)]).values()
    done.result()


def count_waiting():
    return sum(len(feeds._waiting) for feeds in long_polls._feeds.values())


@pytest.mark.parametrize("format", ["avro", "json"])
def test_events_have_the_json_formats_fields_whatever_the_topics(api, deployment, producer, format):
    topic = TenantTopic(deployment, producer, format).make()
    events = [topic.event(), topic.event(subject="cut \ud83d", size=10**40)]
    topic.commit(events, headers={"ce_replay": "r1"})
    topic.commit(events)
    read(api, topic, 4)
    plain = list(map(topic.in_json, events))
    assert page(api, topic)["data"] == [event | {"replay_id": "r1"} for event in plain] + plain


def test_no_page_size_skips_or_repeats_across_aborts_and_replicas(api, deployment, topic):
    ids = []
    for size in (1, 3, 2):
        topic.abort(2)
        ids += topic.commit(size)
    topic.abort(1)
    with closing(Api(deployment)) as replica:
        for limit in (1, 2, 4, 100):
            seen, after = [], None
            while len(seen) < len(ids):
                more, after = read(random.choice([api, replica]), topic, 1, after, limit=limit)
                seen += more
            assert seen == ids
            assert page(api, topic, after)["data"] == []


def test_a_page_asked_for_again_is_the_same_and_each_event_can_have_a_cursor(api, topic):
    ids = topic.commit(5)
    _, after = read(api, topic, 1, limit=1)
    first = page(api, topic, after, limit=2, cursors=True)
    assert page(api, topic, after, limit=2, cursors=True) == first
    assert read(api, topic, 3, first["data"][0]["cursor"])[0] == ids[2:]


def test_an_open_transaction_holds_the_feed_back(api, deployment, topic):
    early = topic.begin(2)
    open_one, topic.producer = topic.producer, transactional_producer(deployment)
    late = topic.commit(1)
    held = page(api, topic)
    open_one.commit_transaction()
    assert held["data"] == []
    assert read(api, topic, 3, held["next"])[0] == early + late


def test_added_partitions_are_read_from_their_start(api, deployment, topic):
    _, after = read(api, topic, len(topic.commit(2)))
    deployment.cluster.grow(topic.name, 3)
    wait_for(lambda: deployment.cluster.partition_counts()[topic.name] == 3)
    topic.producer = transactional_producer(deployment)
    written = [topic.commit(3, partition=partition) for partition in range(3)]
    seen, after = read(api, topic, 9, after, limit=2)
    assert [[id for id in seen if id in ids] for ids in written] == written
    assert page(api, topic, after)["data"] == []


def test_a_cursor_expires_only_if_an_event_after_it_was_dropped(api, topic):
    topic.commit(2)
    topic.abort(1)
    kept = topic.commit(1)
    read(api, topic, 3)
    behind, level = (page(api, topic, limit=limit)["next"] for limit in (1, 2))
    read(api, topic, 3)  # leaves no reader with the dropped records in hand
    drop_before(topic, 5)
    assert read(api, topic, 1, level)[0] == read(api, topic, 1)[0] == kept
    status, code, message = refusal(api, topic, behind.rpartition(".")[0] + ".0")
    assert (status, code) == (410, "cursor_expired")
    assert "without `after`" in message
    assert refusal(api, topic, level + "00")[:2] == (410, "cursor_expired")


def test_a_rebuilt_topic_expires_its_cursors_and_ends_their_long_polls(api, deployment, topic):
    _, after = read(api, topic, len(topic.commit(2)))
    with ThreadPoolExecutor() as threads:
        polled = threads.submit(api.admin.get, topic.path, params={"after": after, "wait": 30})
        wait_for(count_waiting)
        deployment.cluster.delete_topic(topic.name)
        assert polled.result(15).json()["code"] == "cursor_expired"
    before_it_exists = page(api, topic)["next"]
    topic.make().producer = transactional_producer(deployment)
    ids = topic.commit(6)
    assert "rebuilt" in refusal(api, topic, after)[2]
    assert read(api, topic, 6, before_it_exists)[0] == ids


def test_other_cursors_and_other_tenants_are_refused(api, deployment, producer, topic):
    other = TenantTopic(deployment, producer)
    ours = page(api, topic)["next"]
    for wrong in (page(api, other)["next"], "", "x", ours + ".0", ours + "9" * 30, ours[:-2]):
        assert refusal(api, topic, wrong)[:2] == (422, "invalid_request")
    bound = api.client("events:read", tenant=topic.tenant)
    assert bound.get(topic.path).status_code == 200
    assert bound.get(other.path).status_code == bound.get("/tenants/none/feed").status_code == 404
    assert bound.get("/routes/all/feed").status_code == 403
    assert api.client("email:send").get(topic.path).status_code == 403


def test_a_named_route_has_a_feed(api, deployment, topic):
    topic.name, topic.path = deployment.topics.of_route("all"), "/routes/all/feed"
    assert api.admin.get(topic.path).status_code == 404
    assert deployment.run("routes", "add", "all").returncode == 0
    ids = topic.commit(2)
    assert read(api, topic, 2)[0] == ids


def test_pages_are_bounded_in_bytes_and_still_take_any_event(api, topic, monkeypatch):
    monkeypatch.setattr(feed, "MAX_PAGE_BYTES", 30_000)
    ids = topic.commit([topic.event(subject="x" * size) for size in (9000, 9000, 9000, 50_000)])
    assert read(api, topic, 4)[0] == ids
    assert len(page(api, topic)["data"]) == 2


def test_a_page_that_was_read_ahead_and_found_empty_hides_no_later_event(api, topic):
    _, after = read(api, topic, len(topic.commit([topic.event(subject="x" * 300_000)])))
    ids = topic.commit(1)
    read(api, topic, 1, after, limit=1)
    assert [event["event_id"] for event in page(api, topic, after)["data"]] == ids


def test_a_foreign_record_is_reported_and_can_be_passed(api, topic):
    first = topic.commit(1)
    topic.begin(0)
    topic.producer.produce(topic.name, b'{"hello": 1}')
    topic.producer.commit_transaction()
    last = topic.commit(1)
    seen, after = read(api, topic, 1)
    _, code, message = refusal(api, topic, after)
    assert (seen, code) == (first, "conflict")
    assert read(api, topic, 1, message.split()[-3])[0] == last


def test_a_long_poll_with_no_event_ends_at_its_time(api, topic):
    started = time.monotonic()
    assert page(api, topic, wait=0.2)["data"] == []
    assert 0.2 <= time.monotonic() - started < 10


def test_a_service_that_stops_answers_its_long_polls(deployment, topic):
    with ThreadPoolExecutor() as threads, closing(Api(deployment)) as stopping:
        headers = stopping.admin.headers
        url = f"{stopping.url}/api/v1{topic.path}?wait=30"
        polled = threads.submit(httpx.get, url, headers=headers, timeout=20, trust_env=False)
        wait_for(count_waiting)
    assert polled.result().json()["data"] == []


def test_hundreds_of_long_polls_take_no_thread_and_all_get_the_event(api, topic):
    count = 200
    url, after = f"{api.url}/api/v1{topic.path}", page(api, topic)["next"]
    keys = [{"authorization": f"Bearer {api.new_key('events:read')}"} for _ in range(4)]

    async def poll(session, headers):
        async with session.get(url, params={"after": after, "wait": 30}, headers=headers) as answer:
            return [event["event_id"] for event in (await answer.json())["data"]]

    async def poll_all():
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            return await asyncio.gather(*(poll(session, keys[n % 4]) for n in range(count)))

    threads_before = threading.active_count()
    with ThreadPoolExecutor() as threads:
        polled = threads.submit(asyncio.run, poll_all())
        wait_for(lambda: count_waiting() == count)
        assert threading.active_count() < threads_before + 20
        assert api.admin.get("/jobs").status_code == 200
        ids = topic.commit(1)
        assert polled.result(15) == [ids] * count


@pytest.mark.slow
def test_readers_at_many_places_in_several_topics_never_get_each_others_records(
    api, deployment, producer
):
    topics = [TenantTopic(deployment, producer).make() for _ in range(3)]
    written = {topic: [] for topic in topics}
    for topic in topics * 4:
        topic.abort(200)
        written[topic] += topic.commit([topic.event(subject="x" * 2000) for _ in range(1000)])

    def read_whole(topic):
        seen, after = [], None
        while len(seen) < 4000:
            more, after = read(api, topic, 1, after, limit=random.randint(1, 300))
            seen += more
        return seen

    with ThreadPoolExecutor(9) as threads:
        assert list(threads.map(read_whole, topics * 3)) == list(written.values()) * 3
