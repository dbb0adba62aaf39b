import os
import subprocess
import time
from datetime import UTC, datetime, timedelta

import pytest

from sendtrail.domain.routing import replay_store
from sendtrail.domain.routing.replay_store import Selection
from sendtrail.infra.database import connect
from tests.support.deployment import FAULTY_ROUTER, SENDTRAIL
from tests.support.waiting import wait_for
from tests.support.webhooks import email_event, webhook


def replayed(deployment, tenant="acme"):
    events = deployment.events_on(deployment.topics.of_tenant(tenant))
    return [event.event_id for event in events if event.replay_id]


@pytest.mark.slow
def test_it_sends_what_is_chosen_oldest_first_with_the_same_ids_and_marked(deployment):
    deployment.start("archiver", "router")
    now = datetime.now(UTC)
    old, new = email_event("sent", email_id="e-1"), email_event("bounced", email_id="e-1")
    deployment.produce([new, email_event(tenant="globex"), webhook(b"null")], received_at=now)
    deployment.ingest([old], received_at=now - timedelta(days=60))

    for filters, count in [
        ([], 3),
        (["--since", "1h", "--tenant", "acme"], 1),
        (["--until", "1h"], 1),
        (["--type", "email.sent", "--type", "email.opened"], 2),
        (["--event-id", new.event_id], 1),
    ]:
        [dry] = deployment.report("replay", "--dry-run", *filters)
        assert (dry["events"], dry["sent"]) == (count, 0)
    assert b"Add --yes" in deployment.run("replay").stderr
    assert deployment.records(deployment.topics.replay) == []

    first = deployment.replay("--email-id", "e-1")
    assert first["by_type"] == {"email.bounced": 1, "email.sent": 1}
    second = deployment.replay("--event-id", old.event_id)
    *live, one, two, three = deployment.events_on(deployment.topics.of_tenant("acme"))
    assert [event.replay_id for event in live] == [None, None]
    assert [(event.event_id, event.replay_id) for event in (one, two, three)] == [
        (old.event_id, first["replay_id"]),
        (new.event_id, first["replay_id"]),
        (old.event_id, second["replay_id"]),
    ]
    assert (one.json.encode(), one.received_at) == (old.body, now - timedelta(days=60))
    assert replayed(deployment, "globex") == []


def test_it_keeps_to_its_rate_and_resumes_after_kill_9_without_a_repeat(deployment):
    deployment.start("archiver", "router")
    # One time of receipt for all, as in one of the gateway's groups.
    deployment.ingest(hooks := [email_event() for _ in range(1000)], received_at=datetime.now(UTC))

    def progress():
        return deployment.sql("SELECT coalesce(max(sent), 0) FROM sendtrail.replays")[0][0]

    started = time.monotonic()
    command = [*SENDTRAIL, "replay", "--yes", "--tenant", "acme", "--rate", "100"]
    with subprocess.Popen(command, env=os.environ | deployment.variables) as replay:
        wait_for(lambda: progress() >= 100)
        replay.kill()
    assert progress() <= 100 * (time.monotonic() - started) + 10
    # As if it had died between Kafka's acknowledgement of many pages and the note of it.
    ordered = sorted(hook.event_id for hook in hooks)
    deployment.sql("UPDATE sendtrail.replays SET last_event_id = %s, sent = 20", ordered[19])

    assert deployment.replay("--tenant", "acme")["sent"] == 980
    assert replayed(deployment) == ordered


def test_a_replay_that_the_router_takes_in_parts_keeps_its_order(deployment):
    deployment.produce([email_event() for _ in range(2500)])
    deployment.start("archiver")
    deployment.settle("archiver")
    deployment.report("replay", "--yes")
    deployment.start("router")
    deployment.settle("router", "router-replay")
    [topic] = deployment.routed_ids()
    replayed = [(event.event_id,) for event in deployment.events_on(topic) if event.replay_id]
    assert replayed == deployment.sql(
        "SELECT event_id FROM sendtrail.events ORDER BY received_at, event_id"
    )


def test_a_page_is_bounded_in_bytes(deployment):
    deployment.start("archiver")
    deployment.produce([email_event(subject="x" * 2_000_000) for _ in range(7)])
    deployment.settle("archiver")
    with connect(deployment.settings) as db:
        assert len(replay_store.next_page(db, replay_store.draft(db, Selection()), 1000)) == 5


