from contextlib import closing
from dataclasses import replace

import pytest
from confluent_kafka.admin import ConfigResource, ConfigSource, NewTopic

from sendtrail.domain.tenants.acls import NEEDED_RIGHTS, Acl
from sendtrail.infra.kafka.topics import UNCLEAN_ELECTION
from sendtrail.infra.settings import Settings
from sendtrail.operations.doctor.storage import check_topics
from tests.chaos.servers import Servers
from tests.support.deployment import Deployment
from tests.support.waiting import wait_for


def limited_account(deployment):
    """One with only the rights that `init --print` asks for."""
    account = deployment.make_account(rights=False)
    principal, prefix = f"User:{deployment.name}", f"{deployment.name}."
    deployment.grant(*(Acl(principal, *right, prefix, "PREFIXED") for right in NEEDED_RIGHTS))
    return account


def elections(deployment, *topics):
    return [config[UNCLEAN_ELECTION] for config in deployment.cluster.configs(topics).values()]


@pytest.mark.accounts
def test_unclean_elections_are_off_on_new_topics_and_init_turns_them_off_on_old_ones(deployment):
    raw, acme = deployment.topics.raw, deployment.topics.of_tenant("acme")
    [described] = deployment.admin.describe_configs([ConfigResource("topic", raw)]).values()
    entry = described.result()[UNCLEAN_ELECTION]
    assert (entry.value, ConfigSource(entry.source).name) == ("false", "DYNAMIC_TOPIC_CONFIG")
    printed = [need for need in deployment.report("init", "--print") if need["kind"] == "topic"]
    assert [f"{UNCLEAN_ELECTION}=false" in need["command"] for need in printed] == [True] * 5

    foreign = f"{deployment.name}.foreign"
    for topic in (acme, foreign):
        deployment.make_topic(topic)
    for topic in (raw, acme, foreign):
        deployment.configure_topic(topic, {UNCLEAN_ELECTION: "true"})
    wait_for(lambda: elections(deployment, raw, acme, foreign) == ["true"] * 3)

    limited = deployment.run("init", **limited_account(deployment))
    assert (limited.returncode, limited.stderr.count(b"kafka-configs.sh")) == (0, 2)
    assert deployment.report("init")[0]["topics_changed"] == [raw, acme]
    wait_for(lambda: elections(deployment, raw, acme) == ["false"] * 2)
    assert elections(deployment, foreign) == ["true"]
    assert deployment.report("init")[0]["topics_changed"] == []


def test_a_broker_that_refuses_that_setting_still_gets_the_topic(deployment):
    spec = deployment.topics.output_spec(deployment.topics.of_tenant("acme"))
    refused = replace(spec, config=spec.config | {UNCLEAN_ELECTION: "refused"})
    assert deployment.cluster.require_topics([refused]) == [spec.name]
    wait_for(lambda: deployment.cluster.configs([spec.name])[spec.name])
    assert deployment.cluster.record_limit(spec.name) == int(spec.config["max.message.bytes"])
    hopeless = replace(spec, name=f"{spec.name}2", config=spec.config | {"retention.ms": "x"})
    assert list(deployment.cluster.ensure_topics([hopeless]).refused) == [hopeless.name]


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_doctor_finds_topics_short_of_replicas_while_a_broker_is_down(tmp_path):
    with (
        closing(Servers(tmp_path, seed=1).start_all()) as servers,
        closing(Deployment(servers.variables, tmp_path / "services").init()) as deployment,
    ):
        topics = deployment.topics
        spec = topics.output_spec(short := topics.of_tenant("short"))
        config = spec.config | {"min.insync.replicas": "2"}
        for name, brokers in [(short, [1, 2]), (stuck := topics.of_tenant("stuck"), [1, 3])]:
            new = NewTopic(name, 1, replica_assignment=[brokers], config=config)
            deployment.admin.create_topics([new])[name].result()
        limited = Settings.parse(deployment.variables | limited_account(deployment))

        servers.stop(servers.brokers[3])
        wait_for(lambda: len(deployment.admin.list_topics(timeout=10).brokers) == 2)
        for settings in (deployment.settings, limited):
            assert {(finding.result, finding.detail) for finding in check_topics(settings)} >= {
                ("warning", f"{short} has 2 of 3 replicas."),
                ("warning", f"{topics.raw} has 2 of its 3 replicas in sync."),
                ("failed", f"{stuck} has 1 of its 2 replicas in sync, so it takes no events."),
            }
