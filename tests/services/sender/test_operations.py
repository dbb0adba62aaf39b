"""Messages, journeys, keys and pauses, through the HTTP API and the command."""

from contextlib import closing
from datetime import UTC, datetime

import pytest

from sendtrail.domain.archive import store as archive
from sendtrail.domain.events.model import read_event
from sendtrail.domain.sending import holds
from sendtrail.domain.sending.messages import note_accepted
from sendtrail.domain.suppressions import store as suppressions
from sendtrail.domain.suppressions.store import Update
from sendtrail.domain.tenants.tenancy import Tenancy
from sendtrail.operations import messages
from tests.support.api import Api, calling
from tests.support.sender import STEP
from tests.support.webhooks import raw_event

JOURNEY = {"trigger_key": "welcome", "from": "a@acme.example", "status": "active", "steps": [STEP]}


@pytest.fixture(scope="module")
def served(idle):
    with closing(Api(idle)) as api:
        yield api


@pytest.fixture
def api(served, stores):
    return served


def refusal(response):
    return response.status_code, response.json()["code"]


def ids_of(client, path, field="id", **filters):
    """Read a list two at a time, so that its cursor is used."""
    found, after = [], {}
    while True:
        page = client.get(path, params=filters | after | {"limit": 2}).json()
        found += [row[field] for row in page["data"]]
        if not page["next"]:
            return found
        after = {"after": page["next"]}


def test_a_message_has_its_outcome_and_the_reason_of_its_bounce(api, stores):
    [waiting], [sent] = stores.queue(), stores.queue(key="k")
    note_accepted(stores.db, {sent: "em_1"})
    bounce = {"type": "Permanent", "subType": "General", "message": "No user. Code 481516"}
    for kind, more in [("bounced", {"bounce": bounce}), ("sent", {}), ("delivered", {})]:
        raw = raw_event({"type": f"email.{kind}", "data": {"email_id": "em_1"} | more})
        archive.add(stores.db, [read_event(raw, Tenancy("tenant_id"))])
    [listed] = api.admin.get("/messages", params={"idempotency_key": "k"}).json()["data"]
    shown = api.admin.get(f"/messages/{sent}").json()
    for message in (listed, shown):
        assert (message["outcome"], message["bounce"]["sub_type"]) == ("email.bounced", "General")
    assert (len(shown["events"]), shown["email"], shown["variables"]) == (3, None, None)
    assert api.admin.get(f"/messages/{waiting}").json()["outcome"] == "queued"
    assert b"No user. Code 481516" in stores.deployment.run("messages", "show", sent).stdout
    with calling(stores.deployment, masked=True) as viewer:
        seen = messages.get_message(viewer, messages.MessageId(id=sent))
    assert (seen.email, "481516" in seen.bounce.message) == (None, False)


def test_a_key_reaches_only_the_messages_of_its_tenant_and_mode(api, stores):
    stores.add_tenant("acme", "acme.example")
    its = stores.queue(3, tenant="acme") + stores.queue(2, domain="acme.example")
    others = stores.queue(tenant="globex", domain="acme.example") + stores.queue()
    tests = stores.queue(tenant="acme", mode="test", state="recorded")
    acme, tester = api.client(tenant="acme"), api.client("messages:write", mode="test")
    assert ids_of(acme, "/messages") == sorted(its, reverse=True)
    assert acme.get("/messages/count").json() == {"count": 5}
    holds.open_breaker(stores.db, "quota", "Over the quota.")
    assert [len(ids_of(acme, "/messages", state=s)) for s in ("queued", "held")] == [0, 5]
    stores.db.execute("DELETE FROM sendtrail.stoppage")
    assert ids_of(tester, "/messages") == tests
    assert tester.get(f"/messages/{tests[0]}").json()["email"]
    assert tester.post("/messages/cancel", json={"all": True}).json()["changed"] == 0
    assert refusal(tester.get("/messages?mode=live")) == (403, "forbidden")
    for message_id in others + tests:
        assert acme.get(f"/messages/{message_id}").status_code == 404
        assert acme.post(f"/messages/{message_id}/cancel").status_code == 404
    assert acme.post("/messages/cancel", json={"all": True}).json()["changed"] == 5
    assert stores.states(others) == [("queued", None)] * 2


