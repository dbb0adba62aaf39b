"""What comes back through the event stream."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from sendtrail.domain.events.model import read_event
from sendtrail.domain.suppressions import store as suppressions
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.domain.tenants.tenancy import Tenancy
from sendtrail.infra.database import connect
from sendtrail_sender.feedback import suppression_update
from tests.support.sender import Application
from tests.support.waiting import wait_for
from tests.support.webhooks import SAMPLES, email_body, raw_event


def test_webhooks_settle_a_send_whose_answer_is_lost_and_show_as_its_events(deployment, app):
    deployment.start("gateway", "archiver")
    app.resend.switch(lose_answers=1)
    app.await_state(ids := app.send(), "sent")
    wait_for(lambda: len(app.get(ids[0])[1]["events"]) == 2)
    message = app.get(ids[0])[1]
    assert {event["type"] for event in message["events"]} == {"email.sent", "email.delivered"}
    assert [message["email_id"]] == [email.id for email in app.resend.account.sent]
    wait_for(lambda: not deployment.sql("SELECT id FROM sendtrail.batches"))

    [email] = app.resend.account.sent
    app.resend.play("failed", "sent", email=email)
    wait_for(lambda: app.states(ids)[0][0] == "failed")
    app.await_state(app.send(), "held", "quota")


def test_a_send_whose_webhooks_are_all_lost_is_a_gap_until_they_are_recovered(deployment, app):
    deployment.configure(SENDTRAIL_GAP_SLO="0.5s")
    deployment.start("gateway", "archiver", "gap-monitor")
    app.resend.switch(drop=1)
    app.await_state(ids := app.send(tenant="acme", to="Ida <Ida@mail.example>"), "sent")
    query = "SELECT email_id, recipient, tenant, kind FROM sendtrail.gaps"
    expected = (app.get(ids[0])[1]["email_id"], "ida@mail.example", "acme", "no_outcome")
    assert wait_for(lambda: deployment.sql(query)) == [expected]
    deployment.start("reconciler")
    wait_for(lambda: len(deployment.archived()) == 2 and not deployment.sql(query))
    assert len(app.mail()) == 1


def test_suppression_starts_from_resends_list_and_follows_its_events(deployment, resend):
    account = resend.account
    resend.ours.status = "disabled"
    resend.do(lambda: [account.suppress(f"old{n}@mail.example", "bounce") for n in range(250)])
    resend.ours.status = "enabled"
    deployment.start("gateway", "sender")
    with closing(Application(deployment, resend)) as app:

        def becomes(to, status):
            wait_for(lambda: app.outcome(app.body(to=to)) == (202, status))

        becomes("old0@mail.example", "suppressed")
        for to in ("bounced@resend.dev", "complained@resend.dev"):
            app.send(to=to)
            becomes(to.upper(), "suppressed")
        resend.do(lambda: account.lift(account.suppressed["old0@mail.example"]))
        becomes("old0@mail.example", "queued")

        [added] = deployment.report("suppressions", "add", "Bo@mail.example")
        assert (added["written_to_resend"], "bo@mail.example" in account.suppressed) == (1, True)
        assert app.outcome(app.body(to="bo@mail.example")) == (202, "suppressed")
        deployment.report("suppressions", "remove", "bo@mail.example", "old1@mail.example")
        assert not {"bo@mail.example", "old1@mail.example"} & account.suppressed.keys()
        resend.await_first_tries()
        deployment.settle("sender")
        assert app.outcome(app.body(to="bo@mail.example")) == (202, "queued")

        resend.gate.keys.clear()
        assert (
            b"could not be written" in deployment.run("suppressions", "add", "c@x.example").stderr
        )
        [entry] = deployment.report("suppressions", "list", "C@x.example")
        assert entry["reason"] == "manual"


def updates(body):
    return suppression_update(read_event(raw_event(body), Tenancy("tenant_id")))


def test_only_a_permanent_bounce_or_a_complaint_of_one_recipient_suppresses():
    suppressing = {
        name for name, body in SAMPLES.items() if (said := updates(body)) and said.reason
    }
    assert suppressing == {
        "email.bounced",
        "email.bounced--per-recipient",
        "email.bounced--subtype-suppressed",
        "email.complained",
        "suppression.added",
        "suppression.added--manual",
    }


KINDS = ("email.bounced", "email.complained", "suppression.added", "suppression.removed")
HAPPENINGS = st.lists(st.tuples(st.sampled_from(KINDS), st.integers(0, 3)), min_size=1, max_size=6)


def test_the_order_of_arrival_makes_no_difference(deployment):
    def body(kind, second):
        data = email_body(bounce={"type": "Permanent"}, email="IDA@example.com", email_id=kind)[
            "data"
        ]
        at = datetime(2027, 1, 1, tzinfo=UTC) + timedelta(seconds=second)
        return {"type": kind, "created_at": at.isoformat(), "data": data}

    def result(db, batches):
        db.execute("DELETE FROM sendtrail.suppressions")
        for batch in batches:
            suppressions.record(db, [updates(body(*happening)) for happening in batch])
        return list(suppressions.select_suppressions(db, None, ALL_TENANTS))

    @settings(max_examples=40)
    @given(HAPPENINGS.flatmap(lambda some: st.tuples(st.just(some), st.permutations(some * 2))))
    def check(orders):
        happenings, shuffled = orders
        together = result(db, [happenings])
        assert result(db, [[happening] for happening in shuffled]) == together
        last = max(second for _, second in happenings)
        last_kinds = {kind for kind, second in happenings if second == last}
        assert bool(together) == (last_kinds != {"suppression.removed"})

    with connect(deployment.settings) as db:
        check()
