"""`sendtrail.Client` against the real API."""

from datetime import UTC, datetime, timedelta

import pytest

import sendtrail
from sendtrail.client import transport
from tests.support.receiver import receiving
from tests.support.webhooks import email_event


@pytest.fixture
def client(api, monkeypatch):
    monkeypatch.setattr(transport, "_PAGE_SIZE", 2)
    with sendtrail.Client(api.url, api.new_key(), retry_for=0) as client:
        yield client


@pytest.mark.accounts
def test_a_tenants_life(client):
    made = client.add_tenant("acme", domains=["acme.example"], format="json", idempotency_key="ü")
    assert made.kafka["sasl.password"]
    again = client.add_tenant("acme", domains=["acme.example"], format="json", idempotency_key="ü")
    assert again == made
    with pytest.raises(sendtrail.IdempotencyConflictError):
        client.add_tenant("globex", idempotency_key="ü")
    assert client.tenant("acme").domains == ["acme.example"]
    assert client.rotate_tenant("acme").kafka != made.kafka
    assert client.remove_tenant("acme", delete_data=True).topic_deleted
    assert [tenant.name for tenant in client.tenants(removed=True)] == ["acme"]
    assert list(client.tenants(removed=False)) == []


def test_suppressions_come_in_pages_and_keep_their_spelling(client):
    addresses = ["a+b@mail.example", "c/d@mail.example", "e%41@mail.example"]
    for address in addresses:
        assert client.add_suppression(address).changed == 1
    assert sorted(found.address for found in client.suppressions()) == addresses
    assert [client.suppression(address).address for address in addresses] == addresses
    client.remove_suppression(addresses[0])
    with pytest.raises(sendtrail.NotFoundError):
        client.suppression(addresses[0])


def test_the_tries_of_a_change_share_a_key_and_two_changes_do_not():
    keys = []

    def on_post(_body, headers):
        keys.append(headers["idempotency-key"])
        return 409 if len(keys) % 2 else 200

    busy = b'{"code": "request_in_progress", "message": "Wait."}'
    with receiving(on_post, busy) as url, sendtrail.Client(url, "k") as client:
        for _ in range(2):
            with pytest.raises(sendtrail.ApiError, match="unreadable"):
                client.add_tenant("acme")
    assert keys[0] == keys[1] != keys[2] == keys[3]


def test_a_missing_value_never_widens_a_change(client):
    with pytest.raises(ValueError, match="idempotency_key"):
        client.cancel_messages(idempotency_key=None, tenant="acme")
    with pytest.raises(ValueError, match="event_ids"):
        client.start_replay(tenant="acme", event_ids=[])


@pytest.mark.slow
def test_events_timelines_replays_and_jobs(client, deployment):
    deployment.start("archiver", "router")
    hooks = [
        email_event(kind, email_id="e1", tenant="shop", to=["a+b@mail.example"], subject="\ud83d")
        for kind in ("sent", "delivered", "opened")
    ]
    deployment.ingest([*hooks, email_event(tenant="other")])
    ids, since = [hook.event_id for hook in hooks], datetime.now(UTC) - timedelta(hours=1)
    found = client.events(tenant="shop", recipient="a+b@mail.example", since=since)
    assert sorted(event.event_id for event in found) == sorted(ids)
    assert client.event(ids[0]).body == hooks[0].body.decode()
    assert {entry.event_id for entry in client.timeline("e1").entries} >= set(ids)

    canceled = client.start_replay(tenant="other").job
    with pytest.raises(TimeoutError):
        client.wait_for_job(canceled.id, timeout=0)
    assert client.cancel_job(canceled.id).state == "canceled"
    replay = client.start_replay(tenant="shop", types=["email.opened"], since=since)
    deployment.start("reconciler")
    assert client.wait_for_job(replay.job.id, timeout=60).done == replay.events == 1
    assert [job.id for job in client.jobs(tenant="shop")] == [replay.job.id]
    with pytest.raises(sendtrail.ConflictError):
        client.cancel_job(replay.job.id)
    feed = client.feed("shop")
    read = [next(feed) for _ in range(4)]
    assert [event.event_id for event in read] == [*ids, ids[2]]
    assert read[3].replay_id == replay.replay_id