@pytest.mark.parametrize(
    "body", [{}, {"ids": []}, {"idempotency_key": ""}, {"tenant": None}, {"all": False}]
)
def test_no_filter_does_not_mean_everything(api, stores, body):
    ids = stores.queue() + stores.queue(state="unknown")
    assert api.admin.post("/messages/cancel", json=body).status_code == 422
    assert (
        api.admin.post("/messages/resolve", json=body | {"resolution": "sent"}).status_code == 422
    )
    assert stores.states(ids) == [("queued", None), ("unknown", None)]


def test_a_reminder_is_canceled_by_its_key_for_one_tenant(api, stores):
    acme, globex = (stores.queue(steps=2, key="r-1", tenant=name) for name in ("acme", "globex"))
    by_key = {"idempotency_key": "r-1"}
    assert refusal(api.admin.post("/messages/cancel", json=by_key)) == (409, "conflict")
    assert (
        b"--tenant" in stores.deployment.run("messages", "cancel", "--key", "r-1", "--yes").stderr
    )
    done = api.admin.post("/messages/cancel", json=by_key | {"tenant": "acme"})
    assert done.json() == {"matching": 2, "changed": 2}
    assert [state for state, _ in stores.states(acme + globex)] == ["canceled"] * 2 + ["queued"] * 2
    assert refusal(api.admin.post(f"/messages/{acme[0]}/cancel")) == (409, "conflict")
    assert stores.deployment.report("messages", "cancel", "--key", "r-1", "--yes") == [done.json()]


def test_a_journey_is_applied_read_and_previewed_as_json(api):
    made = api.admin.put("/journeys/w", json=JOURNEY).json()
    assert (made["created"], made["variables"]) == (True, ["action_url", "name"])
    definition = api.admin.get("/journeys/w").json()["definition"]
    changed = definition | {"name": "Welcome", "version": made["version"]}
    assert api.admin.put("/journeys/w", json=changed).json()["created"] is False
    assert api.admin.put("/journeys/w", json=changed).is_success  # A repeat overwrites nothing.
    stale = changed | {"name": "Hello"}
    assert refusal(api.admin.put("/journeys/w", json=stale)) == (409, "conflict")
    for source in ({"id": "w"}, {"journey": definition}):
        preview = api.admin.post("/journeys/preview", json=source | {"variables": {"name": "Ida"}})
        assert preview.json()["steps"][0]["subject"] == "Reset your password, Ida"
    faults = [{"steps": [STEP | {"html": "{% if"}]}, {"from": "nobody"}, {"tags": {"a b": "c"}}]
    for fault in [*faults, {"expires_after": "9" * 30 + "d"}, {"colour": "red"}, {"steps": 1}]:
        assert api.admin.put("/journeys/w", json=JOURNEY | fault).status_code == 422


def test_a_bound_key_has_only_its_tenants_own_journeys(api, stores):
    stores.add_tenant("globex", "globex.example")
    stores.add_tenant("acme", "acme.example")
    api.admin.put("/journeys/shared", json=JOURNEY)
    api.admin.put("/journeys/theirs", json=JOURNEY | {"tenant": "globex"})
    acme, before = api.client(tenant="acme"), api.admin.get("/journeys").json()["data"]
    for taken in ("shared", "theirs", "unused"):
        assert acme.get(f"/journeys/{taken}").status_code == 404
        assert acme.post("/journeys/preview", json={"id": taken}).status_code == 404
        refused = acme.put(f"/journeys/{taken}", json=JOURNEY | {"trigger_key": "x"})
        assert "must begin with 'acme:'" in refused.json()["message"]
    for domain in ("globex.example", "nobody.example"):
        refused = acme.put("/journeys/acme:ours", json=JOURNEY | {"from": f"a@{domain}"})
        assert refused.json()["message"] == f"acme cannot send from {domain}."
    senders = {"globex": {"from": "a@acme.example"}}
    for fault in ({"tenant": "globex"}, {"senders": senders}):
        assert acme.put("/journeys/acme:ours", json=JOURNEY | fault).is_client_error
    assert acme.put("/journeys/acme:ours", json=JOURNEY).json()["tenant"] == "acme"
    assert ids_of(acme, "/journeys") == ["acme:ours"]
    assert api.admin.get("/journeys").json()["data"][1:] == before


