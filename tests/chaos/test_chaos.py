import sys
from contextlib import closing
from pathlib import Path

import pytest

from sendtrail.sandbox.model import Email, Webhook
from tests.chaos.checker import violations
from tests.chaos.rig import Rig, patiently
from tests.chaos.run import run
from tests.chaos.servers import Servers
from tests.support.deployment import Deployment

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600), pytest.mark.xdist_group("servers")]

SABOTAGED = [sys.executable, str(Path(__file__).with_name("sabotage.py"))]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with closing(Servers(tmp_path_factory.mktemp("cluster"), seed=1)) as servers:
        yield servers.start_all()


def test_a_short_run_breaks_no_guarantee(cluster, tmp_path):
    faults = ["kill router", "kill leader", "cut kafka", "kill postgres", "restore postgres"]
    with closing(Rig(cluster, tmp_path)) as rig:
        verdict = run(rig.set_up(), lambda *_: faults, seed=1, events=5000, rate=100)
        assert verdict.violations == {}
        assert verdict.ledger.gaps
        assert verdict.ledger.accepted.keys() - verdict.ledger.written_off

        check_that_each_wrong_would_show(rig, verdict.ledger)


def check_that_each_wrong_would_show(rig, ledger):
    rig.resend.do(
        lambda: rig.resend.account.sent.add(Email(rig.resend.account.sent.oldest().request))
    )
    ledger.accepted["order-0-unsent"] = ["id"]
    ledger.gaps.pop()
    ledger.gaps.add(("an email", "no_outcome"))
    moved = ledger.events.pop()
    ledger.events.append(Webhook(moved.event_id, moved.body.replace(b"shop-", b"other-")))
    ledger.events.pop(0)
    assert violations(rig, ledger).keys() == {
        *("sent twice", "accepted but not sent", "false gap", "gap not reported"),
        *("on a wrong topic", "not on its tenant's topic", "archived but never signed"),
        *("archived for another tenant", "archived with other bytes"),
    }


@pytest.mark.parametrize(
    ("sabotage", "faults", "breach"),
    [
        ("no dedupe", [], "routed twice"),
        ("early 200", ["kill gateways cut off from kafka"], "acknowledged but not archived"),
    ],
)
def test_the_checker_can_fail(cluster, tmp_path, monkeypatch, sabotage, faults, breach):
    monkeypatch.setenv("SABOTAGE", sabotage)
    with closing(Rig(cluster, tmp_path, SABOTAGED)) as rig:
        verdict = run(rig.set_up(replicas=1), lambda *_: faults, seed=1, events=500, rate=200)
    assert breach in verdict.violations


def test_init_picks_safe_replication_even_while_a_broker_is_down(cluster, tmp_path):
    cluster.stop(broker := cluster.brokers[3])
    with closing(Deployment(cluster.variables, tmp_path)) as deployment:
        patiently(lambda: len(deployment.admin.list_topics(timeout=5).brokers) == 2)
        patiently(deployment.init)
        specs = deployment.topics.fixed_specs()
        assert patiently(lambda: deployment.cluster.suited_replicas(specs[0])) == 3
        topics = [spec.name for spec in specs]
        cluster.start(broker)
        assert {patiently(deployment.cluster.replica_counts)[topic] for topic in topics} == {3}
        configs = deployment.cluster.configs(topics).values()
        assert {config["min.insync.replicas"] for config in configs} == {"2"}
