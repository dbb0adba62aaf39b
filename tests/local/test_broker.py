import os
import signal
from contextlib import closing

import pytest
from confluent_kafka import OFFSET_BEGINNING, TopicPartition
from confluent_kafka.admin import AdminClient

from sendtrail.errors import SendtrailError
from sendtrail.infra.kafka.clients import make_consumer, make_producer
from sendtrail.infra.kafka.cluster import Cluster
from sendtrail.infra.kafka.topics import TopicSpec
from sendtrail.infra.settings import Settings
from sendtrail.local.servers import start_servers
from sendtrail.local.supervisor import Supervisor, read_roster
from tests.support.ports import free_ports
from tests.support.waiting import wait_for

PARTITIONS = range(100)


def test_a_client_that_has_lost_the_cluster_is_replaced(deployment):
    cluster, raw = Cluster(deployment.settings, timeout=3), deployment.topics.raw
    cluster.admin = AdminClient({})
    with pytest.raises(SendtrailError, match="waiting for controller"):
        cluster.state_of(raw)
    assert cluster.state_of(raw) == deployment.cluster.state_of(raw)


@pytest.mark.slow
@pytest.mark.parametrize("ports_after", ["same", "other"])
def test_a_commit_that_a_crash_cut_short_is_finished(tmp_path, ports_after):
    ports = free_ports()
    with closing(Supervisor(tmp_path)) as supervisor:
        settings = Settings.parse(start_servers(supervisor, tmp_path, ports, postgres=False))
        Cluster(settings).require_topics([TopicSpec("wide", len(PARTITIONS), {})])
        [broker] = read_roster(tmp_path).processes
        producer = make_producer(settings, defaults={}, required={"transactional.id": "test"})
        producer.init_transactions(30)
        producer.begin_transaction()
        for partition in PARTITIONS:
            producer.produce("wide", b"event", partition=partition)
        # The answer comes before the broker has marked each partition, a flush apiece.
        producer.commit_transaction(30)
        os.kill(broker.pid, signal.SIGKILL)
        supervisor.stop("kafka")

        ports = ports if ports_after == "same" else free_ports()
        settings = Settings.parse(start_servers(supervisor, tmp_path, ports, postgres=False))
        records = []
        with closing(make_consumer(settings, defaults={}, required={"group.id": "test"})) as reader:
            reader.assign([TopicPartition("wide", p, OFFSET_BEGINNING) for p in PARTITIONS])
            wait_for(lambda: records.extend(reader.consume(100, 0.1)) or len(records) >= 100, 30)
        assert sorted(record.partition() for record in records) == list(PARTITIONS)
