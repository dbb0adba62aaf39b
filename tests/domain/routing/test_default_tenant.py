from datetime import UTC, datetime, timedelta

import pytest

from sendtrail.domain.tenants.tenancy import Ownership, Tenancy
from tests.support.waiting import wait_for
from tests.support.webhooks import email_event, webhook

NOW = datetime.now(UTC)
EARLIER = NOW - timedelta(days=1)
TENANCY = Tenancy(
    "tenant_id",
    [
        Ownership("shared.example", "a", EARLIER),
        Ownership("shared.example", "b", EARLIER),
        Ownership("gone.example", "gone", EARLIER, EARLIER),
    ],
    defaults=[(NOW, "main")],
    removed={"gone"},
)


@pytest.mark.parametrize(
    ("kind", "data", "tags", "at", "tenant"),
    [
        ("email.sent", {"from": "x@other.example"}, {}, NOW, "main"),
        ("contact.created", {}, {}, NOW, "main"),
        ("suppression.added", {"source_id": None}, {}, NOW, "main"),
        ("email.sent", {}, {"tenant_id": "gone"}, NOW, "gone"),
        ("email.sent", {}, {}, EARLIER, None),
        ("email.sent", {}, {"tenant_id": None}, NOW, None),
        ("email.sent", {"from": "x@shared.example"}, {}, NOW, None),
        ("email.sent", {"from": "x@gone.example"}, {}, NOW, None),
        ("suppression.added", {"source_id": "e-1"}, {}, NOW, None),
    ],
)
def test_the_default_tenant_gets_only_what_cannot_be_anothers(kind, data, tags, at, tenant):
    assert TENANCY.tenant_of(kind, data, tags, at) == tenant


def suppression(cause):
    return webhook({"type": "suppression.added", "data": {"source_id": cause}})


@pytest.mark.slow
def test_all_services_follow_the_routers_setting_and_a_redrive_brings_earlier_events(deployment):
    deployment.start("router")
    deployment.start("archiver", "gap-monitor", SENDTRAIL_DEFAULT_TENANT="other")
    deployment.ingest([earlier := email_event("sent", tenant=None)])
    deployment.stop("router")
    deployment.start("router", SENDTRAIL_DEFAULT_TENANT="main")
    untagged = email_event("sent", tenant=None, email_id="e-0")
    deployment.ingest([untagged, alone := suppression("unknown")])
    deployment.ingest([email_event(), early := suppression("e-1"), orphan := suppression("e-2")])
    deployment.ingest([email_event("bounced", email_id="e-1")])
    main, acme = map(deployment.topics.of_tenant, ("main", "acme"))
    assert deployment.routed_ids()[main] == [untagged.event_id, alone.event_id]

    assert deployment.replay("--unrouted")["sent"] == 3
    routed = deployment.routed_ids()
    assert (routed[main][2:], routed[acme][-1]) == (
        [earlier.event_id, orphan.event_id],
        early.event_id,
    )
    query = "SELECT tenant, count(*) FROM sendtrail.events GROUP BY 1 ORDER BY 1"
    wait_for(lambda: deployment.sql(query) == [("acme", 3), ("main", 4)])
    deployment.settle("gap-monitor")
    query = "SELECT tenant FROM sendtrail.deliveries WHERE email_id = 'e-0'"
    assert deployment.sql(query) == [("main",)]
