import json
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta

import pytest
from confluent_kafka import OFFSET_END, ConsumerGroupTopicPartitions, TopicPartition

from sendtrail.domain.events.formats import format_of
from sendtrail.domain.health.services import PIPELINE
from sendtrail.domain.sending.restoring import is_catching_up
from sendtrail.infra.database import connect
from sendtrail.infra.kafka.clients import make_consumer, make_producer
from sendtrail.infra.kafka.cluster import Cluster
from sendtrail.operations.repair.examining import examine
from sendtrail.operations.repair.mending import mend
from tests.chaos.checker import _forgotten_keys
from tests.support.backups import back_up, restore
from tests.support.deployment import FAULTY_ROUTER
from tests.support.sender import Application
from tests.support.waiting import wait_for
from tests.support.webhooks import Load, email_event, webhook

pytestmark = pytest.mark.slow


def emails(count):
    return [email_event(tenant=f"shop-{number % 3}") for number in range(count)]


def await_halt(deployment, cause):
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
    late, unrouted_event, dead = (
        email_event(tenant="late"),
        email_event(tenant=None),
        webhook(b"null"),
    )
    bounce = email_event("bounced", email_id="e-1", tenant="shop-1")
    caused = webhook({"type": "suppression.added", "data": {"source_id": "e-1"}})
    deployment.ingest(lost := [*emails(20), late, unrouted_event, dead, bounce, caused])
    routed = deployment.routed_ids()

    restore(deployment, backup)
    deployment.produce([*before, *lost, new := email_event(tenant="late")])
    await_halt(deployment, "restored")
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
        (unrouted_event.event_id, "no_tenant"),
        (dead.event_id, "not_an_object"),
    }
    query = "SELECT tenant FROM sendtrail.events WHERE event_id = %s"
    wait_for(lambda: deployment.sql(query, caused.event_id) == [("shop-1",)])
    assert not deployment.metric("router", "consumer_needs_repair")


def skip_to(deployment, offset):
    place = TopicPartition(deployment.topics.raw, 0, offset)
    moved = ConsumerGroupTopicPartitions(deployment.topics.group_of("router"), [place])
    [done] = deployment.admin.alter_consumer_group_offsets([moved]).values()
    done.result()


def test_what_moved_offsets_skipped_is_routed_once_even_if_a_repair_is_cut_short(deployment):
    deployment.start("archiver")
    deployment.make_topic(brief := deployment.topics.of_tenant("brief"))
    deployment.configure_topic(brief, {"retention.ms": "3600000"})
    earlier = datetime.now(UTC) - timedelta(hours=2)
    hooks = emails(40)
    deployment.produce([email_event(tenant="brief"), *hooks], received_at=earlier, partition=0)
    skip_to(deployment, 31)
    deployment.start("router", wait=False)
    await_halt(deployment, "moved")
    [plan] = deployment.report("repair", "--dry-run")
    assert (plan["lacking"], plan["waiting"], plan["too_old"]) == (30, 10, 1)
    deployment.stop("router")

    def interrupt(_count):
        raise KeyboardInterrupt

    with connect(deployment.settings) as db, suppress(KeyboardInterrupt), db.transaction():
        findings = examine(db, deployment.settings, None, lambda: None)
        mend(db, deployment.settings, findings, interrupt)
    assert len(deployment.records(deployment.topics.replay)) == 30
    deployment.produce(hooks[:15])
    assert deployment.report("repair", "--yes", "--routing-only")[0]["lacking"] == 15
    deployment.start("router")
    deployment.settle("router", "router-replay")
    deployment.assert_routed_once(hooks)
    assert repair(deployment, "--since", "3h")["lacking"] == 0


def test_it_waits_out_a_transaction_that_holds_the_offsets(deployment):
    group, raw = deployment.topics.group_of("router"), deployment.topics.raw
    required = {"transactional.id": group, "transaction.timeout.ms": 2000}
    producer = make_producer(deployment.settings, defaults={}, required=required)
    producer.init_transactions(30)
    with closing(
        make_consumer(deployment.settings, defaults={}, required={"group.id": group})
    ) as member:
        for offset in (5, 9):
            producer.begin_transaction()
            producer.send_offsets_to_transaction(
                [TopicPartition(raw, 1, offset)], member.consumer_group_metadata(), 30
            )
            if offset == 5:
                producer.commit_transaction(30)
    assert Cluster(deployment.settings, timeout=30).group_offsets(group, raw) == {1: 5}


