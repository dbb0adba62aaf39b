import json
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition

from sendtrail.database import connect
from sendtrail.formats import format_of
from sendtrail_ops.repair import repairing
from tests.support.backups import back_up, restore
from tests.support.deployment import FAULTY_ROUTER
from tests.support.sender import Application
from tests.support.waiting import wait_for
from tests.support.webhooks import email_event, webhook

pytestmark = pytest.mark.slow


def emails(count):
    return [email_event(tenant=f"shop-{number % 3}") for number in range(count)]


def await_damage(deployment, cause):
    wait_for(lambda: deployment.metric("router", "consumer_needs_repair"))
    status = json.loads(deployment.run("status", "--json").stdout)
    assert cause in status["problems"][0]
    assert "sendtrail repair" in status["problems"][0]


def repair(deployment, *options):
    [result] = deployment.report("repair", "--yes", *options)
    deployment.settle("router", "router-replay")
    return result


@pytest.mark.accounts
def test_after_a_restore_the_router_waits_and_then_repeats_nothing(deployment, tmp_path):
    deployment.start("archiver", "router")
    deployment.ingest(before := emails(20))
    back_up(deployment, backup := tmp_path / "backup")
    deployment.add_tenant("late", "--format", "json")
    late, stray, dead = email_event(tenant="late"), email_event(tenant=None), webhook(b"null")
    bounce = email_event("bounced", email_id="e-1", tenant="shop-1")
    caused = webhook({"type": "suppression.added", "data": {"source_id": "e-1"}})
    deployment.ingest(lost := [*emails(20), late, stray, dead, bounce, caused])
    routed = deployment.routed_ids()

    restore(deployment, backup)
    deployment.produce([*before, *lost, new := email_event(tenant="late")])
    await_damage(deployment, "restored")
    [plan] = deployment.report("repair", "--dry-run")
    assert (plan["on_topics"], plan["waiting"], plan["lacking"]) == (45, 46, 0)
    assert deployment.routed_ids() == routed
    assert deployment.run("repair").returncode == 1  # There is nobody to ask.
    assert deployment.sql("SELECT 1 FROM sendtrail.positions WHERE damage IS NOT NULL")

    repair(deployment)
    routed[topic := deployment.topics.of_tenant("late")].append(new.event_id)
    assert deployment.routed_ids() == routed
    assert {format_of(record.value()) for record in deployment.records(topic)} == {"json"}
    assert set(deployment.sql("SELECT event_id, reason FROM sendtrail.unrouted")) == {
        (stray.event_id, "no_tenant"),
        (dead.event_id, "not_an_object"),
    }
    query = "SELECT tenant FROM sendtrail.events WHERE event_id = %s"
    wait_for(lambda: deployment.sql(query, caused.event_id) == [("shop-1",)])
    assert not deployment.metric("router", "consumer_needs_repair")


def test_what_moved_offsets_skipped_is_routed_once_even_if_a_repair_is_cut_short(deployment):
    deployment.start("archiver")
    long_ago = datetime.now(UTC) - timedelta(days=15)
    deployment.produce([email_event()], received_at=long_ago, partition=0)
    deployment.produce(hooks := emails(40), partition=0)
    place = TopicPartition(deployment.topics.raw, 0, 31)
    moved = ConsumerGroupTopicPartitions(deployment.topics.group_of("router"), [place])
    [done] = deployment.admin.alter_consumer_group_offsets([moved]).values()
    done.result()
    deployment.start("router", wait=False)
    await_damage(deployment, "moved")

    assert deployment.report("repair", "--dry-run")[0]["lacking"] == 30

    def interrupt(_count):
        raise KeyboardInterrupt

    with (
        connect(deployment.settings) as db,
        suppress(KeyboardInterrupt),
        repairing(db, deployment.settings, None) as work,
    ):
        work.examine(lambda: None)
        work.mend(interrupt)
    assert len(deployment.records(deployment.topics.replay)) == 30
    assert repair(deployment, "--routing-only")["waiting"] == 10
    deployment.ingest(hooks)
    # The old one may have come and gone on its topic, for all that anybody can tell.
    deployment.assert_routed_once(hooks)
    assert repair(deployment, "--since", "1h")["lacking"] == 0


def test_an_event_whose_claimed_record_was_cleaned_away_is_routed_once(deployment):
    deployment.start("archiver")
    deployment.produce(hooks := emails(10), partition=0)
    deployment.start("router", launcher=[*FAULTY_ROUTER, "claimed", "SIGKILL"], wait=False)
    deployment.await_end("router")
    deployment.produce(hooks[:5], partition=0)
    deployment.clean_away((0, 4), nudge=lambda: deployment.produce(hooks[-1:], partition=0))

    deployment.start("router", wait=False)
    await_damage(deployment, "cleaned away")
    repair(deployment, "--routing-only")
    deployment.assert_routed_once(hooks)


def test_mail_that_left_after_the_backup_is_not_sent_again(deployment, resend, tmp_path):
    deployment.start("gateway", "archiver", "sender")
    with closing(Application(deployment, resend)) as app:
        deployment.report("dispatch", "pause")
        left, stayed = app.send_many(3), app.send(tenant="acme")
        step = {"delay": "1d", "subject": "Later", "text": "Later"}
        later = app.send(trigger_key=app.journey(steps=[step])["trigger_key"])
        app.await_state(left + stayed, "held", "paused")
        deployment.report("dispatch", "pause", "--tenant", "acme")
        back_up(deployment, backup := tmp_path / "backup")
        deployment.report("dispatch", "resume")
        app.await_state(left, "sent")

        deployment.stop("sender")
        restore(deployment, backup)
        app.db = connect(deployment.settings)
        [result] = deployment.report("repair", "--yes")
        assert result["messages_unknown"] == 4
        deployment.report("dispatch", "resume")
        deployment.report("dispatch", "resume", "--tenant", "acme")
        deployment.start("sender")
        app.await_state(left, "sent")
        assert app.states(stayed + later) == [("unknown", "restored"), ("queued", None)]
        deployment.report("messages", "resolve", "--as", "resend", *stayed)
        app.await_state(stayed, "sent")
        assert sorted(app.sent_ids()) == sorted(left + stayed)
