"""What a tenant's account can do, asked of the broker itself."""

import json
import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition, admin

import sendtrail
from sendtrail.domain.tenants.accounts import Access
from sendtrail.domain.tenants.acls import CLUSTER, EVERYONE, Acl, prefix_acls
from sendtrail.local import servers as local_servers
from sendtrail.local.kafka import LocalKafka
from sendtrail.local.supervisor import Supervisor
from tests.support.deployment import Deployment
from tests.support.ports import free_ports
from tests.support.waiting import wait_for
from tests.support.webhooks import email_event

pytestmark = pytest.mark.accounts


@pytest.fixture
def altered_broker(servers, tmp_path, monkeypatch):
    """Start a broker of the test's own with other settings, and return a deployment on it."""
    deployments = []

    def start(properties):
        security = LocalKafka._security
        monkeypatch.setattr(LocalKafka, "_security", lambda self: security(self) | properties)
        kafka = local_servers.start_servers(supervisor, folder, free_ports(), postgres=False)
        deployments.append(Deployment(servers | kafka, tmp_path))
        return deployments[0]

    with closing(Supervisor(folder := tmp_path / "broker")) as supervisor:
        yield start
        for deployment in deployments:
            deployment.close()


@pytest.fixture
def open_cluster(altered_broker):
    return altered_broker({"allow.everyone.if.no.acl.found": "true"})


@pytest.fixture(params=["blank", pytest.param("open_cluster", marks=pytest.mark.slow)])
def any_cluster(request):
    return request.getfixturevalue(request.param).init()


def sign_in(handover):
    reading = ("group.id", "isolation.level", "auto.offset.reset")
    return {name: value for name, value in handover["kafka"].items() if name not in reading}


def refused(futures):
    [future] = futures.values()
    return "AUTHORIZATION_FAILED" in future.exception(30).args[0].name()


def first_error(kafka, topic):
    with closing(Consumer(kafka)) as consumer:
        consumer.subscribe([topic])
        return consumer.poll(30).error().code()


def test_an_account_reads_its_topic_and_can_do_nothing_else(any_cluster):
    deployment, prefix = any_cluster, any_cluster.name
    acme, neighbour = deployment.add_tenant("acme"), deployment.add_tenant("acme-eu")
    deployment.make_topic(foreign := f"other-{prefix}")
    deployment.start("router")
    deployment.produce(hooks := [email_event(tenant="acme-eu"), email_event(tenant="acme")])
    deployment.settle("router")

    assert acme["kafka"]["isolation.level"] == "read_committed"
    with closing(Consumer(acme["kafka"])) as consumer:
        consumer.subscribe([acme["topic"]])
        assert dict(consumer.poll(30).headers())["ce_id"].decode() == hooks[1].event_id
        consumer.commit(asynchronous=False)
    for topic in (neighbour["topic"], deployment.topics.raw, deployment.topics.unrouted, foreign):
        assert first_error(acme["kafka"], topic) == KafkaError.TOPIC_AUTHORIZATION_FAILED
    groups = [neighbour["kafka"]["group.id"], f"{prefix}.router", "any-other"]
    for group in groups:
        in_group = acme["kafka"] | {"group.id": group}
        assert first_error(in_group, acme["topic"]) == KafkaError.GROUP_AUTHORIZATION_FAILED

    tool = admin.AdminClient(sign_in(acme))
    assert list(tool.list_topics(timeout=30).topics) == [acme["topic"]]
    assert [g.group_id for g in tool.list_consumer_groups().result().valid] == [
        acme["kafka"]["group.id"]
    ]
    assert refused(tool.delete_consumer_groups([groups[0]]))
    assert refused(tool.create_topics([admin.NewTopic("mine", 1, 1)]))
    assert refused(tool.delete_topics([acme["topic"]]))
    assert refused(tool.create_acls([Acl(EVERYONE, "ALL", "TOPIC", "*").binding()]))

    failures = []
    writer = Producer(
        sign_in(acme) | {"on_delivery": lambda error, _: failures.append(error.code())}
    )
    for topic in (acme["topic"], deployment.topics.raw, foreign):
        writer.produce(topic, b"forged", b"key")
    writer.flush(30)
    assert failures == [KafkaError.TOPIC_AUTHORIZATION_FAILED] * 3
    for name in (f"{prefix}.router.first", "any-other"):
        with pytest.raises(KafkaException, match="TRANSACTIONAL_ID_AUTHORIZATION_FAILED"):
            Producer(sign_in(acme) | {"transactional.id": name}).init_transactions(30)
    [(result, detail)] = doctor(deployment)
    is_open = Acl(EVERYONE, "ALL", "BROKER", CLUSTER) in Access(deployment.settings).acls()
    assert (result, "may manage the cluster" in detail) == (
        ("warning", True) if is_open else ("ok", False)
    )


