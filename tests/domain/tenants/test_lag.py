"""How far behind tenants' consumer groups are."""

import sys
from contextlib import closing

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from sendtrail.domain.tenants import groups, store
from sendtrail.domain.tenants.groups import Group
from sendtrail.infra.database import connect
from sendtrail.infra.kafka.cluster import Cluster
from sendtrail_reconciler.tenant_lag import LagSeries, LagWorker
from tests.support.api import Api
from tests.support.deployment import Deployment
from tests.support.waiting import wait_for


def commit(deployment, topic, group, offset):
    with closing(Consumer(deployment.settings.kafka | {"group.id": f"{topic}.{group}"})) as reader:
        reader.commit(offsets=[TopicPartition(topic, 0, offset)], asynchronous=False)


@pytest.fixture(scope="module")
def shared(servers, tmp_path_factory):
    """Two tenants' topics hold an event, an aborted one and two more, each with its marker."""
    with closing(Deployment.installed(servers, tmp_path_factory.mktemp("lag"))) as deployment:
        with connect(deployment.settings) as db:
            store.admit(db, names := ["done", "slow", "idle"], 10, "json")
        done, slow, _ = topics = list(map(deployment.topics.of_tenant, names))
        deployment.cluster.require_topics(list(map(deployment.topics.output_spec, topics)))
        writer = Producer(deployment.settings.kafka | {"transactional.id": f"{deployment.name}.t"})
        writer.init_transactions(30)
        for is_kept in (True, False, True, True):
            writer.begin_transaction()
            for topic in (done, slow):
                writer.produce(topic, b"event")
            writer.flush(30)
            (writer.commit_transaction if is_kept else writer.abort_transaction)(30)
        wait_for(lambda: set(deployment.cluster.ends([(done, 0), (slow, 0)]).values()) == {8})
        commit(deployment, done, "main", 7)
        commit(deployment, slow, "main", 1)
        commit(deployment, slow, "other.one", 5)
        yield deployment


def test_lag_counts_events_and_not_offsets(shared):
    listed = {tenant["name"]: tenant for tenant in shared.report("tenants", "list")}
    assert {name: (t["lag"], t["confirmed"]) for name, t in listed.items()} == {
        "done": (0, True),
        "idle": (None, False),
        "slow": (2, True),
    }
    assert [(g["lag"], g["exact"]) for g in listed["slow"]["groups"]] == [(2, True), (1, True)]
    assert listed["idle"]["groups"] == []
    with closing(Api(shared)) as api:
        own = api.client(tenant="slow")
        assert own.get("/tenants").json()["data"] == [listed["slow"]]
        assert own.get("/tenants/done").status_code == 404


def test_a_long_backlog_is_estimated_and_says_so(shared):
    topic = shared.topics.of_tenant("slow")
    partition = (topic, 0)
    ends = Cluster(shared.settings).ends([partition])
    [(_, (events, exact))] = groups._count(shared.settings, {partition: 4}, ends, 1, float("inf"))
    assert (events, exact) == (2, False)


@pytest.mark.parametrize("fault", ["import os; os._exit(134)", "import time; time.sleep(60)"])
def test_a_client_that_dies_or_hangs_leaves_the_lag_unknown_and_stops_a_rebuild(
    shared, monkeypatch, fault
):
    shared.sql("UPDATE sendtrail.lag_measurement SET measured_at = now()")
    monkeypatch.setattr(groups, "_CHILD", [sys.executable, "-c", fault])
    monkeypatch.setattr(groups, "_PATIENCE_SECONDS", 0.2)
    with closing(Api(shared)) as api:
        tenant = api.admin.get("/tenants/done?max_lag_age=0").json()
        assert (tenant["lag"], tenant["groups"]) == (None, None)
        assert api.admin.post("/tenants/done/rebuild", json={}).status_code == 503
    assert shared.cluster.was_written_to(tenant["topic"])


def test_the_series_are_bounded(shared):
    def samples():
        return {(s.name, *s.labels.values()): s.value for f in series.collect() for s in f.samples}

    shared.sql("UPDATE sendtrail.lag_measurement SET tried_at = '-infinity'")
    with connect(shared.settings) as db:
        LagWorker(db, lambda _: None, shared.settings, series := LagSeries()).turn()
    assert samples() == {
        ("sendtrail_tenant_lag", "slow"): 2,
        ("sendtrail_tenants", "caught_up"): 1,
        ("sendtrail_tenants", "behind"): 1,
        ("sendtrail_tenants", "no_consumer"): 1,
        ("sendtrail_tenants", "unknown"): 0,
    }
    series.groups = {f"t{n}": [Group("g", True, n, True)] for n in range(1000)}
    assert len(samples()) == 24
    assert samples()["sendtrail_tenant_lag", "t999"] == 999
