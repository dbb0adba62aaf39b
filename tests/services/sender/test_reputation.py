"""Judging tenants by their bounces and complaints, and pausing the mail at fault."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from sendtrail.domain.archive import counts, store
from sendtrail.domain.events.model import read_event
from sendtrail.domain.health.reputation import check_reputation
from sendtrail.domain.reputation.auto_pause import AutoPause
from sendtrail.domain.reputation.standings import read_ranking
from sendtrail.domain.sending import holds, messages
from sendtrail.domain.sending.holds import Target
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.domain.tenants.tenancy import Tenancy
from sendtrail_archiver.reputation import Offenders
from tests.support.sender import unique
from tests.support.waiting import wait_for
from tests.support.webhooks import email_body, raw_event, webhook


def count(stores, tenant, minutes_ago=0, **events):
    for kind, number in events.items():
        stores.db.execute(
            "INSERT INTO sendtrail.new_counts VALUES (now() - %s, 0, %s, %s, %s)",
            [timedelta(minutes=minutes_ago), number, tenant, f"email.{kind}"],
        )


def outcome(kind, email_id, tags):
    body = email_body(kind, email_id=email_id, tags={"tenant_id": "acme"} | tags)
    return body | {"created_at": datetime.now(UTC).isoformat()}


def mail(stores, delivered, bounced, *, journey_id="", ours=True, **tags):
    """Archive the outcomes of some of acme's mail."""
    kinds = {unique(): kind for kind in ["delivered"] * delivered + ["bounced"] * bounced}
    if ours:
        spelled = [f"{name}={value}" for name, value in tags.items()]
        ids = stores.queue(len(kinds), tenant="acme", journey_id=journey_id, tags=spelled)
        messages.note_accepted(stores.db, dict(zip(ids, kinds, strict=True)))
    raws = [raw_event(outcome(kind, id_, tags), datetime.now(UTC)) for id_, kind in kinds.items()]
    store.add(stores.db, events := [read_event(raw, Tenancy("tenant_id")) for raw in raws])
    counts.add(stores.db, events)


def ranking(stores):
    return read_ranking(stores.db, stores.deployment.settings, ALL_TENANTS)


def auto_pause(stores, **settings):
    settings = stores.deployment.settings.model_copy(update=settings)
    AutoPause(stores.db, lambda _: None, settings).turn()
    return [pause.target for pause in holds.list_pauses(stores.db, ALL_TENANTS)]


@pytest.mark.parametrize(
    ("last_hour", "earlier", "over"),
    [
        ({"delivered": 30_000, "bounced": 20_000}, {"delivered": 1_950_000}, (["bounces"], [])),
        ({"delivered": 54, "bounced": 146}, {}, (["bounces"], ["bounces"])),
        ({"delivered": 5, "bounced": 15}, {"delivered": 50, "bounced": 150}, ([], ["bounces"])),
        ({"delivered": 5000, "complained": 5}, {}, (["complaints"], ["complaints"])),
        ({"delivered": 9600, "bounced": 400, "complained": 8}, {}, ([], [])),
        ({"delivered": 9, "bounced": 90}, {}, ([], [])),  # too little mail
        ({"delivered": 95, "bounced": 9, "complained": 2}, {}, ([], [])),  # may be chance
        ({"delivered": 200, "complained": 10}, {"delivered": 50_000}, ([], [])),  # late complaints
    ],
)
def test_the_hour_and_the_day_are_judged_apart(stores, last_hour, earlier, over):
    count(stores, "acme", 10, **last_hour)
    count(stores, "acme", 300, **earlier)
    count(stores, "acme", 25 * 60, bounced=1_000_000)
    [standing] = ranking(stores)
    assert (standing.hour.over_limit, standing.day.over_limit) == over
    # No archiver runs here, so no tenant is said to be well.
    assert standing.verdict == ("offending" if any(over) else "unknown")