@pytest.mark.parametrize("action", ["rotate", "remove"])
def test_rotate_and_remove_cut_off_an_open_connection(any_cluster, action):
    deployment, stop, got = any_cluster, threading.Event(), queue.Queue()
    acme = deployment.add_tenant("acme")
    deployment.start("router")
    with ThreadPoolExecutor() as pool:
        options = {"topic": acme["topic"], "on_failure": "stop", "stop": stop}
        try:
            old = pool.submit(sendtrail.subscribe, got.put, kafka=acme["kafka"], **options)
            deployment.produce([email_event()])
            got.get(timeout=30)
            [after] = deployment.report("tenants", action, "acme")
            deployment.produce([later := email_event()])
            deployment.settle("router")
            assert "Cannot read" in str(old.exception(30))
            assert got.empty()
            with pytest.raises(sendtrail.SendtrailError, match=r"(?i)authentication"):
                sendtrail.subscribe(got.put, kafka=acme["kafka"], **options)
            if action == "rotate":
                # Under a new group, since the old member could not say goodbye.
                kafka = after["kafka"] | {"group.id": f"{acme['topic']}.second"}
                pool.submit(sendtrail.subscribe, got.put, kafka=kafka, **options)
                wait_for(lambda: got.get(timeout=30).event_id == later.event_id)
        finally:
            stop.set()


def test_a_fetch_that_was_waiting_gets_nothing_once_the_account_is_closed(deployment):
    acme = deployment.add_tenant("acme")
    producer = Producer(deployment.settings.kafka | {"linger.ms": 0})
    # Closing would wait 45 s to commit, which the account may no longer do.
    with closing(Consumer(acme["kafka"] | {"enable.auto.commit": False})) as consumer:
        consumer.assign([TopicPartition(acme["topic"], 0, 0)])
        access = Access(deployment.settings)
        access.acls()  # connected, so that closing takes less time than a fetch waits
        producer.produce(acme["topic"], b"before")
        assert consumer.poll(30).value() == b"before"
        access.close_account(acme["kafka"]["sasl.username"])
        producer.produce(acme["topic"], b"after")
        assert producer.flush(30) == 0

        def is_refused_the_topic():  # It may be refused its group first.
            error = consumer.poll(30).error()
            assert error
            return error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED

        wait_for(is_refused_the_topic)


def test_a_routes_account_reads_only_its_topic_until_it_is_rotated_or_removed(deployment):
    def grants():
        acls = Access(deployment.settings).acls()
        return {a.principal for a in acls if a.name.startswith(route["topic"])}

    acme = deployment.add_tenant("acme")
    [route] = deployment.report("routes", "add", "feed")
    producer = Producer(deployment.settings.kafka)
    producer.produce(route["topic"], b"copy")
    assert producer.flush(30) == 0
    with closing(Consumer(route["kafka"])) as consumer:
        consumer.subscribe([route["topic"]])
        assert consumer.poll(30).value() == b"copy"
    assert first_error(route["kafka"], acme["topic"]) == KafkaError.TOPIC_AUTHORIZATION_FAILED
    [again] = deployment.report("routes", "add", "feed", "--type", "email.*")
    assert (again["kafka"], again["account"]) == (None, route["kafka"]["sasl.username"])
    [rotated] = deployment.report("routes", "rotate", "feed")
    assert grants() == {f"User:{rotated['account']}"} != {f"User:{route['account']}"}
    assert [result for result, _ in doctor(deployment)] == ["ok"]
    deployment.grant(wide := Acl(f"User:{rotated['account']}", "READ", "TOPIC", acme["topic"]))
    assert [result for result, _ in doctor(deployment)] == ["failed"]
    deployment.report("routes", "remove", "feed")
    assert not grants()
    assert wide not in Access(deployment.settings).acls()


