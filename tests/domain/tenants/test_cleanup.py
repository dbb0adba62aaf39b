"""Tenants as they really come: misspelt, in floods, and after each other's domains."""

import re
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from sendtrail.domain.access.sign_ins import issue_link
from sendtrail.domain.tenants import store
from sendtrail.domain.tenants.directory import Entry, lookalikes
from sendtrail.domain.tenants.store import Tenant
from sendtrail.infra.database import connect
from sendtrail.infra.service import console_url
from sendtrail.operations.merging import MergeTenant, merge_tenant
from tests.support.api import Api, calling
from tests.support.console import Visitor
from tests.support.deployment import Deployment


@pytest.fixture(scope="module")
def served(servers, tmp_path_factory):
    with (
        closing(Deployment.installed(servers, tmp_path_factory.mktemp("cleanup"))) as deployment,
        closing(Api(deployment)) as api,
    ):
        yield api


@pytest.fixture
def api(served, monkeypatch):
    monkeypatch.setattr("sendtrail.domain.tenants.lag.read_groups", lambda *_, **__: {})
    monkeypatch.setattr("sendtrail.domain.tenants.accounts._WAITING_FETCH_SECONDS", 0)
    with connect(served.deployment.settings) as db:
        for table in ("domains", "tenants", "blocked_tenant_names", "merges"):
            db.execute(f"DELETE FROM sendtrail.{table}")
    return served


def tagged(api, *names, cap=1000):
    """Meet names as the router does, and return those that get a topic."""
    with connect(api.deployment.settings) as db:
        known = store.admit(db, names, cap, "avro")
    return sorted(name for name, tenant in known.items() if not tenant.removed)


def listed(api, **filters):
    answer = api.admin.get("/tenants", params=filters).raise_for_status()
    return {tenant["name"]: tenant for tenant in answer.json()["data"]}


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        *[(slip, "globex") for slip in ("globx", "Globex", "golbex", "globexx", "g1obex")],
        ("SHOP_17", "shop-17"),
        ("shop-18", None),
        ("ibn", None),
        ("initech", None),
    ],
)
def test_a_slip_resembles_the_name_that_was_meant(name, meant):
    now = datetime.now(UTC)
    real = [Entry(n, "avro", None, False, now, [], True) for n in ("globex", "shop-17", "ibm")]
    new = Entry(name, "avro", None, False, now - timedelta(days=1), [], False)
    assert lookalikes([new], [*real, new]).get(name) == meant


def test_only_a_person_confirms_a_tenant(api):
    tagged(api, "globex", "keyed", "owning", "vouched")
    tagged(api, "globx")
    api.new_key(tenant="keyed")
    api.admin.post("/tenants/owning/domains", json={"domains": ["o.example"]}).raise_for_status()
    api.deployment.report("tenants", "confirm", "vouched")
    with connect(api.deployment.settings) as db:
        store.save(db, Tenant("released", "avro", account="its-account"))
    doubtful = listed(api, confirmed=False)
    assert {name: t["resembles"] for name, t in doubtful.items()} == {
        "globex": None,
        "globx": "globex",
    }
    assert b"unconfirmed, resembles globex" in api.deployment.run("tenants", "list").stdout


def test_a_merged_tenant_says_so_and_is_deleted_only_once_its_events_have_moved(api):
    tagged(api, "globex", "globx")
    with calling(api.deployment) as context:
        job = merge_tenant(context, MergeTenant.parse({"name": "globx", "into": "globex"})).job
    assert not listed(api, confirmed=False)
    assert listed(api)["globx"]["merged_into"] == "globex"
    assert "globex" not in api.client(tenant="globx").get("/tenants/globx").text
    assert api.admin.post("/tenants", json={"name": "globx"}).status_code == 409
    api.admin.delete("/tenants/globx").raise_for_status()
    assert job.id in api.admin.post("/tenants/globx/delete", json={}).json()["message"]
    api.admin.post(f"/jobs/{job.id}/cancel", json={}).raise_for_status()
    api.admin.post("/tenants/globx/delete", json={}).raise_for_status()
    assert api.deployment.sql("SELECT * FROM sendtrail.merges") == []


def test_a_new_name_must_fit_in_a_tag_and_a_stored_one_need_not(api):
    refused = api.admin.post("/tenants", json={"name": "acme:eu"})
    assert (refused.status_code, listed(api)) == (422, {})
    tagged(api, "acme:eu")
    assert api.admin.post("/tenants", json={"name": "acme:eu"}).is_success
    assert api.admin.delete("/tenants/acme:eu").json()["name"] == "acme:eu"


