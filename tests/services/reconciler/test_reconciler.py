import json
import time
from datetime import timedelta

import pytest

from sendtrail.domain.recovery import checkpoint
from sendtrail.sandbox.model import now
from tests.support.resend import FETCH, LIST, REPLAY, deliveries, ids
from tests.support.waiting import wait_for


def sources(deployment, events):
    query = "SELECT DISTINCT source FROM sendtrail.events WHERE event_id = ANY(%s)"
    return [source for (source,) in deployment.sql(query, list(ids(events)))]


def test_just_the_lost_events_are_replayed_the_failed_first(deployment, resend, driven):
    deployment.start("router")
    before_installation = resend.emails(1, drop=1)
    for event in before_installation:
        event.created_at -= timedelta(minutes=5)
    resend.ours.created_at -= timedelta(hours=1)
    swallowed, sound, failed = (resend.emails(n, drop=d) for n, d in [(2, 1), (110, 0), (2, 1)])
    for event in failed:
        event.status = "failed"

    driven.find()
    assert (driven.state().to_fetch, resend.writes()) == (8, set())
    assert driven.state().complete_until <= swallowed[0].created_at
    for _ in failed:
        assert driven.reconciler.recover()
    wait_for(lambda: all(len(event.attempts) == 2 for event in failed))
    assert all(len(event.attempts) == 1 for event in swallowed)
    driven.run_until_whole(failed)

    assert (resend.requests[REPLAY], resend.requests[FETCH], resend.writes()) == (8, 0, {REPLAY})
    deployment.settle("router")
    expected = [event for event in resend.ours.events if event not in before_installation]
    assert len(expected) == 2 + len(swallowed + sound + failed)
    assert deployment.archived() == {e.id: e.delivery.body for e in expected}
    deployment.assert_routed_once(deliveries(expected))


def test_a_pass_costs_about_what_is_new_and_finds_what_is_listed_late(resend, driven):
    driven.run_until_whole(history := resend.emails(500))
    driven.run_until(
        lambda: driven.state().checked_until > history[-1].created_at + timedelta(seconds=4)
    )
    late = resend.emails(75, drop=1)
    for event in late:
        event.created_at = history[0].created_at
    resend.requests.clear()
    driven.find()
    assert (resend.requests[LIST], driven.state().to_fetch) == (2, 150)


def test_nothing_is_judged_before_the_archiver_has_stored_it(deployment, resend, driven):
    driven.find()
    deployment.stop("archiver")
    events = resend.emails(3)
    driven.run_until(lambda: driven.state().checked_until > events[-1].created_at)
    state = driven.state()
    assert (state.to_fetch, state.complete_until <= events[0].created_at) == (0, True)
    deployment.start("archiver")
    driven.run_until_whole(events)
    assert resend.writes() == set()


def test_when_replays_do_not_arrive_the_payloads_are_fetched_and_marked(deployment, resend, driven):
    deployment.start("router")
    resend.switch(drop_replays=1)
    driven.run_until_whole(first := resend.emails(3, drop=1))
    assert (resend.requests[REPLAY], resend.requests[FETCH]) == (6, 6)
    started = time.monotonic()
    driven.run_until_whole(more := resend.emails(20, drop=1))
    assert resend.requests[REPLAY] <= 6 + 1 + (time.monotonic() - started)  # a probe a second

    assert sources(deployment, first + more) == ["fetched"]
    deployment.settle("router")
    routed = {e.event_id: e for e in deployment.events_on(deployment.topics.of_tenant("acme"))}
    for event in first + more:
        assert routed[event.id].source == "fetched"
        assert routed[event.id].payload == json.loads(event.delivery.body)

    # The original still comes, and is not routed again. Replays then work again too.
    resend.switch(drop_replays=0)
    resend.do(lambda: resend.account.courier.replay(resend.ours, first[0], resend.account.switches))
    driven.run_until_whole(last := resend.play("failed", drop=1))
    assert sources(deployment, last) == ["webhook"]
    deployment.settle("router")
    deployment.assert_routed_once(deliveries(resend.ours.events))


