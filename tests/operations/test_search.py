"""Finding addresses by their start and their domain, in every list that has them."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from sendtrail.domain.archive import counts, recipients, store
from sendtrail.domain.events.model import read_event
from sendtrail.domain.suppressions import store as suppressions
from sendtrail.domain.tenants.tenancy import Tenancy
from sendtrail.infra.database import connect
from tests.support.api import Api
from tests.support.deployment import Deployment
from tests.support.webhooks import email_body, raw_event

NOW = datetime.now(UTC)
MARIA, MARIO, COPIED = "maria.lopez@customer.example", "mario@other.example", "o'k@customer.example"
QUEUED, GONE = "queued@customer.example", "gone@customer.example"
# The type, the tenant, the recipients, and how many days ago it was created.
EVENTS = [
    ("sent", "acme", [MARIA], 0),
    ("bounced", "acme", [MARIA], 0),
    ("bounced", "globex", [MARIO], 9),
    ("sent", "globex", [MARIO, COPIED], 0),
    ("sent", "acme", ["x@notcustomer.example"], 0),
]


@pytest.fixture(scope="module")
def api(servers, tmp_path_factory):
    deployment = Deployment.installed(servers, tmp_path_factory.mktemp("search"))
    with closing(deployment), closing(Api(deployment)) as api, connect(deployment.settings) as db:
        events = []
        for kind, tenant, to, days in EVENTS:
            created = {"created_at": (NOW - timedelta(days=days)).isoformat()}
            body = email_body(kind, tenant=tenant, to=to, subject=f"For {tenant}") | created
            events.append(read_event(raw_event(body, NOW), Tenancy("tenant_id")))
        store.add(db, events)
        counts.add(db, events)
        suppressions.record(db, [suppressions.Update(GONE, NOW, "manual")])
        query = """
            INSERT INTO sendtrail.outgoing (id, created_at, due_at, step, mode, idempotency_key,
                journey_id, recipient, domain, state, tenant, other_recipients)
            VALUES ('stm_q', now(), now(), 1, 'live', 'k', 'j', %s, 'a.example', 'queued', 'acme',
                    '{cc@copy.example}')
        """
        db.execute(query, [QUEUED])
        deployment.report("tenants", "add", "acme")
        api.acme = api.client("events:read", "messages:read", tenant="acme")
        yield api


def get(client, path, **fields):
    return client.get(path, params=fields).raise_for_status().json()


def found(client, text):
    return [hit["id"] for hit in get(client, "/search", q=text)["hits"]]


@pytest.mark.parametrize(
    ("text", "for_all", "for_acme"),
    [
        ("MARI", [MARIA, MARIO], [MARIA]),
        ("maria.lopez", [MARIA], [MARIA]),
        ("maria.lopez@customer.ex", [MARIA], [MARIA]),
        ("@customer.example", [GONE, MARIA, COPIED, QUEUED], [MARIA, QUEUED]),
        ("customer.example", [GONE, MARIA, COPIED, QUEUED], [MARIA, QUEUED]),
        ("o'", [COPIED], []),
        ("new@customer.example", ["new@customer.example"], ["new@customer.example"]),
        ('"stm_q",', ["stm_q"], ["stm_q"]),
        ("%", [], []),
        ("a\\ & b:* | !{c}", [], []),
    ],
)
def test_a_search_finds_what_is_within_reach(api, text, for_all, for_acme):
    assert (found(api.admin, text), found(api.acme, text)) == (for_all, for_acme)


def test_a_large_tenant_is_searched_by_the_indexes_with_the_same_result(api, monkeypatch):
    monkeypatch.setattr(recipients, "FEW_EVENTS", 3)
    assert (found(api.acme, "mari"), found(api.acme, "o'")) == ([MARIA], [])
    assert found(api.acme, "customer.example") == [MARIA, QUEUED]
    assert get(api.acme, "/events/count", search="@customer.example")["count"] == 2


def test_a_domains_addresses_come_page_by_page(api):
    first = get(api.admin, "/addresses", q="customer.example", limit=3)
    last = get(api.admin, "/addresses", q="customer.example", after=first["next"])
    listed = [row["address"] for row in first["data"] + last["data"]]
    assert (listed, last["next"]) == ([GONE, MARIA, COPIED, QUEUED], None)


@pytest.mark.parametrize("few", [recipients.FEW_EVENTS, 1])
def test_events_are_found_whether_they_are_few_or_many(api, monkeypatch, few):
    monkeypatch.setattr(recipients, "FEW_EVENTS", few)
    for client, expected in [(api.admin, 3), (api.acme, 2)]:
        assert len(get(client, "/events", search="@customer.example")["data"]) == expected
        total = get(client, "/events/count", search="@customer.example")
        assert total == {"count": expected, "more": False}
    assert get(api.admin, "/events/count", subject="GLOBEX", type="Email.Sent")["count"] == 1


def test_suppressions_and_messages_are_searched_alike(api):
    for text, count in [("customer.example", 1), (f"Gone [mailto:{GONE}]", 1), ("queued", 0)]:
        assert len(get(api.admin, "/suppressions", search=text)["data"]) == count
        assert get(api.admin, "/suppressions/count", search=text)["count"] == count
    for text, count in [("@customer.example", 1), ("Que", 1), ("copy.example", 1), ("gone", 0)]:
        assert len(get(api.acme, "/messages", search=text)["data"]) == count


def test_a_list_by_creation_agrees_with_the_counts_though_an_event_came_late(api):
    days = get(api.admin, "/counts", grain="day", periods=7)["periods"]
    listed = get(api.admin, "/events", type="bounced", created_since=days[0]["start"])["data"]
    assert len(listed) == sum(day["events"].get("email.bounced", 0) for day in days) == 1
