"""Gaps, status and the activity log, through the API and the command."""

import json
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from sendtrail.domain.access import activity
from sendtrail.domain.gaps import store
from sendtrail.domain.gaps.deliveries import Delivery
from sendtrail.domain.jobs import store as jobs
from sendtrail.infra.consuming.positions import raise_watermark
from sendtrail.infra.database import connect
from tests.support.api import Api
from tests.support.deployment import Deployment

pytestmark = pytest.mark.xdist_group("monitoring")


@pytest.fixture(scope="module")
def site(servers, tmp_path_factory):
    deployment = Deployment.installed(servers, tmp_path_factory.mktemp("monitoring"))
    with closing(deployment), closing(Api(deployment)) as api, connect(deployment.settings) as db:
        db.execute("UPDATE sendtrail.installation SET installed_at = now() - interval '9 days'")
        for name in ("acme", "globex"):
            db.execute("INSERT INTO sendtrail.tenants (name, format) VALUES (%s, 'json')", [name])
        store.set_slo(db, timedelta(minutes=15))
        api.db = db
        yield api


@pytest.fixture(autouse=True)
def clean(site):
    for table in ("deliveries", "tenant_slos", "jobs", "activity", "watermarks"):
        site.db.execute(f"DELETE FROM sendtrail.{table}")
    raise_watermark(site.db, "gap-monitor", datetime.now(UTC))


def sent(site, tenant, *email_ids, minutes_ago=60):
    at = datetime.now(UTC) - timedelta(minutes=minutes_ago)
    store.record(site.db, [Delivery(id_, "ida@x.example", tenant, at, at) for id_ in email_ids])


def open_gaps(client, **query):
    return [gap["email_id"] for gap in client.get("/gaps", params=query).json()["data"]]


def test_gaps_come_in_pages_and_as_the_command_prints_them(site):
    sent(site, "acme", "a", "b", "c")
    first = site.admin.get("/gaps?limit=2").json()
    rest = site.admin.get("/gaps", params={"after": first["next"]}).json()
    assert (len(first["data"]), len(rest["data"]), rest["next"]) == (2, 1, None)
    assert first["data"] + rest["data"] == site.deployment.report("gaps", "list")


def test_no_more_gaps_are_dismissed_than_were_counted(site):
    sent(site, "acme", "counted")
    sent(site, "acme", "young", minutes_ago=10)
    count = site.admin.get("/gaps/count").json()
    asked = {"opened_before": count["judged_until"], "counted": count["gaps"]}
    assert site.admin.post("/gaps/dismiss", json={}).status_code == 422

    assert site.admin.put("/slos/acme", json={"duration": 60}).json()["slo"] == 60
    assert site.admin.post("/gaps/dismiss", json=asked).status_code == 409
    assert open_gaps(site.admin) == ["counted", "young"]

    site.admin.delete("/slos/acme")
    raise_watermark(site.db, "gap-monitor", datetime.now(UTC) + timedelta(minutes=10))
    assert site.admin.post("/gaps/dismiss", json=asked).json()["dismissed"] == 1
    assert open_gaps(site.admin) == ["young"]


def test_a_bound_key_learns_only_of_its_own_gaps(site):
    sent(site, "acme", "own")
    sent(site, "globex", "other", "another")
    site.admin.put("/slos/globex", json={"duration": "5m"})
    acme = site.client(tenant="acme")
    assert open_gaps(acme) == ["own"]
    assert [slo["tenant"] for slo in acme.get("/slos").json()["data"]] == [None]
    status = acme.get("/status").json()
    assert {name for name, value in status.items() if value} == {"gaps", "health"}
    assert [(f["detail"], f["cure"]) for f in status["health"]] == [
        ("Sends with no outcome: 1.", None)
    ]
    assert acme.get("/status?tenant=globex").status_code == 404
    assert acme.post("/gaps/dismiss", json={"email_ids": ["other"]}).json()["dismissed"] == 0
    for path in ("/doctor", "/activity", "/webhooks", "/completeness"):
        assert acme.get(path).status_code == 403


def test_the_api_and_the_command_give_one_status(site):
    printed = json.loads(site.deployment.run("status", "--json").stdout)
    answered = site.admin.get("/status").json()
    assert (answered["ready"], answered["problems"]) == (False, printed["problems"])
    assert answered.keys() == printed.keys()


def test_jobs_that_wait_or_keep_failing_are_findings(site):
    def findings(change):
        site.db.execute(f"UPDATE sendtrail.jobs SET {change}")
        health = site.admin.get("/status?consumers=false").json()["health"]
        return " ".join(f["detail"] for f in health if f["check"] == "jobs" and f["result"] != "ok")

    job = jobs.add(site.db, "diagnosis", [], tenant=None, started_by="ada")
    assert findings("failures = 1") == ""
    assert "no reconciler runs them: 1" in findings("due_at = now() - interval '2 minutes'")
    failing = findings("due_at = now(), failures = 3, error = 'Resend is away.'")
    assert failing == f"The diagnosis job {job.id} keeps failing: Resend is away."
    assert "given up" in findings("state = 'failed', ended_at = now()")
    assert findings("ended_at = now() - interval '2 days'") == ""


def test_every_fronts_changes_are_logged_without_secrets(site):
    run = site.deployment.report
    [made] = run("sign-ins", "add", "ada", "--role", "viewer")
    run("sign-ins", "revoke", "ada")
    assert site.admin.put("/slos/nobody", json={"duration": "5m"}).status_code == 404
    entries = site.admin.get("/activity").json()["data"]
    assert [e["action"] for e in entries] == ["Set an SLO", "Revoke a sign-in", "Add a sign-in"]
    assert made["link"].rpartition("=")[2] not in str(entries)
    assert run("activity") == entries
    assert run("activity", "--name", entries[0]["name"]) == entries[:1]


def test_the_log_is_bounded_and_a_busy_key_pushes_out_only_its_own_entries(site, monkeypatch):
    monkeypatch.setattr(activity, "KEPT_OF_EACH", 10)
    activity.begin(site.db, "long ago", "Pause")
    site.db.execute("UPDATE sendtrail.activity SET at = now() - interval '401 days'")
    activity.begin(site.db, "ada", "Pause")
    for _ in range(20):
        activity.begin(site.db, "busy", "Suppress")
    while activity.begin(site.db, "busy", "Suppress") % activity.PRUNED_EVERY:
        pass
    names = [entry.name for entry in activity.list_activity(site.db, None)]
    assert names == ["busy"] * 10 + ["ada"]


def test_an_erasure_finds_new_entries_and_those_of_the_released_version(site):
    for text in ("Lifted IDA@x.example.", "Lifted frida@x.example.", "For ida%40x.example."):
        activity.conclude(site.db, activity.begin(site.db, "ada", "Lift"), text)
    query = "INSERT INTO sendtrail.activity (name, action, outcome) VALUES ('ada', 'Lift', %s)"
    site.db.execute(query, ["Lifted ida@x.example."])
    activity.erase_address(site.db, "ida@x.example")
    outcomes = [entry.outcome for entry in activity.list_activity(site.db, None)]
    assert [text for text in outcomes if "x.example" in text] == ["Lifted frida@x.example."]
