"""The archive through the API: its lists, timelines and rates, and what a bound key sees."""

import base64
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from sendtrail.domain.archive import counts, store
from sendtrail.domain.events.model import read_event
from sendtrail.domain.suppressions import store as suppressions
from sendtrail.domain.tenants.tenancy import Tenancy
from sendtrail.infra.database import connect
from sendtrail.infra.kafka.raw import RawEvent
from sendtrail.operations import events
from tests.support.api import Api, calling
from tests.support.deployment import Deployment
from tests.support.webhooks import email_body, raw_event

pytestmark = pytest.mark.xdist_group("archive-operations")
IDA, NOW = "ida@example.com", datetime.now(UTC)
# The tenant, the type, the email's id and how many days ago. Some share their time of receipt.
EVENTS = [
    *(("acme", "delivered", f"a{number}", number // 4) for number in range(12)),
    ("acme", "opened", "a0", 0),
    ("acme", "bounced", "a-lost", 1),
    ("globex", "bounced", "g", 0),
    ("globex", "clicked", "a0", 0),
]


def _event(tenant, kind, email_id, days):
    at = NOW - timedelta(days=days)
    body = email_body(kind, email_id=email_id, tenant=tenant, subject=f"About {email_id} 481516")
    return read_event(raw_event(body | {"created_at": at.isoformat()}, at), Tenancy("tenant_id"))


@pytest.fixture(scope="module")
def api(servers, tmp_path_factory):
    deployment = Deployment.installed(servers, tmp_path_factory.mktemp("archive"))
    with closing(deployment), closing(Api(deployment)) as api:
        with connect(deployment.settings) as db:
            stored = [_event(*fields) for fields in EVENTS]
            store.add(db, [*stored, RawEvent("binary", b"\xff", NOW - timedelta(days=9))])
            counts.add(db, stored)
            suppressions.record(db, [suppressions.Update(IDA, NOW, "bounce", "g")])
            db.execute("""
                INSERT INTO sendtrail.outgoing (
                    id, created_at, due_at, step, mode, idempotency_key, journey_id, recipient,
                    domain, state, email, variables, tenant)
                VALUES ('stm_g', now(), now(), 1, 'live', 'reset-1', 'j', 'ida@example.com',
                        'globex.example', 'queued', '{"subject": "secret"}', '{"a": "secret"}',
                        'globex')
            """)
        for name in ("acme", "globex"):
            deployment.report("tenants", "add", name)
        api.acme = api.client("events:read", tenant="acme")
        api.globex = api.client("events:read", tenant="globex")
        yield api


def pages(client, path, rows="data", **query):
    found = []
    while True:
        answer = client.get(path, params=query).raise_for_status().json()
        found.append(answer[rows])
        if not answer["next"]:
            return found
        query["after"] = answer["next"]


def listed(*args, **query):
    return [row for page in pages(*args, **query) for row in page]


def test_pages_have_each_event_once_and_as_the_command_has_it(api):
    rows = listed(api.admin, "/events", limit=3)
    assert (rows, len(rows)) == (api.deployment.report("events", "list"), len(EVENTS) + 1)
    exported = listed(api.admin, "/exports/events", limit=3)
    assert [e["event_id"] for e in exported] == [e["event_id"] for e in reversed(rows)]
    assert base64.b64decode(exported[0]["body_base64"]) == b"\xff"
    assert "body_base64" not in exported[1]
    assert api.admin.get(f"/events/{exported[1]['event_id']}").json() == exported[1]


@pytest.mark.parametrize(
    ("query", "email_ids"),
    [
        ({"type": "bounced"}, ["g", "a-lost"]),
        ({"type": "email.bounced", "tenant": "acme"}, ["a-lost"]),
        ({"type": "delivered", "email_id": "a0"}, ["a0"]),
        ({"recipient": "Ida <IDA@example.com>", "email_id": "g"}, ["g"]),
        ({"recipient": "bo@example.com", "search": IDA}, []),
        ({"tags": ["tenant_id=globex"], "subject": "about G"}, ["g"]),
        ({"type": "bounced", "until": "2h", "since": "2d"}, ["a-lost"]),
    ],
)
def test_filters(api, query, email_ids):
    assert [e["email_id"] for e in listed(api.admin, "/events", limit=1, **query)] == email_ids


@pytest.mark.parametrize("limit", ["_MOST_READ", "_MOST_SECONDS"])
def test_a_search_that_reaches_a_limit_goes_on_from_there(api, monkeypatch, limit):
    monkeypatch.setattr(events, limit, {"_MOST_READ": 2, "_MOST_SECONDS": 0}[limit])
    found = pages(api.admin, "/events", subject="a11")
    assert [e["email_id"] for page in found for e in page] == ["a11"]
    assert len(found) > 8
    assert len(listed(api.admin, "/events", tags="tenant_id=globex")) == 2


@pytest.mark.parametrize(
    "path",
    [
        *("/events?tags=x", "/events?after=x", "/events?since=0001-01-01T00:00%2B09:00"),
        *("/rates?until=0001-01-01", "/counts?grain=hour&periods=49", "/addresses/a@b?after=W10"),
    ],
)
def test_bad_input_is_refused(api, path):
    assert api.admin.get(path).json()["code"] == "invalid_request"


def test_a_bound_key_sees_nothing_of_another_tenant(api):
    paths = ["/events", "/exports/events", "/emails/a0", f"/addresses/{IDA}", "/rates"]
    for path in [*paths, "/search?q=reset-1"]:
        assert "globex" not in api.acme.get(path).raise_for_status().text
    for path in ("/emails/a0", f"/addresses/{IDA}", "/counts"):
        assert "clicked" in api.admin.get(path).text
        assert "clicked" not in api.acme.get(path).text
    theirs = listed(api.globex, "/events")[0]["event_id"]
    for path in (f"/events/{theirs}", "/emails/g", "/emails/stm_g", "/events?tenant=globex"):
        assert (api.acme.get(path).status_code, api.globex.get(path).status_code) == (404, 200)
    for text in (theirs, "g", "stm_g"):
        assert api.acme.get("/search", params={"q": text}).json()["hits"] == []
    own, other = (client.get(f"/addresses/{IDA}").json() for client in (api.acme, api.globex))
    assert (own["suppression"], own["completeness"]) == (None, None)
    assert other["suppression"]["email_id"] == "g"


def test_no_key_sees_or_guesses_a_live_messages_contents(api):
    for client in (api.admin, api.globex):
        for path in ("/emails/stm_g", f"/addresses/{IDA}"):
            answer = client.get(path).text
            assert ("stm_g" in answer, "secret" in answer) == (True, False)
        assert client.get(f"/addresses/{IDA}?subject=secr").json()["mail"] == []
    assert api.deployment.report("find", "stm_g")[0]["message"]["variables"] == {"a": "secret"}


def test_a_viewer_gets_no_body_and_no_code(api):
    with calling(api.deployment, masked=True) as context:
        found = events.export_events(context, events.ListEvents()).data
        found += [events.get_event(context, events.EventId(id=e.event_id)) for e in found[:2]]
    assert {event.raw_body() for event in found} == {None}
    assert not any("481516" in (event.subject or "") for event in found)


def test_an_addresss_pages_have_each_email_once(api):
    mail = listed(api.acme, f"/addresses/{IDA.upper()}", "mail", limit=5)
    expected = {email_id for tenant, _, email_id, _ in EVENTS if tenant == "acme"}
    assert sorted(line["email_id"] for line in mail) == sorted(expected)


def test_rates_equal_the_views(api):
    rows = listed(api.admin, "/rates", limit=1)
    assert [tuple(row.values()) for row in rows] == api.deployment.sql("""
        SELECT day::text, tenant, sent, delivered, bounced, complained, opened, clicked,
               delivery_rate, bounce_rate, complaint_rate
        FROM sendtrail.daily_counts JOIN sendtrail.daily_rates USING (tenant, day)
        ORDER BY day DESC, tenant
    """)
    assert (len(rows), rows) == (4, api.deployment.report("rates"))
    yesterday = {"since": (NOW - timedelta(days=1)).date(), "until": NOW.date()}
    assert [row["bounce_rate"] for row in listed(api.acme, "/rates", **yesterday)] == [0.2]
    assert b"20.00%" in api.deployment.run("rates", "--tenant", "acme").stdout
    periods = api.acme.get("/counts?grain=day&periods=5").json()["periods"]
    assert sum(period["events"].get("email.delivered", 0) for period in periods) == 12