def test_a_removed_tenant_keeps_its_data_and_does_not_come_back_on_sight(deployment):
    deployment.start("router")
    topic = deployment.topics.of_tenant("acme")
    deployment.produce([before := email_event()])
    deployment.settle("router")
    deployment.report("tenants", "remove", "acme")
    deployment.produce([after := email_event()])
    deployment.settle("router")
    assert deployment.routed_ids() == {
        topic: [before.event_id],
        deployment.topics.unrouted: [after.event_id],
    }

    deployment.report("tenants", "remove", "acme", "--delete-data")
    deployment.produce([email_event()])
    deployment.settle("router")
    assert topic not in deployment.cluster.partition_counts()
    assert deployment.metric("router", "router_records_total", result="tenant_removed") == 2
    assert [tenant["removed"] for tenant in deployment.report("tenants", "list")] == [True]


def doctor(deployment):
    result = deployment.run("doctor", "--json")
    findings = [json.loads(line) for line in result.stdout.splitlines()]
    assert result.returncode == any(finding["result"] == "failed" for finding in findings)
    return [
        (finding["result"], finding["detail"])
        for finding in findings
        if finding["check"] == "isolation"
    ]


def test_doctor_fails_where_the_prefix_is_open(deployment):
    deployment.grant(Acl(EVERYONE, "READ", "TOPIC", f"{deployment.name}.ten", "PREFIXED"))
    assert doctor(deployment) == [("failed", f"User:* may read topic {deployment.name}.ten.")]
    closing_acls = prefix_acls(deployment.settings, ["User:sendtrail"])
    for deleted in deployment.admin.delete_acls([acl.filter() for acl in closing_acls]).values():
        deleted.result()
    wait_for(lambda: "No ACL covers" in doctor(deployment)[0][1])


@pytest.mark.slow
def test_an_open_cluster_is_not_closed_on_other_applications_unasked(open_cluster):
    deployment = open_cluster.init()
    deployment.make_topic("billing")
    result = deployment.run("tenants", "add", "acme")
    assert (result.returncode, result.stdout) == (1, b"")
    assert b"such as billing" in result.stderr
    [route] = deployment.report("routes", "add", "feed")
    assert (route["account"], "such as billing" in route["notes"][0]) == (None, True)
    assert list(deployment.admin.describe_user_scram_credentials().result()) == ["sendtrail"]
    acme = deployment.add_tenant("acme", "--close-cluster")
    assert first_error(acme["kafka"], "billing") == KafkaError.TOPIC_AUTHORIZATION_FAILED


def check_unmanaged(deployment):
    acme = deployment.add_tenant("acme")
    assert "sasl.password" not in acme["kafka"]
    assert acme["acls_to_make"] == [
        f"--add --allow-principal User:ACCOUNT --operation Read {target}"
        for target in (
            f"--topic {acme['topic']} --resource-pattern-type literal",
            f"--group {acme['topic']}. --resource-pattern-type prefixed",
        )
    ]
    deployment.start("router")
    deployment.produce(hooks := [email_event()])
    deployment.settle("router")
    deployment.assert_routed_once(hooks)


def test_where_we_may_manage_no_accounts_routing_works_and_the_acls_are_printed(blank):
    blank.variables |= blank.make_account()
    assert len(blank.report("init")[0]["acls_to_make"]) == 5
    check_unmanaged(blank)
    assert [result for result, _ in doctor(blank)] == ["warning"]


@pytest.mark.slow
def test_with_no_authorizer_no_account_is_made_and_doctor_fails(altered_broker):
    deployment = altered_broker({"authorizer.class.name": ""}).init()
    check_unmanaged(deployment)
    assert doctor(deployment) == [("failed", "Kafka has no authorizer: all topics are open.")]
