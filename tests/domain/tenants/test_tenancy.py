from datetime import UTC, datetime, timedelta

import pytest

from sendtrail.domain.events.model import read_event
from sendtrail.domain.tenants.tenancy import Ownership, Tenancy
from tests.support.webhooks import email_body, raw_event

SOLD = datetime(2026, 6, 1, tzinfo=UTC)
YEAR = timedelta(days=365)
TENANCY = Tenancy(
    "tenant_id",
    [
        Ownership("acme.example", "acme", SOLD - YEAR),
        Ownership("globex.example", "globex", SOLD - YEAR),
        Ownership("shared.example", "acme", SOLD - YEAR),
        Ownership("shared.example", "globex", SOLD - YEAR),
        Ownership("sold.example", "acme", SOLD - YEAR, SOLD),
        Ownership("sold.example", "globex", SOLD),
    ],
)


def sent(sender, **data):
    return email_body(tenant=None, to=["x@globex.example"], **{"from": sender}, **data)


def inbound(**data):
    return email_body("received", tenant=None, **{"from": "x@globex.example"}, **data)


@pytest.mark.parametrize(
    ("body", "tenant"),
    [
        (sent("Acme <Hi@ACME.example>"), "acme"),
        (sent("hi@acme.example", tags={"tenant_id": "globex"}), "globex"),
        (sent("hi@acme.example", tags={"tenant_id": ""}), "acme"),
        (sent("hi@acme.example", tags={"tenant_id": 7}), None),
        (sent("hi@acme.example", tags=[{"name": "tenant_id", "value": v} for v in "ab"]), None),
        (sent('"hi@acme.example" <hi@other.example>'), None),
        (sent("hi@mail.acme.example"), None),
        (sent("hi@shared.example"), None),
        (sent(None), None),
        (inbound(to=["help@acme.example", "friend@other.example"]), "acme"),
        (inbound(to=["list@other.example"], received_for=["help@acme.example"]), "acme"),
        (inbound(to=["x@globex.example"], bcc=["help@acme.example"]), None),
        (inbound(to=["help@acme.example", "help@globex.example"]), None),
        ({"type": "domain.updated", "data": {"name": "Acme.example."}}, "acme"),
        ({"type": "topic.created", "data": {"name": "acme.example"}}, None),
        ({"type": "contact.created", "data": {"email": "x@acme.example"}}, None),
    ],
)
def test_a_tag_wins_then_the_one_owner_of_the_domain(body, tenant):
    assert read_event(raw_event(body), TENANCY).tenant == tenant


def test_ownership_is_judged_at_the_time_of_receipt():
    times = [SOLD - 2 * YEAR, SOLD - timedelta(seconds=1), SOLD]
    owners = [read_event(raw_event(sent("hi@sold.example"), at), TENANCY).tenant for at in times]
    assert owners == [None, "acme", "globex"]
