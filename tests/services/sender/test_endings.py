"""A message that ends without reaching Resend gives its tenant an event, once."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from sendtrail.domain.events import outbox
from sendtrail.domain.events.model import read_event
from sendtrail.domain.events.own import OwnEvent
from sendtrail.domain.sending import batches, messages
from sendtrail.domain.sending.endings import Endings
from sendtrail.domain.sending.retention import drop_contents
from sendtrail.domain.suppressions import store as suppressions
from sendtrail.domain.tenants.tenancy import Ownership, Tenancy
from sendtrail.errors import SendtrailError
from sendtrail.infra.kafka.publisher import Publisher
from sendtrail.infra.kafka.raw import RawEvent
from sendtrail_sender.settling import settle
from sendtrail_sender.transport import Accepted
from tests.support.waiting import wait_for

LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


def waiting(stores):
    return Endings().oldest(stores.db, 100)


def end_one_in_each_way(stores):
    [failed], refused = stores.queue(tenant="acme"), stores.freeze()
    settle(stores.db, refused, Accepted({}, {failed: "Invalid `to` field."}))
    [unknown], _ = stores.queue(tenant="acme"), stores.freeze()
    batches.give_up(stores.db, [unknown], "no_answer")
    [expired] = stores.queue(tenant="acme", expires_at=LONG_AGO)
    messages.expire(stores.db)
    [canceled] = stores.queue(tenant="acme")
    stores.deployment.report("messages", "cancel", canceled)
    [suppressed] = stores.queue(tenant="acme", recipient="bo@mail.example")
    suppressions.set_by_hand(stores.db, ["bo@mail.example"], "manual")
    assert stores.freeze() is None
    return {
        failed: ("failed", "Invalid `to` field."),
        unknown: ("unknown", "no_answer"),
        expired: ("expired", "expires_after"),
        canceled: ("canceled", "by_operator"),
        suppressed: ("suppressed", "manual"),
    }


def test_each_ending_has_an_event_with_its_reason(stores):
    ended = end_one_in_each_way(stores)
    assert {(e.event_id, e.type, e.tenant, e.data["reason"]) for e in waiting(stores)} == {
        (f"{message_id}_{state}", f"sendtrail.message.{state}", "acme", reason)
        for message_id, (state, reason) in ended.items()
    }


def test_there_is_none_for_test_mail_a_removed_tenant_or_what_resend_took(stores):
    stores.queue(mode="test", state="suppressed")
    taken = stores.queue()
    assert stores.next_ids() == taken
    messages.move(stores.db, taken, ["sent"], "failed", "reached_daily_quota")
    stores.queue(tenant="acme")
    stores.remove_tenant("acme")
    assert messages.cancel_of_removed_tenants(stores.db) == 1
    assert waiting(stores) == []


def test_it_names_every_recipient_and_belongs_to_the_owner_of_the_domain(stores):
    email = {"from": "a@shop.example", "to": ["Ida <Ida@mail.example>"], "cc": "bo@mail.example"}
    email |= {"bcc": ["cy@mail.example"], "html": "secret", "tags": [{"name": "a", "value": "b"}]}
    [message_id] = stores.queue(state="suppressed", ended_at=LONG_AGO, email=json.dumps(email))
    drop_contents(stores.db, timedelta())  # which waits for the event
    body = waiting(stores)[0].body("tenant_id")
    tenancy = Tenancy("tenant_id", [Ownership("shop.example", "acme", LONG_AGO)])
    event = read_event(RawEvent("id", body, datetime.now(UTC), source="sender"), tenancy)
    assert (event.tenant, event.about, event.email_id) == ("acme", message_id, None)
    assert event.recipients == ["ida@mail.example", "bo@mail.example", "cy@mail.example"]
    assert event.tags == {"a": "b", "sendtrail_message_id": message_id}
    assert b"secret" not in body


def test_it_waits_until_kafka_has_it(stores, monkeypatch):
    def refuse(*_):
        raise SendtrailError("Kafka did not take the events.")

    stores.queue(state="suppressed")
    relay = outbox.Relay(stores.db, None, stores.deployment.settings, Endings())
    with monkeypatch.context() as patch:
        patch.setattr(Publisher, "send", refuse)
        with pytest.raises(SendtrailError):
            relay.turn()
    assert len(waiting(stores)) == 1
    relay.turn()
    assert waiting(stores) == []


@pytest.mark.slow
def test_the_tenant_gets_it_once_and_it_counts_in_no_rate_or_gap(app, deployment):
    deployment.start("archiver", "router", "gap-monitor")
    suppressions.set_by_hand(app.db, ["bo@mail.example"], "manual")
    body = app.body(to="bo@mail.example", tenant="acme")
    [message_id] = app.post(body)[1]["message_ids"]
    assert app.outcome(body)[1] in ("suppressed", "duplicate")
    wait_for(lambda: deployment.sql("SELECT 1 FROM sendtrail.events WHERE source = 'sender'"))
    # As if the sender had died between Kafka's answer and its own commit.
    app.db.execute("INSERT INTO sendtrail.endings VALUES (now(), %s, 'suppressed')", [message_id])
    wait_for(lambda: not deployment.sql("SELECT 1 FROM sendtrail.endings"))
    outbox.add(app.db, OwnEvent("other", "sendtrail.other", "acme", {}, "pusher"))
    outbox.Relay(app.db, None, deployment.settings).turn()
    deployment.settle("archiver", "router", "gap-monitor")

    ids = {f"{message_id}_suppressed": "sender", "other": "pusher"}
    events = deployment.events_on(deployment.topics.of_tenant("acme"))
    assert sorted((e.event_id, e.source) for e in events) == sorted(ids.items())
    assert dict(deployment.sql("SELECT event_id, source FROM sendtrail.events")) == ids
    assert deployment.report("rates") == deployment.sql("SELECT 1 FROM sendtrail.deliveries") == []
