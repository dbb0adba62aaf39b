"""Export, counts, retention and erasure."""

import csv
import io
import json
import random
from collections import Counter
from contextlib import closing
from datetime import UTC, date, datetime, timedelta

from sendtrail.domain.health.services import PIPELINE
from tests.support.resend import REPLAY, deliveries, ids
from tests.support.sender import Application
from tests.support.waiting import wait_for
from tests.support.webhooks import email_body, email_event, webhook

IDA = "ida@mail.example"


def test_export_has_every_byte_and_no_formula(deployment):
    subjects = ["=1+1", " @SUM(A1)", "\t-2", '+"a";=1', "Åsa, \nplain"]
    hooks = [*(email_event(subject=subject) for subject in subjects), webhook(b"\xff")]
    deployment.start("archiver")
    deployment.produce(hooks, partition=0)
    deployment.settle("archiver")
    lines = deployment.report("events", "export")
    assert [line["body"] for line in lines] == [*(hook.body.decode() for hook in hooks[:-1]), None]
    text = deployment.run("events", "export", "--format", "csv", "ida@example.com").stdout.decode(
        "utf-8-sig"
    )
    rows = list(csv.DictReader(io.StringIO(text, newline="")))
    assert [row["subject"] for row in rows] == [*(f"'{s}" for s in subjects[:-1]), subjects[-1]]
    assert (
        len(deployment.report("events", "list", "--subject", "åSA", "--tag", "tenant_id=acme")) == 1
    )
    assert deployment.report("events", "list", "no-such-id") == []


def test_daily_counts_are_right_under_repeats_any_order_and_a_late_tenant(deployment):
    dice, expected, hooks = random.Random(1), Counter(), []
    kinds = ["sent", "delivered", "bounced", "complained", "opened", "clicked"]
    for _ in range(600):
        kind, tenant = dice.choice(kinds), dice.choice(["acme", "globex", None])
        at = datetime(2026, 12, 30, tzinfo=UTC) + timedelta(hours=dice.randrange(48))
        created_at = at.astimezone(
            dice.choice([UTC, datetime.strptime("+0900", "%z").tzinfo])
        ).isoformat()
        body = email_body(kind, tenant=tenant, **{"from": "a@late.example"})
        hooks.append(webhook(body | {"created_at": created_at}))
        expected[tenant, at.date(), kind] += 1

    def counted():
        rows = deployment.sql(f"SELECT tenant, day, {', '.join(kinds)} FROM sendtrail.daily_counts")
        return +Counter(
            {(t, day, k): n for t, day, *row in rows for k, n in zip(kinds, row, strict=True)}
        )

    deployment.start("archiver", "archiver.2", "router")
    deployment.produce(dice.sample(hooks * 2, 1200))
    deployment.settle("archiver", "router")
    assert counted() == expected
    deployment.stop("archiver")
    deployment.start("archiver")  # It folds as it starts.
    wait_for(lambda: not deployment.sql("SELECT 1 FROM sendtrail.new_counts"))
    assert counted() == expected

    deployment.add_tenant("late", "--domain", "late.example")
    deployment.replay("--unrouted")
    wait_for(lambda: counted() == {(t or "late", *rest): n for (t, *rest), n in expected.items()})
    day = date(2026, 12, 30)
    [[rate]] = deployment.sql(
        "SELECT bounce_rate FROM sendtrail.daily_rates WHERE (tenant, day) = ('acme', %s)", day
    )
    bounced, delivered = (expected["acme", day, kind] for kind in ("bounced", "delivered"))
    assert rate == bounced / (bounced + delivered)


def test_old_events_go_and_do_not_come_back(deployment, resend):
    deployment.start("gateway", "archiver")
    events, ancient = resend.emails(3), email_event()
    deployment.produce([ancient], received_at=datetime.now(UTC) - timedelta(days=400))
    deployment.report("reconcile", "--yes")
    assert len(deployment.archived()) == 7

    deployment.stop("archiver")
    deployment.start("archiver", SENDTRAIL_ARCHIVE_RETENTION="0.5s")
    wait_for(lambda: not deployment.archived())
    deployment.stop("archiver")
    deployment.start("archiver")
    deployment.produce(deliveries(events))
    [again] = deployment.report("reconcile", "--since", "1h", "--yes")
    assert (again["left_to_reconciler"], deployment.archived(), resend.writes()) == (0, {}, set())
    assert {
        event_id for (event_id,) in deployment.sql("SELECT event_id FROM sendtrail.forgotten")
    } == ids(events)
    assert deployment.sql("SELECT sum(sent) FROM sendtrail.daily_counts") == [(4,)]