def test_a_pattern_frees_places_for_real_tenants_and_not_for_more_junk(api):
    run = api.deployment.run
    assert tagged(api, "junk-1", "junk-2", "junk-ok", "real", cap=3) == [
        *("junk-1", "junk-2", "junk-ok")
    ]
    api.deployment.report("tenants", "confirm", "junk-ok")
    for arguments, typed in [([], None), ([], "n\n"), (["--dry-run"], None)]:
        asked = run("tenants", "remove", "--match", "junk-*", *arguments, typed=typed)
        assert b"takes 2 of the unconfirmed tenants: junk-1, junk-2" in asked.stderr
    assert not listed(api, removed=True)
    assert run("tenants", "remove", "--match", "junk-*", typed="y\n").returncode == 0
    assert tagged(api, "junk-1", "junk-3", "junk-4", "real", cap=3) == ["real"]

    topic = api.deployment.topics.of_tenant("junk-1")
    api.deployment.cluster.require_topics([api.deployment.topics.output_spec(topic)])
    [deleted] = api.deployment.report("tenants", "delete", "--removed", "--yes")
    assert (deleted["deleted"], list(listed(api))) == (2, ["junk-ok", "real"])
    assert topic not in api.deployment.cluster.partition_counts()
    assert api.deployment.report("tenants", "delete", "--removed")[0]["deleted"] == 0
    assert tagged(api, "junk-1") == []
    api.deployment.report("tenants", "unblock", "junk-*")
    assert tagged(api, "junk-1") == ["junk-1"]


def test_with_no_pattern_the_places_stay_taken_but_not_against_a_tenant_with_a_key(api):
    tagged(api, "a81f", "77c0", cap=2)
    api.deployment.report("tenants", "remove", "--unconfirmed", "--yes")
    api.new_key(tenant="customer")
    assert tagged(api, "e3b2", "customer", cap=2) == ["customer"]
    api.deployment.report("tenants", "delete", "--removed", "--yes")
    assert tagged(api, "next", cap=2) == ["next"]


def test_exactly_what_was_counted_is_removed(api):
    def count():
        found = api.admin.get("/tenant-cleanup/count?state=unconfirmed").json()
        return {"counted": found["counted"]}

    tagged(api, "one", "two")
    stale = count()
    api.admin.post("/tenants/two/confirm", json={}).raise_for_status()
    for wrong in (stale, {"counted": "all"}):
        assert api.admin.post("/tenant-cleanup/remove", json=wrong).status_code == 409
    counted = count()
    tagged(api, "later")
    assert api.admin.post("/tenant-cleanup/remove", json=counted).json()["removed"] == 1
    assert list(listed(api, removed=True)) == ["one"]
    assert api.admin.post("/tenants/two/delete", json={}).status_code == 409
    assert api.admin.post("/tenants/one/delete", json={}).json()["deleted"] == 1


def test_anothers_domain_is_refused_unless_it_is_moved_or_shared(api):
    def owners():
        return [name for name, tenant in listed(api).items() if tenant["domains"]]

    api.deployment.add_tenant("old", "--domain", "bücher.example")
    add = ("tenants", "add", "new", "--domain", "XN--bcher-kva.example")
    refused = api.deployment.run(*add)
    assert b"belongs to old, so nothing was changed. Give --move-domain" in refused.stderr
    assert list(listed(api)) == ["old"]
    assert api.deployment.topics.of_tenant("new") not in api.deployment.cluster.partition_counts()
    api.deployment.report(*add, "--move-domain")
    assert owners() == ["new"]
    with connect(api.deployment.settings) as db:
        before, after = store.ownerships(db)
    assert before.until == after.since

    back = {"domains": ["bücher.example"]}
    assert api.admin.post("/tenants/old/domains", json=back).status_code == 409
    assert api.admin.post("/tenants/old/domains", json=back | {"share_domain": True}).is_success
    api.deployment.report(*add)  # It has the domain already.
    assert owners() == ["new", "old"]


@pytest.mark.slow
def test_the_console_counts_removes_and_deletes(api):
    deployment = api.deployment
    tagged(api, "globex")
    tagged(api, "globx", *(f"junk-{number}" for number in range(60)))
    deployment.start("console")
    with connect(deployment.settings) as db:
        link = issue_link(db, deployment.settings, "ada", "admin")
    with closing(Visitor(console_url(deployment.settings), link)) as visitor:
        assert visitor.submit("/tenants/confirm", name="globex").status_code == 200
        page = visitor.get("/tenants").text
        assert ("unconfirmed, resembles globex" in page, "after=" in page) == (True, True)
        for state, action, outcome in [
            ("unconfirmed", "remove", "Removed 60 tenants"),
            ("removed", "delete", "Deleted 60 tenants"),
        ]:
            assert "all that match" in visitor.get(f"/tenants?state={state}&match=junk-*").text
            asked = visitor.submit("/tenants/count", state=state, match="junk-*").text
            counted = re.search(r'name="counted" value="(.+?)"', asked)[1]
            done = visitor.submit(f"/tenants/{action}-counted", match="junk-*", counted=counted)
            assert outcome in done.text
        added = visitor.submit("/tenants/add", name="one", domains="d.example")
        assert "one reads" in visitor.get("/activity").text
        assert added.status_code == 200
        assert visitor.submit("/tenants/add", name="two", domains="d.example").status_code == 409
        moved = visitor.submit(
            "/tenants/add", name="two", domains="d.example", if_owned="move_domain"
        )
        assert "Moved d.example from one" in moved.text
    assert list(listed(api)) == ["globex", "globx", "one", "two"]