def test_a_disabled_webhook_is_fetched_from_and_its_time_is_unprovable(deployment, resend, driven):
    lost = resend.emails(2, drop=1)
    driven.find()
    resend.ours.status, disabled_at = "disabled", now()
    assert resend.emails(1) == []
    driven.run_until(lambda: ids(lost) <= deployment.archived().keys())
    driven.run_until(lambda: driven.state().checked_until > disabled_at)
    [span] = (state := driven.state()).unprovable
    assert (span.cause, span.until, sources(deployment, lost)) == ("disabled", None, ["fetched"])
    assert state.complete_until <= span.since <= disabled_at

    enabled_at = now()
    deployment.report("webhook", "sync", resend.ours.url)
    driven.run_until_whole(resend.emails(1))
    [span] = driven.state().unprovable
    assert span.since <= disabled_at < enabled_at <= span.until
    assert b"is unprovable: the webhook was disabled" in deployment.run("status").stdout


def test_a_long_limit_on_replays_holds_up_nothing_else(deployment, resend, driven):
    resend.gate.refusals[REPLAY] = 429, "rate_limit_exceeded"
    driven.run_until_whole(lost := resend.emails(2, drop=1))
    assert (sources(deployment, lost), resend.requests[REPLAY]) == (["fetched"], 1)


def test_fetches_that_fail_are_an_obstacle_until_they_work(deployment, resend):
    resend.gate.refusals = dict.fromkeys([REPLAY, FETCH], (403, "invalid_permission"))
    deployment.start("gateway", "archiver", "reconciler")
    resend.emails(1)
    [lost] = resend.play("failed", drop=1)
    wait_for(lambda: resend.requests[FETCH])
    passes = resend.requests[LIST]
    wait_for(lambda: resend.requests[LIST] > passes + 2)
    assert deployment.metric("reconciler", "reconciler_obstacle", cause="key_refused")
    resend.gate.refusals.clear()
    wait_for(lambda: not deployment.metric("reconciler", "reconciler_obstacle"))
    assert lost.id in deployment.archived()


def test_an_event_that_resend_no_longer_has_is_given_up_and_reported(deployment, resend, driven):
    [gone] = resend.play("failed", drop=1)
    driven.find()
    resend.ours.events.remove(gone)
    result = deployment.run("reconcile", "--yes")
    assert (result.returncode, b"no longer has 1 of the events" in result.stderr) == (1, True)
    driven.run_until_whole([gone])
    [span] = driven.state().unprovable
    assert span.cause == "expired"
    assert abs(span.since - gone.created_at) < timedelta(milliseconds=1)

    deployment.sql("UPDATE sendtrail.checkpoint SET checked_until = now() - interval '40 days'")
    driven.find()
    away = driven.state().unprovable[0]
    assert round((away.until - away.since) / timedelta(days=1)) == 10


def test_a_replaced_webhook_is_followed_and_the_time_between_is_unprovable(
    deployment, resend, driven
):
    driven.run_until_whole(resend.emails(1))
    old, deleted_at = resend.ours, now()
    resend.account.endpoints.remove(old)
    resend.ours = resend.add_webhook(old.url, secret=old.secret)
    doubles = resend.emails(1, drop=1)  # They may have come through the old one, under other ids.
    assert b"To change over" in deployment.run("reconcile", "--dry-run").stderr
    driven.find()
    driven.run_until_whole(resend.emails(1) + resend.emails(1, drop=1))
    assert not ids(doubles) & deployment.archived().keys()
    [span] = driven.state().unprovable
    assert span.cause == "no_webhook"
    assert span.since <= deleted_at <= doubles[-1].created_at <= span.until


def test_if_listed_ids_never_match_it_stops_and_says_so(deployment, resend):
    resend.switch(lists_delivery_ids=False)
    deployment.start("gateway", "archiver")
    events = resend.emails(1000)
    deployment.start("reconciler")
    wait_for(lambda: deployment.metric("reconciler", "reconciler_obstacle", cause="ids_differ"))
    wait_for(lambda: resend.requests[LIST] > 13)

    assert (resend.requests[REPLAY], resend.requests[FETCH]) == (3, 0)
    assert deployment.archived().keys() == ids(events)
    assert deployment.sql("SELECT count(*) FROM sendtrail.missing") == [(1000,)]
    assert b"has ever matched" in deployment.run("status").stdout


