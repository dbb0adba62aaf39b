from tests.support.waiting import wait_for
from tests.support.webhooks import email_event

TWO = ("ida@mail.example", "bo@mail.example")


def test_a_diagnosis_tells_stuck_mail_from_a_lost_event(deployment, resend):
    deployment.configure(SENDTRAIL_GAP_SLO="0.5s")
    deployment.start("gateway", "archiver", "gap-monitor")
    emails = {name: resend.new_email() for name in ("mail_stuck", "event_lost", "canceled")}
    emails["unclear"] = resend.new_email(to=TWO)
    for email in emails.values():
        resend.play("sent", email=email)
    resend.play("delivered", email=emails["unclear"], to=TWO[:1])
    emails["event_lost"].last_event = "delivered"  # and Resend lists no event for it
    emails["canceled"].last_event = "canceled"
    deployment.produce([email_event("sent", email_id="../webhooks")])
    expected = {email.id: name for name, email in emails.items()} | {"../webhooks": "not_found"}

    def diagnoses(*command):
        return {gap["email_id"]: gap["diagnosis"] for gap in deployment.report("gaps", *command)}

    wait_for(lambda: deployment.metric("gap-monitor", "gaps_open") == 5)
    stuck = emails["mail_stuck"].id
    assert diagnoses("diagnose", "--email-id", stuck) == {stuck: "mail_stuck"}
    assert set(diagnoses("list").values()) == {"mail_stuck", None}
    deployment.start("reconciler")
    wait_for(lambda: diagnoses("list") == expected)
    assert resend.writes() == set()

    [dry] = deployment.report("gaps", "dismiss", "--diagnosis", "canceled", "--dry-run")
    assert dry == {"gaps": 1, "by_kind": {"no_outcome": 1}, "dismissed": 0}
    assert deployment.report("gaps", "dismiss", "--diagnosis", "canceled")[0]["dismissed"] == 1
    assert diagnoses("list").keys() == expected.keys() - {emails["canceled"].id}
    assert b"Add --yes" in deployment.run("gaps", "dismiss").stderr
    assert deployment.report("gaps", "dismiss", "--yes")[0]["dismissed"] == 4
    resend.play("sent", email=emails["mail_stuck"])  # A repeat does not open it again.
    resend.await_first_tries()
    deployment.settle("gap-monitor")
    assert diagnoses("list") == {}
    # The diagnoses stay for a while, in case the dismissal is undone.
    deployment.sql(
        "UPDATE sendtrail.deliveries SET dismissed_at = dismissed_at - interval '1 hour' "
        "RETURNING email_id"
    )
    wait_for(lambda: deployment.sql("SELECT count(*) FROM sendtrail.inquiries") == [(0,)])


def test_a_tenant_can_have_a_shorter_or_a_longer_slo(deployment):
    def tenants_with_gaps():
        return [tenant for (tenant,) in deployment.sql("SELECT tenant FROM sendtrail.gaps")]

    deployment.start("router", "gap-monitor")
    deployment.produce([email_event("sent", tenant=name) for name in ("quick", "other")])
    deployment.settle("router", "gap-monitor")
    assert deployment.report("gaps", "slo", "quick", "0.5 s") == [
        {"tenant": None, "slo": 900},
        {"tenant": "quick", "slo": 0.5},
    ]
    assert wait_for(tenants_with_gaps) == ["quick"]
    deployment.report("gaps", "slo", "quick", "1h")
    deployment.sql("UPDATE sendtrail.gap_policy SET slo = '0.5 s'")
    assert tenants_with_gaps() == ["other"]
    deployment.report("gaps", "slo", "quick", "default")
    assert len(tenants_with_gaps()) == 2
    assert b"no tenant 'quik'" in deployment.run("gaps", "slo", "quik", "1m").stderr
    assert b"not a duration" in deployment.run("gaps", "slo", "quick", "soon").stderr
