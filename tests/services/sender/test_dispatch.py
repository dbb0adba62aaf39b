import time

import pytest

from sendtrail.domain.sending import holds
from sendtrail.domain.sending.batches import Batch
from sendtrail.domain.suppressions import store as suppressions
from sendtrail.sandbox.model import Domain
from sendtrail_sender.transport import Accepted, _read
from tests.support.sender import BATCH, STEP
from tests.support.waiting import wait_for


def backlog(app, count, **fields):
    """Queue messages that leave together at `holds.resume`."""
    holds.pause(app.db, "all")
    ids = app.send_many(count, **fields)
    app.await_state(ids, "held", "paused")
    return ids


def one_that_resend_refuses(app):
    """The API lets no such address in, so it is put there afterwards."""
    ids = backlog(app, 1, to="ida@refused.example")
    query = "UPDATE sendtrail.outgoing SET email = replace(email, %s, %s) WHERE id = ANY(%s)"
    app.db.execute(query, ["refused.example", "example.com", ids])
    return ids


def test_a_backlog_goes_in_batches_and_one_bad_address_fails_alone(app):
    app.resend.switch(refuses_example_com=True)
    good, bad = backlog(app, 249), one_that_resend_refuses(app)
    holds.resume(app.db, "all")
    app.await_state(good, "sent")
    wait_for(lambda: app.states(bad)[0][0] == "failed")
    assert "Invalid `to`" in app.states(bad)[0][1]
    assert (sorted(app.sent_ids()), app.resend.requests[BATCH]) == (sorted(good), 3)
    by_resend = {email.request["tags"][-1]["value"]: email.id for email in app.resend.account.sent}
    assert dict(app.db.execute("SELECT id, email_id FROM sendtrail.messages")) == by_resend | {
        bad[0]: None
    }


def test_if_resend_refuses_a_whole_batch_halving_finds_the_one_at_fault(app):
    app.resend.switch(refuses_example_com=True, permissive_batches=False)
    good, bad = backlog(app, 39), one_that_resend_refuses(app)
    holds.resume(app.db, "all")
    app.await_state(good, "sent")
    wait_for(lambda: app.states(bad)[0][0] == "failed")
    assert sorted(app.sent_ids()) == sorted(good)
    assert app.resend.requests[BATCH] < 20


@pytest.mark.parametrize("data", [[{"id": "x"}, {"id": "z"}], [{"id": "x"}, None, {"id": "z"}]])
def test_either_layout_of_a_permissive_answer_is_understood(data):
    answer = {"data": data, "errors": [{"index": 1, "message": "No."}]}
    read = _read(Batch("key", ["a", "b", "c"], b""), answer)
    assert read == Accepted({"a": "x", "c": "z"}, {"b": "No."})
    assert _read(Batch("key", ["a"], b""), {"errors": [{"index": 0}]}).rejections.keys() == {"a"}


def test_fresh_mail_does_not_wait_behind_a_backlog_which_keeps_to_the_rate(deployment, app):
    deployment.stop("sender")
    deployment.start("sender", SENDTRAIL_RESEND_RATE="2")
    old = backlog(app, 700)
    started = time.monotonic()
    holds.resume(app.db, "all")
    fresh = app.send() + app.send(trigger_key=app.journey(expires_after="1m")["id"])
    app.await_state(old + fresh, "sent")
    assert time.monotonic() - started >= (app.resend.requests[BATCH] - 1) / 2
    assert max(map(app.sent_ids().index, fresh)) < 500


def test_steps_leave_in_order_when_due_and_are_checked_again_as_they_do(app):
    steps = [STEP | {"delay": delay} for delay in ("0s", "0s", "0.5s", "1d")]
    journey = app.journey(steps=steps)
    holds.pause(app.db, "all")
    ids = app.send(trigger_key=journey["id"])
    app.await_state(ids[:3], "held", "paused")
    holds.resume(app.db, "all")
    app.await_state(ids[:3], "sent")
    assert (app.sent_ids(), app.states(ids[3:])) == (ids[:3], [("queued", None)])

    other = app.send(trigger_key=journey["id"], to="bo@mail.example")
    app.await_state(other[:3], "sent")
    suppressions.set_by_hand(app.db, ["bo@mail.example"], "complaint")
    app.db.execute("UPDATE sendtrail.outgoing SET due_at = now() WHERE id = %s", [other[3]])
    app.await_state(other[3:], "suppressed", "complaint")
    app.journey(journey, status="archived")
    assert app.states(ids[3:]) == [("canceled", "journey_archived")]


