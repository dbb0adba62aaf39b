"""Replays and unrouted events, on an archive that is filled directly."""

from datetime import UTC, datetime, timedelta

from sendtrail.domain.archive import store
from sendtrail.domain.events.model import read_event
from sendtrail.domain.jobs import store as jobs
from sendtrail.domain.jobs.runner import run_job
from sendtrail.domain.routing import replay
from sendtrail.domain.tenants import store as tenants
from sendtrail.domain.tenants.tenancy import Tenancy
from sendtrail.infra.consuming.positions import raise_watermark
from sendtrail.infra.database import connect
from sendtrail.infra.kafka.raw import RawEvent, read_raw
from sendtrail.operations.job_kinds import JOB_KINDS
from tests.support.webhooks import email_event


def archive(deployment, tenant, count):
    hooks, now = [email_event(tenant=tenant) for _ in range(count)], datetime.now(UTC)
    raws = [RawEvent(hook.event_id, hook.body, now - timedelta(minutes=1)) for hook in hooks]
    with connect(deployment.settings) as db:
        store.add(db, [read_event(raw, Tenancy("tenant_id")) for raw in raws])
        tenants.admit(db, [tenant] if tenant else [], 10, "json")
        raise_watermark(db, "archiver", now + timedelta(hours=1))
    return sorted(hook.event_id for hook in hooks)


def turn(deployment, answer, seconds=0.5):
    with connect(deployment.settings) as db:
        held = jobs.lease(db, answer.json()["job"]["id"])
        run_job(db, deployment.settings, held, JOB_KINDS, seconds=seconds)


def sent(deployment):
    return [read_raw(record) for record in deployment.records(deployment.topics.replay)]


def test_a_bound_key_replays_its_own_events_ahead_of_a_large_replay(deployment, api, monkeypatch):
    monkeypatch.setattr(replay, "PAGE_EVENTS", 5)
    monkeypatch.setattr(replay, "MOST_QUEUED", 5)
    archive(deployment, "globex", 30)
    own = archive(deployment, "acme", 3)
    large = api.admin.post("/replays", json={"tenant": "globex"})
    turn(deployment, large)

    acme = api.client(tenant="acme")
    theirs = [{"tenant": "globex"}, {"resume": large.json()["replay_id"]}, {"unrouted": True}]
    assert [acme.post("/replays", json=body).status_code for body in theirs] == [404, 404, 403]
    assert acme.get("/replays").json()["data"] == []
    assert acme.post("/replays/count", json={}).json()["events"] == 3
    small, again = acme.post("/replays", json={}), acme.post("/replays", json={})
    assert (small.status_code, again.json()["job"]["id"]) == (202, small.json()["job"]["id"])
    turn(deployment, small, 10)
    assert [(r.event_id, r.replayed.route) for r in sent(deployment)[5:]] == [
        (event_id, replay.NO_ROUTE) for event_id in own
    ]
    job = acme.get(f"/jobs/{small.json()['job']['id']}").json()
    assert (job["state"], job["done"], job["total"]) == ("done", 3, 3)
    [left] = api.admin.get("/replays").json()["data"]
    assert (left["filters"]["tenant"], left["sent"], left["job"]["total"]) == ("globex", 5, 30)
    statuses = [acme.post("/replays", json={"restart": True}).status_code for _ in range(4)]
    assert statuses == [202, 202, 202, 409]


def test_a_replay_without_a_job_goes_on_from_its_place(deployment):
    ids = archive(deployment, "acme", 3)
    query = """
        INSERT INTO sendtrail.replays SELECT 'rpl_old', '{"tenant": "acme"}', now(), received_at,
        event_id, 1, NULL FROM sendtrail.events WHERE event_id = %s
    """
    deployment.sql(query, ids[0])
    [result] = deployment.report("replay", "--resume", "rpl_old", "--yes")
    assert (result["replay_id"], result["sent"]) == ("rpl_old", 2)
    assert [raw.event_id for raw in sent(deployment)] == ids[1:]
    assert deployment.run("replay", "--resume", "rpl_old", "--yes").returncode == 1


def test_only_the_unrouted_events_that_were_counted_are_dismissed(deployment, api):
    def unroute(event_id, offset, reason="no_tenant"):
        query = "INSERT INTO sendtrail.strays VALUES (%s, false, %s, 0, %s)"
        deployment.sql(query, event_id, reason, offset)

    counted, capped, later = archive(deployment, None, 3)
    unroute(counted, 1)
    unroute(capped, 2, "tenant_cap")
    count = api.admin.get("/unrouted/count", params={"reason": "no_tenant"}).json()
    unroute(later, 3)
    first = api.admin.get("/unrouted", params={"limit": 2}).json()
    rest = api.admin.get("/unrouted", params={"after": first["next"]}).json()
    assert [e["event_id"] for e in first["data"] + rest["data"]] == [later, capped, counted]

    asked = {"reason": "no_tenant", "counted_at": count["counted_at"]}
    turn(deployment, api.admin.post("/unrouted/dismiss", json=asked), 10)
    assert [e["event_id"] for e in deployment.report("unrouted", "list")] == [later, capped]
    assert deployment.report("unrouted", "dismiss", "--yes", "--type", "x")[0]["dismissed"] == 0
    assert deployment.run("unrouted", "dismiss", typed="y\n").returncode == 0
    assert deployment.report("replay", "--unrouted", "--dry-run")[0]["events"] == 0