def test_unrouted_events_are_routed_by_todays_rules_once(deployment):
    deployment.start("archiver")
    deployment.start("router", SENDTRAIL_MAX_TENANTS="0")
    [route] = deployment.report("routes", "add", "everything")
    untagged = email_event(tenant=None, **{"from": "hi@acme.example"})
    deployment.ingest(hooks := [untagged, capped := email_event(), email_event(tenant=None)])
    assert deployment.replay("--unrouted")["sent"] == 3  # Nothing has changed yet.

    topic = deployment.add_tenant("acme", "--domain", "acme.example")["topic"]
    deployment.ingest([live := email_event()])
    deployment.stop("router")
    for _ in range(2):  # Both see the same events as unrouted.
        assert deployment.report("replay", "--unrouted", "--yes")[0]["sent"] == 3
    deployment.start("router")
    deployment.settle("router-replay")
    assert deployment.replay("--unrouted")["sent"] == 1

    assert deployment.routed_ids() == {
        topic: [live.event_id, untagged.event_id, capped.event_id],
        deployment.topics.unrouted: [hook.event_id for hook in hooks],
        route["topic"]: [hook.event_id for hook in (*hooks, live)],
    }
    wait_for(lambda: len(deployment.report("events", "list", "--tenant", "acme")) == 3)


@pytest.mark.slow
def test_a_rescue_for_one_tenant_brings_its_suppressions_and_nothing_else(deployment):
    deployment.start("archiver", "router")
    bounce, other = (
        email_event("bounced", email_id=domain, tenant=None, **{"from": f"hi@{domain}"})
        for domain in ("acme.example", "globex.example")
    )
    suppression = webhook({"type": "suppression.added", "data": {"source_id": "acme.example"}})
    deployment.ingest([bounce, other, suppression])
    deployment.add_tenant("acme", "--domain", "acme.example")
    deployment.add_tenant("mistaken", "--domain", "globex.example")
    deployment.report("routes", "add", "everything")
    deployment.replay("--route", "everything")
    deployment.replay("--unrouted", "--tenant", "acme")
    assert (replayed(deployment), replayed(deployment, "mistaken")) == (
        [bounce.event_id, suppression.event_id],
        [],
    )

    def tenants():
        return dict(deployment.sql("SELECT event_id, tenant FROM sendtrail.events"))

    wait_for(lambda: tenants()[suppression.event_id])
    assert tenants() == {
        bounce.event_id: "acme",
        suppression.event_id: "acme",
        other.event_id: None,
    }


@pytest.mark.slow
def test_dead_events_that_can_now_be_read_are_routed_once(deployment):
    deployment.start("archiver", "router")
    deployment.ingest([mended := webhook(b"{"), hopeless := webhook(b"null")])
    # Stands in for a later release whose reader understands that body.
    body = email_event().body
    deployment.sql(
        "UPDATE sendtrail.archive SET body = %s WHERE event_id = %s", body, mended.event_id
    )
    assert [deployment.replay("--dead")["sent"] for _ in range(2)] == [2, 1]
    assert deployment.routed_ids() == {
        deployment.topics.of_tenant("acme"): [mended.event_id],
        deployment.topics.dead: [mended.event_id, hopeless.event_id],
    }


@pytest.mark.slow
def test_an_event_noted_as_unrouted_by_a_try_that_died_is_not_rescued_twice(deployment):
    deployment.start("archiver")
    deployment.produce(hooks := [email_event()])
    doomed = [*FAULTY_ROUTER, "written", "SIGKILL"]
    deployment.start("router", launcher=doomed, wait=False, SENDTRAIL_MAX_TENANTS="0")
    deployment.await_end("router")
    assert deployment.sql("SELECT 1 FROM sendtrail.strays")
    assert deployment.report("replay", "--unrouted", "--dry-run")[0]["events"] == 0
    deployment.start("router")
    deployment.settle("router")
    assert deployment.replay("--unrouted")["sent"] == 0
    deployment.assert_routed_once(hooks)


@pytest.mark.slow
@pytest.mark.parametrize("point", ["written", "committed"])
def test_a_rescue_survives_kill_9_of_the_router(deployment, point):
    deployment.start("archiver")
    deployment.start("router", SENDTRAIL_MAX_TENANTS="0")
    deployment.ingest([hook := email_event()])
    deployment.stop("router")
    deployment.report("replay", "--unrouted", "--yes")
    deployment.start("router", launcher=[*FAULTY_ROUTER, point, "SIGKILL"], wait=False)
    deployment.await_end("router")
    deployment.start("router")
    deployment.replay("--unrouted")
    assert replayed(deployment) == [hook.event_id]