def test_with_every_event_lost_a_few_replays_establish_the_match(deployment, resend):
    deployment.start("gateway", "archiver")
    events = resend.emails(5, drop=1)
    [plan] = deployment.report("reconcile", "--dry-run")
    assert (plan["missing"], plan["remaining"], resend.writes()) == (10, 10, set())
    assert b"Add --yes" in deployment.run("reconcile").stderr
    [result] = deployment.report("reconcile", "--yes")
    assert (result["missing"], result["remaining"], resend.requests[FETCH]) == (10, 0, 0)
    assert deployment.archived().keys() == ids(events)


def test_a_gap_brings_the_next_pass_forward_and_a_restart_forgets_nothing(deployment, resend):
    deployment.configure(SENDTRAIL_RECONCILE_INTERVAL="1h", SENDTRAIL_GAP_SLO="0.5s")
    deployment.start("gateway", "archiver", "gap-monitor", "reconciler")
    wait_for(
        lambda: deployment.sql("SELECT 1 FROM sendtrail.checkpoint WHERE last_began_at < now()")
    )
    resend.switch(drop_replays=1)
    resend.play("sent", email=(email := resend.new_email()))
    [outcome] = resend.play("delivered", email=email, drop=1)

    wait_for(lambda: resend.requests[REPLAY])
    deployment.kill("reconciler")
    deployment.start("reconciler")
    wait_for(lambda: outcome.id in deployment.archived())
    deployment.settle("gap-monitor")
    assert deployment.report("gaps", "list") == []


def test_what_keeps_it_from_working_is_named_until_it_is_mended(deployment, resend):
    def metric(name, **labels):
        return deployment.metric("reconciler", name, **labels)

    keys, secret = resend.gate.keys, resend.ours.secret
    keys |= dict.fromkeys(keys, "sending_access")
    resend.ours.secret = "whsec_b3RoZXJvdGhlcm90aGVyb3RoZXI="
    deployment.start("reconciler")
    wait_for(lambda: metric("reconciler_obstacle", cause="key_refused"))
    keys |= dict.fromkeys(keys, "full_access")
    wait_for(lambda: metric("reconciler_obstacle", cause="no_webhook"))
    rotated, resend.ours.secret = resend.ours.secret, secret
    wait_for(lambda: metric("reconciler_obstacle", cause="archiver_behind"))
    deployment.start("archiver")
    wait_for(lambda: not metric("reconciler_obstacle") and metric("webhook_secret_held"))

    resend.ours.secret, resend.ours.types = rotated, resend.ours.types[2:]
    wait_for(lambda: metric("webhook_unsubscribed_types") == 2)
    assert (metric("webhook_enabled"), metric("webhook_secret_held")) == (1, 0)
    assert not any(text in deployment.log("reconciler") for text in (secret, rotated, *keys))


def test_it_says_when_events_come_faster_than_it_checks(deployment, resend, driven):
    driven.find()
    resend.emails(150)
    assert driven.reconciler.scan()
    assert driven.state().keeping_up
    deployment.sql("UPDATE sendtrail.checkpoint SET began_at = began_at - interval '10 minutes'")
    assert driven.reconciler.scan()
    assert not driven.state().keeping_up
    assert b"faster than they are checked" in deployment.run("status").stdout


def test_a_page_whose_lease_has_passed_to_another_changes_nothing(deployment, driven):
    driven.find()
    checkpoint.hurry(driven.db)
    frozen = checkpoint.take_page(driven.db)
    assert checkpoint.take_page(driven.db) is None
    deployment.sql("UPDATE sendtrail.checkpoint SET due_at = now()")
    assert checkpoint.take_page(driven.db)
    frozen.reaches = now() + timedelta(days=1)
    checkpoint.finish(driven.db, frozen, timedelta())
    assert driven.state().checked_until < now()


@pytest.mark.slow
def test_the_service_outlasts_its_database(deployment, resend):
    deployment.start("gateway", "archiver", "reconciler")
    resend.emails(1)
    with deployment.database_away():
        wait_for(lambda: not deployment.is_ready("reconciler"))
        lost = resend.emails(2, drop=1)
    wait_for(lambda: ids(lost) <= deployment.archived().keys())
