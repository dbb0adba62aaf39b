"""The loop that all consumers share, seen through the archiver and the router."""

import json
import sys
from contextlib import closing

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition

from sendtrail.infra.kafka.clients import make_consumer, make_producer
from tests.support.waiting import wait_for
from tests.support.webhooks import email_event


def events(count):
    return [email_event() for _ in range(count)]


def assert_archived(deployment, hooks):
    deployment.settle("archiver")
    assert deployment.archived().keys() == {hook.event_id for hook in hooks}


@pytest.mark.slow
def test_it_pauses_while_postgres_is_away_and_keeps_its_place_in_the_group(deployment):
    short = {
        "SENDTRAIL_KAFKA_MAX_POLL_INTERVAL_MS": "6000",
        "SENDTRAIL_KAFKA_SESSION_TIMEOUT_MS": "6000",
    }
    deployment.start("archiver", "router", SENDTRAIL_INSTANCE_ID="", **short)

    def member():
        group = f"{deployment.name}.archiver"
        [member] = deployment.admin.describe_consumer_groups([group])[group].result().members
        return member.member_id

    before = member()
    with deployment.database_away():
        deployment.produce(hooks := events(50))
        # The pauses before the seventh try add up to more than the poll interval.
        wait_for(lambda: deployment.metric("archiver", "consumer_failures_total") >= 7)
        assert not deployment.is_ready("archiver")

    assert_archived(deployment, hooks)
    deployment.settle("router")
    deployment.assert_routed_once(hooks)
    assert member() == before


def test_a_batch_that_is_too_large_for_the_server_is_cut_down(deployment):
    deployment.sql("""
        CREATE FUNCTION too_slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF (SELECT count(*) FROM added) > 1500 THEN RAISE query_canceled; END IF;
            RETURN NULL;
        END $$;
        CREATE TRIGGER too_slow AFTER INSERT ON sendtrail.archive
        REFERENCING NEW TABLE AS added EXECUTE FUNCTION too_slow()
    """)
    deployment.produce(hooks := events(4000), partition=0)
    deployment.start("archiver", wait=False)
    assert_archived(deployment, hooks)
    assert deployment.metric("archiver", "consumer_failures_total") > 0


def test_it_waits_for_init(blank):
    blank.start("archiver", wait=False)
    wait_for(lambda: "init" in blank.log("archiver"))
    assert not blank.is_ready("archiver")
    blank.init().produce(hooks := events(3))
    assert_archived(blank, hooks)


def test_a_replica_that_cannot_use_the_database_takes_no_partitions(deployment):
    deployment.start("archiver.2", wait=False, SENDTRAIL_DATABASE_URL=deployment.server_url)
    deployment.start("archiver")
    wait_for(lambda: deployment.log("archiver.2").count("paused") >= 4)
    deployment.produce(hooks := events(30))
    assert_archived(deployment, hooks)


def test_a_position_lost_to_retention_is_counted(deployment):
    deployment.start("archiver")
    deployment.produce(early := events(10), partition=0)
    deployment.settle("archiver")
    deployment.stop("archiver")
    deployment.produce(later := events(50), partition=0)
    [deleted] = deployment.admin.delete_records(
        [TopicPartition(deployment.topics.raw, 0, 50)]
    ).values()
    deleted.result()

    deployment.start("archiver")
    assert_archived(deployment, early + later[40:])
    wait_for(lambda: deployment.metric("archiver", "consumer_lost_records") == 40)
    assert '"records_lost"' in deployment.log("archiver")
    status = json.loads(deployment.run("status", "--json").stdout)
    assert status["consumers"][0]["lost"] == 40


def test_a_restored_database_refills_itself(deployment):
    deployment.start("archiver")
    deployment.produce(hooks := events(30))
    deployment.settle("archiver")
    deployment.stop("archiver")
    group = ConsumerGroupTopicPartitions(f"{deployment.name}.archiver")
    [committed] = deployment.admin.list_consumer_group_offsets([group]).values()
    assert sum(place.offset for place in committed.result().topic_partitions) == 30

    deployment.sql("TRUNCATE sendtrail.archive; UPDATE sendtrail.positions SET next_offset = 0")
    deployment.start("archiver")
    assert_archived(deployment, hooks)


@pytest.mark.slow
def test_a_restore_is_noticed_though_no_connection_breaks(deployment):
    deployment.start("archiver", "router")
    deployment.ingest(hooks := events(10))
    deployment.sql("""
        DELETE FROM sendtrail.archive; DELETE FROM sendtrail.claims;
        UPDATE sendtrail.positions SET next_offset = 0, claimed_to = 0
    """)
    deployment.produce([*hooks[:1], new := email_event()], partition=0)
    wait_for(lambda: len(deployment.archived()) == len([*hooks, new]))
    wait_for(lambda: deployment.metric("router", "consumer_needs_repair"))
    deployment.assert_routed_once(hooks)