def test_a_pause_holds_only_its_own_mail_and_held_mail_can_be_cancelled(deployment, app):
    journey = app.journey()["id"]
    app.new_key(tenant="acme")
    deployment.report("dispatch", "pause", "--tenant", "acme")
    deployment.report("dispatch", "pause", "--journey", journey)
    of_tenant, of_journey = app.send_many(2, tenant="acme"), app.send(trigger_key=journey)
    of_both = app.send(tenant="acme", trigger_key=journey)
    app.await_state(free := app.send(tenant="globex"), "sent")
    app.await_state(of_tenant + of_journey + of_both, "held", "paused")
    assert len(deployment.report("messages", "list", "--state", "held")) == 4
    assert b"Paused since" in deployment.run("status").stdout

    result = deployment.run("messages", "cancel", of_tenant[0], free[0])
    assert (result.returncode, b"1 of those are not" in result.stderr) == (1, True)
    deployment.report("dispatch", "resume", "--tenant", "acme")
    app.await_state(of_tenant[1:], "sent")
    app.await_state(of_journey + of_both, "held", "paused")
    [done] = deployment.report("messages", "cancel", "--journey", journey, "--yes")
    assert done == {"matching": 2, "changed": 2}
    assert app.sent_ids() == free + of_tenant[1:]


@pytest.mark.parametrize("cause", ["quota", "key_refused"])
def test_a_quota_or_a_bad_key_holds_the_mail_until_it_expires_or_can_go(deployment, app, cause):
    refusal = {"quota": (429, "monthly_quota_exceeded"), "key_refused": (401, "validation_error")}
    app.resend.gate.refusals[BATCH] = refusal[cause]
    brief = app.send(trigger_key=app.journey(expires_after="1s")["id"])
    ids = app.send_many(3)
    app.await_state(ids, "held", cause)
    wait_for(lambda: deployment.metric("sender", "sender_stoppage", cause=cause))
    app.await_state(brief, "expired", "expires_after")
    app.resend.gate.refusals.clear()
    app.await_state(ids, "sent")
    assert sorted(app.sent_ids()) == sorted(ids)
    wait_for(lambda: not deployment.metric("sender", "sender_stoppage"))


def test_429s_503s_and_lost_answers_end_in_one_email_each(app):
    app.resend.switch(fail_sends=0.2, lose_answers=0.3)
    ids = app.send_many(40)
    app.resend.switch(rate_limit=1)
    wait_for(lambda: ids.extend(app.send()) or app.resend.gate.rate_limited)
    app.resend.switch(rate_limit=1000, fail_sends=0, lose_answers=0)
    app.await_state(ids, "sent")
    assert sorted(app.sent_ids()) == sorted(ids)


def test_neither_409_means_sent(deployment, app):
    app.resend.switch(latency=1.5)
    ids = app.send()
    app.await_state(ids, "sending")
    app.db.execute("UPDATE sendtrail.batches SET next_try_at = now()")
    wait_for(lambda: deployment.metric("sender", "sender_tries_total", result="still_running"))
    app.await_state(ids, "sent")

    app.resend.gate.refusals[BATCH] = 409, "invalid_idempotent_request"
    app.await_state(app.send(), "unknown", "idempotency_conflict")
    assert app.sent_ids() == ids


def test_a_batch_in_doubt_is_not_dissolved_by_a_later_refusal_nor_repeated_past_its_time(
    deployment, app
):
    app.resend.switch(lose_answers=1)
    ids = app.send()
    wait_for(app.mail)
    app.resend.gate.refusals[BATCH] = 422, "validation_error"
    wait_for(lambda: deployment.metric("sender", "sender_tries_total", result="invalid"))
    [[key, left]] = app.db.execute(
        "SELECT id, deadline - frozen FROM sendtrail.batches, now() AS frozen"
    )
    assert (app.states(ids), round(left.total_seconds() / 3600)) == ([("sending", None)], 23)
    assert [use.id for use in app.resend.account.idempotency_keys] == [key]

    app.db.execute("UPDATE sendtrail.batches SET deadline = now()")
    app.await_state(ids, "unknown", "no_answer")
    wait_for(lambda: deployment.metric("sender", "sender_messages", state="unknown"))
    app.resend.gate.refusals.clear()
    app.resend.switch(lose_answers=0)
    deployment.report("messages", "resolve", *ids, "--as", "resend")
    app.await_state(ids, "sent")
    assert app.sent_ids() == ids * 2  # as the operator chose


