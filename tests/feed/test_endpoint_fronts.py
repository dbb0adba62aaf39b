"""Endpoints through the client and the command. No pusher runs, so nothing is posted."""

from datetime import UTC, datetime, timedelta

import pytest

import sendtrail
from sendtrail.domain.tenants import store as tenants
from sendtrail.infra.database import connect

URL = "https://hooks.acme.example/in"


@pytest.fixture(scope="module")
def client(api):
    with connect(api.deployment.settings) as db:
        tenants.save(db, tenants.Tenant("acme", "json"))
    with sendtrail.Client(api.url, api.new_key(tenant="acme"), retry_for=0) as client:
        yield client


def test_an_endpoints_life_through_the_client(client):
    options = {"types": ["email.bounced"], "headers": {"X-Token": "t"}, "idempotency_key": "one"}
    made = client.add_endpoint("acme", URL, **options)
    assert client.add_endpoint("acme", URL, **options) == made
    assert made.secret.startswith("whsec_")
    assert made.secret not in repr(made)
    changed = client.update_endpoint(made.id, types=[], rate_limit=5)
    assert (changed.types, changed.rate_limit, changed.header_names) == ([], 5, ["X-Token"])
    assert client.rotate_endpoint_secret(made.id) == client.endpoint_secret(made.id) != made.secret
    assert client.send_test_event(made.id).event_id
    assert (list(client.attempts(made.id)), list(client.failures(made.id))) == ([], [])
    assert client.resend_span(made.id, datetime.now(UTC) - timedelta(hours=1)).kind == "resend"
    with pytest.raises(sendtrail.NotFoundError, match="no event"):
        client.resend_event(made.id, "none")

    client.disable_endpoint(made.id)
    assert [endpoint.id for endpoint in client.endpoints(state="disabled")] == [made.id]
    with pytest.raises(sendtrail.ConflictError):
        client.resend_failed(made.id)
    assert client.enable_endpoint(made.id).state == "active"
    client.delete_endpoint(made.id)
    with pytest.raises(sendtrail.NotFoundError):
        client.endpoint(made.id)


def test_a_portal_link_lasts_as_long_as_was_asked(client):
    link = client.portal_link("acme", expires_after=timedelta(hours=2))
    assert round((link.expires_at - datetime.now(UTC)) / timedelta(hours=1)) == 2
    with pytest.raises(sendtrail.InvalidRequestError, match="a day at most"):
        client.portal_link("acme", expires_after=timedelta(days=2))
    client.revoke_portal_links("acme")


def test_an_endpoints_life_through_the_command(client, deployment):
    def endpoints(*words):
        return deployment.report("endpoints", *words)

    [made] = endpoints("add", "acme", URL, "--type", "email.*", "--header", "X-Token: t")
    assert client.endpoint_secret(made["id"]) == made["secret"]
    [changed] = endpoints("update", made["id"], "--type", "", "--header", "", "--ordered")
    assert (changed["types"], changed["header_names"], changed["ordered"]) == ([], [], True)
    assert URL.encode() in deployment.run("endpoints", "list", "acme").stdout
    assert b"Give one of" in deployment.run("endpoints", "resend", made["id"]).stderr
    plain = deployment.run("endpoints", "add", "acme", "http://hooks.acme.example")
    assert (plain.returncode, b"must begin with https://" in plain.stderr) == (1, True)
    endpoints("delete", made["id"], "--yes")
    assert endpoints("list") == []