def test_it_does_a_sound_installation_no_harm(deployment):
    deployment.start("gateway", *PIPELINE)
    with Load(deployment.port, most_emails=5000) as load:
        wait_for(lambda: deployment.metric("router", "consumer_records_total") > 200)
        repair(deployment)
    deployment.assert_whole(load.posted)

    trimmed, other = deployment.topics.of_tenant("shop-1"), deployment.topics.of_tenant("shop-2")
    [done] = deployment.admin.delete_records([TopicPartition(trimmed, 0, OFFSET_END)]).values()
    done.result()
    producer = make_producer(deployment.settings, defaults={}, required={})
    producer.produce(other, b"foreign")
    assert producer.flush(30) == 0
    assert repair(deployment)["lacking"] == 0


@pytest.mark.accounts
def test_a_domain_that_changed_hands_after_the_backup_does_not_go_back(deployment, tmp_path):
    def hand_over(*options):
        assert deployment.run("tenants", "disown", "old", "d.example", *options).returncode == 0
        deployment.add_tenant("new", "--domain", "d.example", *options)

    deployment.add_tenant("old", "--domain", "d.example")
    back_up(deployment, backup := tmp_path / "backup")
    changed_at = datetime.now(UTC).isoformat()
    hand_over()
    hooks = [email_event(tenant=None, **{"from": "a@d.example"}) for _ in range(2)]
    deployment.start("archiver", "router")
    deployment.ingest(hooks[:1])
    restore(deployment, backup)
    deployment.produce(hooks[1:], partition=0)
    refusal = deployment.run("repair", "--yes")
    assert (refusal.returncode, b"now gives to old" in refusal.stderr) == (1, True)

    deployment.stop("archiver")
    restore(deployment, backup)
    hand_over("--as-of", changed_at)
    deployment.start("archiver")
    repair(deployment)
    assert deployment.routed_ids() == {
        deployment.topics.of_tenant("new"): [h.event_id for h in hooks]
    }
    deployment.settle("archiver")
    assert deployment.sql("SELECT DISTINCT tenant FROM sendtrail.events") == [("new",)]


def test_an_event_whose_claimed_record_was_cleaned_away_is_routed_once(deployment):
    deployment.start("archiver")
    deployment.produce(hooks := emails(10), partition=0)
    deployment.start("router", launcher=[*FAULTY_ROUTER, "claimed", "SIGKILL"], wait=False)
    deployment.await_end("router")
    deployment.produce(hooks[:5], partition=0)
    deployment.clean_away((0, 4), nudge=lambda: deployment.produce(hooks[-1:], partition=0))

    deployment.start("router", wait=False)
    await_halt(deployment, "cleaned away")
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

        assert b"A sender is running" in deployment.run("repair", "--yes").stderr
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
        wait_for(lambda: not is_catching_up(app.db))
        deployment.report("messages", "resolve", "--as", "resend", *stayed)
        app.await_state(stayed, "sent")
        assert sorted(app.sent_ids()) == sorted(left + stayed)


def test_a_key_whose_mail_left_after_the_backup_is_still_a_duplicate(deployment, resend, tmp_path):
    deployment.start("gateway", "sender")
    with closing(Application(deployment, resend)) as app:
        back_up(deployment, backup := tmp_path / "backup")
        body = app.body(idempotency_key="order-1", to="order-1@mail.example", tenant="acme")
        app.await_state(ids := app.post(body)[1]["message_ids"], "sent")
        resend.await_first_tries()
        deployment.stop("sender")
        restore(deployment, backup)
        app.db = connect(deployment.settings)
        assert _forgotten_keys(app.mail(), deployment) == ["order-1"]
        deployment.report("repair", "--yes")

        deployment.start("sender")
        answer = wait_for(lambda: (said := app.post(body))[0] != 503 and said[1])
        assert (answer["status"], answer["message_ids"]) == ("duplicate", ids)
        assert app.outcome(body | {"to": "bo@mail.example"}) == (409, "idempotency_conflict")
        assert not _forgotten_keys(app.mail(), deployment)

        wait_for(lambda: not is_catching_up(app.db))
        app.db.execute("INSERT INTO sendtrail.restore VALUES (true, now() + interval '1 day')")
        assert app.outcome(app.body()) == (503, "unavailable")
        assert app.outcome(body) == (202, "duplicate")
        app.db.execute("UPDATE sendtrail.restore SET repaired_at = now()")
        wait_for(lambda: not is_catching_up(app.db))
        app.await_state(later := app.send(), "sent")
        assert app.sent_ids() == ids + later