def test_the_router_outlives_its_offsets_in_kafka(deployment):
    deployment.start("router", SENDTRAIL_INSTANCE_ID="")
    deployment.produce(hooks := events(30))
    deployment.settle("router")
    deployment.stop("router")
    [deleted] = deployment.admin.delete_consumer_groups([f"{deployment.name}.router"]).values()
    deleted.result()
    deployment.produce(meanwhile := events(30))
    deployment.start("router")
    deployment.settle("router")
    deployment.assert_routed_once([*hooks, *meanwhile])


@pytest.mark.slow
def test_a_raw_topic_made_anew_is_read_from_its_start(deployment):
    deployment.start("archiver", "router")
    deployment.produce(old := events(5), partition=0)
    deployment.settle("archiver", "router")
    deployment.stop("archiver", "router")
    deployment.admin.delete_topics([deployment.topics.raw])[deployment.topics.raw].result()
    wait_for(lambda: deployment.topics.raw not in deployment.cluster.partition_counts())
    # The first comes again at the very offset that it claimed.
    deployment.init().produce([old[0], *(new := events(9))], partition=0)

    deployment.start("archiver", "router")
    assert_archived(deployment, old + new)
    assert deployment.metric("archiver", "consumer_truncations_total") == 1
    deployment.settle("router")
    deployment.assert_routed_once(old + new)


@pytest.mark.slow
def test_a_position_past_the_end_of_the_log_skips_nothing(deployment):
    deployment.start("archiver")
    deployment.stop("archiver")
    deployment.sql("UPDATE sendtrail.positions SET next_offset = 1000")
    deployment.produce(hooks := events(10))
    deployment.start("archiver")
    wait_for(lambda: len(deployment.archived()) == len(hooks))
    assert deployment.metric("archiver", "consumer_truncations_total") == 3


def test_foreign_records_and_a_trailing_marker_leave_no_lag(deployment):
    deployment.start("archiver", "router", "gap-monitor")
    producer = make_producer(
        deployment.settings, defaults={}, required={"transactional.id": deployment.name}
    )
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce(deployment.topics.raw, None, b"\xff\0", headers=[("received-at", None)])
    producer.produce(deployment.topics.raw, b"{}", b"no-headers")
    producer.commit_transaction(30)
    wait_for(lambda: sum(deployment.cluster.state_of(deployment.topics.raw).ends.values()) > 2)

    deployment.settle()
    assert sorted(deployment.archived().values()) == [b"", b"{}"]
    assert [consumer["lag"] for consumer in deployment.report("status")[0]["consumers"]] == [0] * 3


@pytest.mark.slow
def test_added_partitions_are_read(deployment):
    deployment.start("archiver", "router")
    deployment.produce(hooks := events(20))
    deployment.settle("archiver", "router")
    assert deployment.run("init", SENDTRAIL_TOPIC_PARTITIONS="5").returncode == 0
    deployment.produce(hooks := hooks + events(20), partition=4)
    assert_archived(deployment, hooks)
    deployment.settle("router")
    deployment.assert_routed_once(hooks)


def test_of_two_replicas_with_one_instance_id_the_older_exits(deployment):
    deployment.start("archiver")
    deployment.start("archiver.first")
    deployment.await_end("archiver")
    assert "removed this consumer from its group" in deployment.log("archiver")


@pytest.mark.slow
def test_a_consumer_that_is_fenced_only_once_goes_on(deployment):
    deployment.start("archiver")
    twin = {"group.id": deployment.topics.group_of("archiver"), "group.instance.id": "first"}
    with closing(make_consumer(deployment.settings, defaults={}, required=twin)) as consumer:
        consumer.subscribe([deployment.topics.raw])
        wait_for(lambda: consumer.poll(0) or "rejoining" in deployment.log("archiver"))
    deployment.produce(hooks := events(3))
    assert_archived(deployment, hooks)


HANGING_ARCHIVER = """
import threading
from sendtrail.infra.consuming import loop
from sendtrail.infra import running
from sendtrail_archiver.service import Archiver
from sendtrail.cli.main import main

loop.STUCK_SECONDS, running._STUCK_CHECKS = 1, 1
Archiver.start = lambda *_: threading.Event().wait()
main()
"""


@pytest.mark.slow
def test_a_consumer_that_hangs_says_where_and_exits(deployment):
    deployment.start("archiver", launcher=[sys.executable, "-c", HANGING_ARCHIVER], wait=False)
    deployment.await_end("archiver")
    assert '"event": "stuck"' in deployment.log("archiver")
