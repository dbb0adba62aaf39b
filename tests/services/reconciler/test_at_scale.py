import json
import random
from datetime import timedelta

import pytest

from sendtrail.domain.health.services import PIPELINE
from sendtrail.sandbox.model import Email, now
from tests.support.resend import FETCH, REPLAY, deliveries, ids
from tests.support.waiting import wait_for
from tests.support.webhooks import email_event

pytestmark = pytest.mark.slow


def open_gaps(deployment):
    return set(deployment.sql("SELECT email_id, kind FROM sendtrail.gaps"))


def play_shuffled(resend, emails, **switches):
    """Make every send and outcome happen in one random order."""
    account, chosen = resend.account, resend.account.switches.changed(switches)
    requests = (
        {
            "from": "hello@acme.example",
            "to": [f"person{number}@mail.example"],
            "subject": "Hello",
            "tags": [{"name": "tenant_id", "value": f"shop-{number % 10}"}],
        }
        for number in range(emails)
    )
    steps = [(email, step) for email in map(Email, requests) for step in ("sent", "delivered")]
    random.Random(1).shuffle(steps)
    for start in range(0, len(steps), 2000):
        part = steps[start : start + 2000]
        resend.do(lambda p=part: [account.advance(e, [s], e.request["to"], chosen) for e, s in p])
        wait_for(lambda: len(account.courier.first_tries) < 2000)
    resend.await_first_tries()


@pytest.mark.timeout(600)
def test_of_100_000_events_every_true_gap_is_found_and_all_come_back(deployment, resend):
    deployment.configure(SENDTRAIL_GAP_SLO="1s", SENDTRAIL_RECONCILE_PATIENCE="10s")
    deployment.start("gateway", *PIPELINE)
    play_shuffled(resend, 50_000, drop=0.01, repeat=0.1, reorder=0.1)
    wait_for(lambda: all(event.status == "success" for event in resend.ours.events))
    deployment.settle(after=now() + timedelta(seconds=1))

    archived, lost = deployment.archived(), {}
    for event in resend.ours.events:
        if event.id not in archived:
            email_id = json.loads(event.delivery.body)["data"]["email_id"]
            lost.setdefault(email_id, []).append(event.type)
    courier, kinds = (
        resend.account.courier,
        {"email.sent": "no_sent", "email.delivered": "no_outcome"},
    )
    assert 100_000 - len(archived) == courier.dropped
    assert (round(courier.dropped / 1000), round(courier.repeated / 1000)) == (1, 10)
    # An email that lost both its events leaves no trace, and only the reconciler can find it.
    true_gaps = {(email_id, kinds[types[0]]) for email_id, types in lost.items() if len(types) == 1}
    assert len(true_gaps) < len(lost)
    assert open_gaps(deployment) == true_gaps

    finished_at = now()
    deployment.start("reconciler", "reconciler.2")
    wait_for(lambda: (deployment.completeness().complete_until or finished_at) > finished_at, 180)
    deployment.assert_whole(deliveries(resend.ours.events))
    assert open_gaps(deployment) == set()
    assert (resend.requests[REPLAY], resend.requests[FETCH]) == (courier.dropped, 0)
    assert resend.writes() == {REPLAY}


def test_a_monitor_that_was_stopped_for_longer_than_the_slo_raises_no_false_gap(deployment):
    deployment.configure(SENDTRAIL_GAP_SLO="3s")
    emails = [f"e-{number}" for number in range(40_000)]
    deployment.start("gap-monitor")
    deployment.settle("gap-monitor")
    deployment.stop("gap-monitor")
    # The worst order: it can read every send long before the first outcome.
    received_at = now()
    for kind, partition, skipped in [("sent", 0, 0), ("delivered", 1, 1)]:
        events = [email_event(kind, email_id=email_id) for email_id in emails[skipped:]]
        deployment.produce(events, partition=partition, received_at=received_at)
    wait_for(lambda: now() > received_at + timedelta(seconds=4))

    deployment.start("gap-monitor", wait=False)
    assert wait_for(lambda: open_gaps(deployment)) == {("e-0", "no_outcome")}


def test_status_tells_the_truth_through_a_two_hour_outage(deployment, resend):
    speed = 480
    resend.switch(speed=speed)
    # Too slow to make up for the outage while it lasts, so that Resend's retries play their part.
    deployment.configure(SENDTRAIL_RESEND_RATE="30", SENDTRAIL_RECONCILE_PATIENCE="1s")
    deployment.start("gateway", *PIPELINE, "reconciler")
    events, seen = resend.emails(5), []

    def check():
        before = deployment.archived().keys()
        asked_at = now()
        state = deployment.completeness()
        after = deployment.archived().keys()
        proven = [e for e in events if e.created_at < (state.complete_until or e.created_at)]
        assert ids(proven) <= after
        checked = [e for e in events if e.created_at < (state.checked_until or e.created_at)]
        counted = state.retrying + state.to_fetch
        assert counted <= len(ids(events) - before)
        # The last moments' finds wait for the archiver before they count.
        long_checked = [e for e in checked if e.created_at < asked_at - timedelta(seconds=10)]
        assert counted >= len(ids(long_checked) - after)
        assert not counted or state.obstacle or state.done_at >= asked_at
        seen.append(state)
        return state

    def send_and_check(until):
        events.extend(resend.emails(2))
        check()
        return now() > until

    wait_for(lambda: (check().complete_until or events[0].created_at) > events[-1].created_at)
    deployment.stop("gateway")
    began_at = now()
    wait_for(lambda: send_and_check(until=began_at + timedelta(hours=2) / speed))
    status = json.loads(deployment.run("status", "--json").stdout)
    assert status["completeness"]["retrying"] > 0
    assert b"Resend is still retrying" in deployment.run("status").stdout
    deployment.start("gateway")
    events.extend(resend.emails(1))

    wait_for(lambda: check().complete_until > events[-1].created_at, 120)
    assert (seen[-1].retrying, seen[-1].to_fetch, seen[-1].unprovable) == (0, 0, [])
    assert max(len(event.attempts) for event in events) >= 4
    deployment.settle()
    assert deployment.archived().keys() == ids(events)
    deployment.assert_routed_once(deliveries(events))