def test_erasure_finds_any_spelling_and_leaves_others_alone(deployment):
    deployment.configure(SENDTRAIL_GAP_SLO="1h")
    deployment.start("archiver", "gap-monitor")
    address, copied = "jörg@corp.example", "r&jörg@corp.example"
    link = {"link": "https://acme.example/?e=jörg%40corp.example"}
    subject = f"From J <{address}>, not {address}.au"
    hooks = [
        email_event("sent", email_id="e", to=[address], cc=[copied]),
        email_event("clicked", email_id="e", to=[copied], subject=subject, click=link),
    ]
    deployment.produce(hooks)
    deployment.settle("archiver", "gap-monitor")
    deployment.report("events", "erase", address, "--yes")
    [data] = [json.loads(body)["data"] for body in deployment.archived().values()]
    assert data["subject"] == f"From J <erased@erased.invalid>, not {address}.au"
    assert (data["to"], data["click"]["link"][-24:]) == ([copied], "?e=erased@erased.invalid")
    deployment.sql("UPDATE sendtrail.gap_policy SET slo = '0'")
    assert deployment.sql("SELECT kind FROM sendtrail.gaps") == []

    contact = {"email": address, "created_at": "2020-01-01T00:00:00Z", "unsubscribed": True}
    later = webhook(email_body() | {"type": "contact.updated", "data": contact})
    deployment.produce([later])
    wait_for(lambda: later.event_id in deployment.archived())


def everything_stored(deployment):
    tables = deployment.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'sendtrail'")
    rows = [
        deployment.sql(f"SELECT stored::text FROM sendtrail.{table} AS stored")
        for (table,) in tables
    ]
    return f"{rows}{deployment.archived()}".lower().replace("frida@", "")


def test_an_erased_person_is_nowhere_and_stays_so(deployment, resend):
    deployment.start("gateway", *PIPELINE, "sender")
    with closing(Application(deployment, resend)) as app:
        first = app.post(body := app.body(to="Ida <IDA@mail.example>", tenant="acme"))[1]
        app.await_state(first["message_ids"], "sent")
        deployment.report("suppressions", "add", IDA)
        shared = email_event(to=[f"Ida Ek <{IDA}>", "bo@mail.example"], subject=f"For {IDA}.")
        own = [
            email_event("received", to=["help@acme.example"], **{"from": IDA}),
            webhook({"type": "contact.created", "data": {"email": IDA, "first_name": "Ida"}}),
            webhook(b"{" + IDA.encode()),
        ]
        others = email_event(to=["frida@mail.example"])
        deployment.produce([shared, *own, others])
        resend.await_first_tries()
        lost = resend.emails(1, drop=1)
        deployment.settle()

        assert b"Add --yes" in deployment.run("events", "erase", IDA).stderr
        [done] = deployment.report("events", "erase", IDA.upper(), "--yes")
        assert (done["events_removed"], done["events_redacted"], done["messages"]) == (6, 1, 1)

        # Redelivery, replay, and the recovery of events that had not yet come.
        deployment.produce(
            [*deliveries(e for e in resend.ours.events if e not in lost), shared, *own]
        )
        deployment.replay()
        [recovered] = deployment.report("reconcile", "--yes")
        assert (recovered["missing"], recovered["remaining"], resend.requests[REPLAY]) == (2, 0, 2)
        deployment.settle(*PIPELINE, "sender")
        assert IDA not in everything_stored(deployment)
        archived = deployment.archived()
        assert (archived.keys(), archived[others.event_id]) == (
            {shared.event_id, others.event_id},
            others.body,
        )
        assert json.loads(archived[shared.event_id])["data"]["to"] == [
            "erased@erased.invalid",
            "bo@mail.example",
        ]

        assert app.post(body)[1] == first | {"status": "duplicate", "original_status": "queued"}
        assert app.outcome(app.body(to=IDA)) == (202, "suppressed")
        assert len(deployment.report("suppressions", "list", IDA)) == 1
        deployment.report("suppressions", "remove", IDA)
        [message_id] = app.send(to=IDA)  # What happens from now on is kept.
        wait_for(lambda: len(app.get(message_id)[1]["events"]) == 2)