def test_a_key_makes_and_revokes_no_key_beyond_itself(api, stores):
    maker, live = api.client("keys:write", "events:write", tenant="k1"), {"mode": "live"}
    made = maker.post("/keys", json=live | {"scopes": ["events:read"]}).json()
    assert (made["tenant"], made["key"][:8]) == ("k1", "st_live_")
    for more, status in [
        ({}, 403),
        ({"scopes": ["admin"]}, 403),
        ({"scopes": ["events:read"], "tenant": "k2"}, 404),
        ({"scopes": []}, 422),
    ]:
        assert maker.post("/keys", json=live | more).status_code == status
    assert api.admin.post("/keys", json={"mode": "test"}).status_code == 403
    stronger, another = (
        api.admin.post("/keys", json=live | {"tenant": name}).json() for name in ("k1", "k2")
    )
    assert stronger["scopes"] == ["email:read", "email:send"]
    statuses = [maker.delete(f"/keys/{key['id']}").status_code for key in (stronger, another, made)]
    assert statuses == [403, 404, 200]
    listed = ids_of(maker, "/keys")
    assert (len(listed), listed[0], listed[-1]) == (3, stronger["id"], made["id"])
    stores.deployment.run("keys", "revoke", made["key"] + "0")
    assert made["key"] not in str(stores.deployment.sql("SELECT * FROM sendtrail.activity"))


def test_a_test_key_gets_no_scope_that_reaches_live_data(stores):
    refused = stores.deployment.run("keys", "create", "--mode", "test", "--scope", "admin")
    assert (refused.returncode, b"reaches live data" in refused.stderr) == (1, True)


def test_a_pause_that_would_hold_nothing_is_refused(api, stores):
    api.admin.put("/journeys/w", json=JOURNEY)
    stores.queue(tenant="acme")
    stores.add_tenant("Acme")  # as a misspelt tag makes one
    stores.add_tenant("globex")
    for field, name, hint in [
        ("journey", "welcome", "trigger key of w"),
        ("tenant", "Acme", "mean 'acme'"),
        ("tenant", "globx", "mean 'globex'"),
    ]:
        assert hint in api.admin.post("/pauses", json={field: name}).json()["message"]
        assert (
            hint.encode() in stores.deployment.run("dispatch", "pause", f"--{field}", name).stderr
        )
    assert api.admin.post("/pauses", json={"tenant": ""}).status_code == 422
    assert api.admin.get("/backlog").json()["pauses"] == []
    assert api.admin.post("/pauses", json={"tenant": "globex"}).json()["paused"]


def test_a_tenant_ends_its_own_pause_but_not_an_operators(api, stores):
    acme, its, other = api.client(tenant="acme"), stores.queue(tenant="acme"), stores.queue()
    assert acme.post("/pauses").json()["name"] == "acme"
    assert stores.next_ids() + stores.next_ids() == other
    assert acme.delete("/pauses").is_success
    for client in (acme, api.admin, acme):
        client.post("/pauses", json={"tenant": "acme"})
    assert refusal(acme.delete("/pauses")) == (403, "forbidden")
    api.admin.put("/journeys/w", json=JOURNEY)
    api.admin.post("/pauses", json={"journey": "w"})
    assert acme.post("/pauses", json={"journey": "w"}).status_code == 404
    assert acme.delete("/pauses?journey=w").status_code == 404
    assert (ids_of(acme, "/pauses", "name"), stores.next_ids()) == (["acme"], [])
    assert api.admin.delete("/pauses?tenant=acme").json()["other_pauses"] == 1
    assert stores.next_ids() == its


def test_a_tenant_learns_only_of_its_own_bounces_and_changes_no_suppression(api, stores):
    now, acme = datetime.now(UTC), api.client(tenant="acme")
    for name in ("acme", "globex"):
        note_accepted(stores.db, {stores.queue(tenant=name)[0]: name})
        suppressions.record(stores.db, [Update(f"{name}@x.example", now, "bounce", name)])
    suppressions.set_by_hand(stores.db, ["imported@x.example"], "manual")
    assert ids_of(acme, "/suppressions", "address") == ["acme@x.example"]
    for name, status in [("acme", 200), ("globex", 404), ("imported", 404), ("none", 404)]:
        path = f"/suppressions/{name}@x.example"
        assert [acme.request(m, path).status_code for m in ("GET", "PUT", "DELETE")] == [
            status,
            403,
            403,
        ]
    assert len(ids_of(api.admin, "/suppressions", "address")) == 3