def test_the_worst_come_first_and_only_offenders_get_series(stores):
    count(stores, "tiny", bounced=5)
    count(stores, "good", delivered=990, bounced=10)
    count(stores, "", delivered=900, bounced=100)
    counts.fold(stores.db)
    count(stores, "a; b", delivered=270, bounced=730)
    assert [standing.tenant for standing in ranking(stores)] == ["a; b", None, "good", "tiny"]
    settings = stores.deployment.settings
    (collector := Offenders(settings)).measure(stores.db)
    samples = [sample for family in collector.collect() for sample in family.samples]
    assert [(s.labels, s.value) for s in samples] == [({}, 2)] + [
        ({"tenant": tenant, "window": window}, rate)
        for tenant, rate in (("'a; b'", 0.73), ("", 0.1))
        for window in ("hour", "day")
    ]
    worst = next(check_reputation(stores.db, settings, ranking(stores)))
    assert worst.detail == "The tenant a; b has 73.0% bounces in the last hour."
    assert "dispatch pause --tenant 'a; b'\n" in worst.cure


def test_the_command_names_the_tag_at_fault_and_how_to_hold_it(stores):
    mail(stores, 40, 60, env="prod", category="digest")
    mail(stores, 50, 0, env="prod", category="reset")
    mail(stores, 10, 0, ours=False)
    run = stores.deployment.run
    assert b"acme    offending  160          37.50%" in run("reputation").stdout
    shown = run("reputation", "--tenant", "acme").stdout.decode()
    assert "10 of its latest 160 emails did not pass through Sendtrail" in shown
    assert shown.endswith("dispatch pause --tenant acme --tag category=digest\n")
    assert b"no tenant 'acne'" in run("reputation", "--tenant", "acne").stderr


def test_automatic_pausing_holds_the_cause_and_respects_a_resume(stores):
    digest = Target("tag", "category=digest", "acme")
    mail(stores, 40, 60, env="prod", category="digest")
    mail(stores, 100, 1, env="prod", category="reset")
    assert auto_pause(stores) == auto_pause(stores) == [digest]
    [pause] = holds.list_pauses(stores.db, "acme")
    assert pause.reason == "The tenant's mail had 30.3% bounces in the last hour."
    assert not holds.resume(stores.db, *digest, by_tenant="acme")
    assert holds.resume(stores.db, *digest)
    assert auto_pause(stores) == []
    mail(stores, 40, 60, env="prod", category="digest")
    assert auto_pause(stores, auto_pause_tags=("category",)) == [digest]


@pytest.mark.parametrize(
    ("kind", "paused"),
    [
        ({"journey_id": "digest", "env": "prod"}, [Target("journey", "digest", "acme")]),
        ({}, [Target("tenant", "acme")]),
        ({"ours": False}, []),
    ],
)
def test_it_holds_a_journey_or_else_the_tenant_but_not_for_mail_sent_elsewhere(
    stores, kind, paused
):
    definition = json.dumps({"id": "digest"})
    query = "INSERT INTO sendtrail.journeys VALUES ('digest', 'digest', NULL, %s)"
    stores.db.execute(query, [definition])
    mail(stores, 40, 60, **kind)
    assert auto_pause(stores) == paused


@pytest.mark.slow
def test_the_services_name_an_offender_and_stop_its_digest_but_not_its_resets(app, deployment):
    digest = app.journey()
    app.send_many(20, tenant="acme", trigger_key=digest["trigger_key"])
    query = "SELECT email_id FROM sendtrail.accepted_emails"
    wait_for(lambda: len(deployment.sql(query)) == 20)
    deployment.stop("sender")
    deployment.configure(SENDTRAIL_AUTO_PAUSE="true", SENDTRAIL_REPUTATION_MIN_EMAILS="20")
    deployment.produce([webhook(outcome("bounced", id_, {})) for (id_,) in deployment.sql(query)])
    deployment.start("archiver")
    labels = {"tenant": "acme", "window": "hour"}
    wait_for(lambda: deployment.metric("archiver", "tenant_bounce_rate", **labels) == 1)
    deployment.start("sender")
    wait_for(lambda: holds.list_pauses(app.db, "acme"))
    app.await_state(app.send(tenant="acme", trigger_key=digest["trigger_key"]), "held", "paused")
    app.await_state(app.send(tenant="acme"), "sent")
    shown = deployment.run("status").stdout.decode()
    assert "The tenant acme has 100.0% bounces in the last hour." in shown
    assert f"acme's mail of the journey {digest['id']}." in shown
    assert "acme    offending" in shown