def test_a_batch_in_doubt_is_not_repeated_under_another_resend_key(deployment, app):
    app.resend.switch(lose_answers=1)
    ids = app.send()
    wait_for(app.mail)
    deployment.stop("sender")
    app.resend.switch(lose_answers=0)
    tries = app.resend.requests[BATCH]
    app.resend.gate.keys["re_another"] = "full_access"
    app.db.execute("UPDATE sendtrail.batches SET next_try_at = now() - interval '1 hour'")
    deployment.start("sender", RESEND_API_KEY="re_another")
    app.await_state(ids, "unknown", "no_answer")
    assert app.sent_ids() == ids
    assert app.resend.requests[BATCH] == tries


def test_batches_that_keep_failing_hold_up_no_fresh_mail(app):
    app.resend.gate.refusals[BATCH] = 500, "application_error"
    stuck = app.send_many(2)
    wait_for(lambda: ("sending", None) in app.states(stuck))
    # As if Resend remembered the failure: this batch is always due, and never goes through.
    app.db.execute("UPDATE sendtrail.batches SET body = 'not json'")
    app.resend.gate.refusals.clear()
    fresh = app.send()

    def fresh_is_sent():
        app.db.execute("UPDATE sendtrail.batches SET next_try_at = now() WHERE body = 'not json'")
        return app.states(fresh) == [("sent", None)]

    wait_for(fresh_is_sent)


def test_a_step_is_held_with_the_one_before_it(app):
    app.resend.gate.refusals[BATCH] = 403, "validation_error"
    ids = app.send(trigger_key=app.journey(steps=[STEP, STEP])["id"])
    app.await_state(ids, "held", "domain_not_verified")
    assert app.resend.requests[BATCH] <= 2
    [of_test_sender] = app.send(trigger_key=app.journey(**{"from": "onboarding@resend.dev"})["id"])
    wait_for(lambda: app.states([of_test_sender])[0][0] == "failed")


def test_no_dead_link_goes_out_after_an_outage(app):
    app.resend.switch(fail_sends=1)
    ids = app.send_many(5, trigger_key=app.journey(expires_after="1.5s")["id"])
    wait_for(lambda: {state for state, _ in app.states(ids)} <= {"expired", "unknown"})
    app.resend.switch(fail_sends=0)
    app.await_state(later := app.send(), "sent")
    assert app.sent_ids() == later


def test_mail_from_a_domain_that_lost_its_verification_waits_for_it(deployment, app):
    deployment.start("gateway")

    def announce(domain, status):
        domain.status = status
        app.resend.do(
            lambda: app.resend.account.emit(
                "domain.updated", {"name": domain.name, "status": status}
            )
        )

    domain = app.resend.account.domains.add(Domain("new.example", "pending"))
    trigger = app.journey(**{"from": "a@new.example"})["id"]
    announce(domain, "verified")
    wait_for(lambda: app.outcome(app.body(trigger_key=trigger)) == (202, "queued"))
    wait_for(app.mail)
    domain.status = "failed"  # and we have not heard
    app.await_state(ids := app.send(trigger_key=trigger), "held", "domain_not_verified")
    announce(domain, "failed")
    deployment.settle("sender")
    wait_for(lambda: app.outcome(app.body(trigger_key=trigger)) == (422, "domain_not_verified"))
    announce(domain, "verified")
    app.await_state(ids, "sent")


def test_contents_are_dropped_and_the_key_stays(deployment, app):
    deployment.stop("sender")
    deployment.start("sender", SENDTRAIL_CONTENT_RETENTION="0.5s")
    journey = app.journey(steps=[STEP, STEP | {"delay": "1d"}])
    first, second = app.post(body := app.body(trigger_key=journey["id"]))[1]["message_ids"]
    query = "SELECT id FROM sendtrail.outgoing WHERE outgoing::text ~ 'Ida|reset'"
    wait_for(lambda: deployment.sql(query) == [(second,)])
    assert deployment.report("messages", "show", first)[0]["email"] is None
    assert b"Reset your password, Ida" in deployment.run("messages", "show", second).stdout
    assert app.outcome(body) == (202, "duplicate")
    assert body["to"] not in deployment.log("sender")
