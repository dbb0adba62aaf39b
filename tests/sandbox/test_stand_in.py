"""The stand-in, through Resend's own SDK."""

import http.client
import json
import queue
from datetime import datetime, timedelta
from itertools import pairwise
from types import SimpleNamespace

import pytest
import resend as sdk
from resend.exceptions import RateLimitError, ResendError

from sendtrail.resend.event_types import LIFECYCLE
from sendtrail.sandbox.model import now
from tests.support.receiver import receiving
from tests.support.resend import KEY
from tests.support.waiting import wait_for

EMAIL = {
    "from": "Acme <hello@acme.example>",
    "to": "delivered@resend.dev",
    "subject": "Hello",
    "html": "<p>Hello</p>",
    "tags": [{"name": "tenant_id", "value": "acme"}],
}


@pytest.fixture
def stand_in(bare_resend, monkeypatch):
    monkeypatch.setattr(sdk, "api_url", bare_resend.url)
    monkeypatch.setattr(sdk, "api_key", KEY)
    return bare_resend


@pytest.fixture
def receiver(stand_in):
    """A webhook that the SDK has made, whose deliveries the SDK verifies."""

    hook = SimpleNamespace(status=200, received=queue.Queue())
    hook.take = lambda count: [hook.received.get(timeout=20) for _ in range(count)]

    def on_post(body, given):
        headers = {name: given[f"svix-{name}"] for name in ("id", "timestamp", "signature")}
        options = {"payload": body.decode(), "headers": headers, "webhook_secret": hook.secret}
        hook.received.put((headers["id"], sdk.Webhooks.verify(options)))
        return hook.status

    with receiving(on_post) as url:
        made = sdk.Webhooks.create({"endpoint": url, "events": LIFECYCLE})
        hook.id, hook.secret = made["id"], made["signing_secret"]
        yield hook


def refusal(call, *arguments):
    with pytest.raises(ResendError) as raised:
        call(*arguments)
    return int(raised.value.code), raised.value.error_type


def test_a_send_has_its_events_and_a_bounce_suppresses(receiver):
    sent = sdk.Emails.send(EMAIL | {"to": ["bounced+1@resend.dev", "ida@mail.example"]})
    events = {event["type"]: event["data"] for _, event in receiver.take(4)}
    assert events["email.bounced"]["to"] == ["bounced+1@resend.dev"]
    assert events["email.delivered"]["tags"] == {"tenant_id": "acme"}
    assert (
        events["email.sent"]["email_id"] == events["suppression.added"]["source_id"] == sent["id"]
    )
    assert sdk.Emails.get(sent["id"])["tags"] == EMAIL["tags"]

    sdk.Suppressions.add({"email": "Bo@mail.example"})
    assert len(sdk.Suppressions.list({"origin": "manual"})["data"]) == 1
    held = sdk.Emails.send(EMAIL | {"to": "bo@mail.example"})
    assert sdk.Emails.get(held["id"])["last_event"] == "suppressed"
    assert sdk.Suppressions.remove("bo@mail.example")["deleted"]
    assert {domain["status"] for domain in sdk.Domains.list()["data"]} == {"verified"}


def test_a_scheduled_email_can_be_moved_or_cancelled(stand_in):
    later = EMAIL | {"scheduled_at": (now() + timedelta(days=1)).isoformat()}
    moved, cancelled = (sdk.Emails.send(later)["id"] for _ in range(2))
    sdk.Emails.cancel(cancelled)
    sdk.Emails.update({"id": moved, "scheduled_at": now().isoformat()})
    wait_for(lambda: sdk.Emails.get(moved)["last_event"] == "delivered")
    assert sdk.Emails.get(cancelled)["last_event"] == "canceled"


def test_an_idempotency_key_holds_for_24_hours(stand_in):
    key = {"idempotency_key": "k"}
    first = sdk.Emails.send(EMAIL, key)["id"]
    assert sdk.Emails.send(EMAIL, key)["id"] == first
    conflict = (409, "invalid_idempotent_request")
    assert refusal(sdk.Emails.send, EMAIL | {"subject": "Other"}, key) == conflict
    assert refusal(sdk.Batch.send, [EMAIL], key) == conflict
    assert len(stand_in.account.emails) == 1
    stand_in.switch(speed=1e6)
    wait_for(lambda: sdk.Emails.send(EMAIL, key)["id"] != first)


def test_one_bad_email_fails_a_batch_unless_it_is_permissive(stand_in):
    stand_in.switch(refuses_example_com=True)
    batch = [EMAIL, EMAIL | {"to": "ida@example.com"}, EMAIL]
    assert refusal(sdk.Batch.send, batch) == (422, "validation_error")
    assert refusal(sdk.Batch.send, [EMAIL] * 101) == (422, "validation_error")
    assert len(stand_in.account.emails) == 0
    result = sdk.Batch.send(batch, {"batch_validation": "permissive"})
    assert (len(result["data"]), [error["index"] for error in result["errors"]]) == (2, [1])


def test_lists_page_newest_first(stand_in):
    newest_first = [item["id"] for item in sdk.Batch.send([EMAIL] * 45)["data"]][::-1]

    def page(**query):
        listed = sdk.Emails.list(query)
        return [item["id"] for item in listed["data"]], listed["has_more"]

    assert page() == (newest_first[:20], True)
    assert page(after=newest_first[19], limit=25) == (newest_first[20:], False)
    assert page(before=newest_first[19], limit=4) == (newest_first[15:19], True)
    for query in (
        {"limit": 101},
        {"after": "x"},
        dict.fromkeys(["after", "before"], newest_first[0]),
    ):
        assert refusal(sdk.Emails.list, query) == (422, "validation_error")


def test_errors_are_resends(stand_in, monkeypatch):
    assert refusal(sdk.Emails.send, EMAIL | {"from": "a@other.example"}) == (
        403,
        "validation_error",
    )
    assert refusal(sdk.Emails.send, {"to": "a@b.example"}) == (422, "missing_required_field")
    assert refusal(sdk.Emails.send, EMAIL | {"tags": [{"name": "a.b", "value": "c"}]})[0] == 422
    assert refusal(sdk.Emails.get, "nope") == (404, "not_found")
    stand_in.gate.keys[KEY] = "sending_access"
    assert sdk.Emails.send(EMAIL)
    assert refusal(sdk.Webhooks.list) == (401, "restricted_api_key")
    monkeypatch.setattr(sdk, "api_key", "re_wrong")
    assert refusal(sdk.Webhooks.list) == (400, "validation_error")
    assert refusal(sdk.Emails.send, EMAIL) == (401, "validation_error")
    connection = http.client.HTTPConnection(stand_in.url.removeprefix("http://"))
    connection.request("GET", "/webhooks")
    assert connection.getresponse().read() == b"error code: 1010"
    connection.close()


def test_the_rate_limit_answers_429_with_its_headers(stand_in):
    stand_in.switch(rate_limit=2)
    with pytest.raises(RateLimitError) as raised:
        wait_for(lambda: not sdk.Domains.list())
    headers = raised.value.headers
    assert (headers["retry-after"], headers["ratelimit-remaining"]) == ("1", "0")


def test_a_failing_delivery_is_tried_eight_times_and_a_replay_once(stand_in, receiver):
    stand_in.switch(speed=100_000)
    receiver.status = 503
    [event] = stand_in.play("sent")
    assert {event_id for event_id, _ in receiver.take(8)} == {event.id}
    wait_for(lambda: event.status == "failed")
    stand_in.switch(speed=1)

    [listed] = sdk.Webhooks.list_events(receiver.id)["data"]
    assert (listed["id"], listed["status"]) == (event.id, "failed")
    attempts = sdk.Webhooks.list_event_attempts(receiver.id, event.id)["data"]
    times = [datetime.fromisoformat(attempt["sent_at"]) for attempt in attempts]
    waits = [(later - earlier).total_seconds() for later, earlier in pairwise(times)]
    assert (len(attempts), waits[0] >= 0.8 * 0.36 - 0.01) == (8, True)
    fetched = sdk.Webhooks.get_event(receiver.id, event.id)
    assert (fetched["payload"], fetched["next_attempt_at"]) == (
        json.loads(event.delivery.body),
        None,
    )

    sdk.Webhooks.rotate_signing_secret(receiver.id)  # The receiver's old secret still verifies.
    sdk.Webhooks.replay_event(receiver.id, event.id)
    assert receiver.take(1)[0][0] == event.id
    sdk.Webhooks.update({"webhook_id": receiver.id, "status": "disabled"})
    assert refusal(sdk.Webhooks.replay_event, receiver.id, event.id) == (422, "validation_error")
    assert sdk.Webhooks.remove(receiver.id)["deleted"]
    assert receiver.received.empty()


def test_the_switches_drop_repeat_delay_and_reorder(stand_in, receiver):
    [dropped] = stand_in.play("sent", drop=1)
    [repeated] = stand_in.play("sent", repeat=1)
    assert [event_id for event_id, _ in receiver.take(2)] == [repeated.id] * 2
    assert dropped.status == "success"

    events = stand_in.play(*["opened"] * 20, delay=0.2, reorder=0.3)
    arrived = [event_id for event_id, _ in receiver.take(20)]
    assert arrived != [event.id for event in events]
    assert sorted(arrived) == sorted(event.id for event in events)
    stand_in.await_first_tries()
    assert all(e.attempts[0].sent_at - e.created_at > timedelta(seconds=0.19) for e in events)


def test_nothing_is_delivered_beyond_this_machine(stand_in):
    stand_in.add_webhook("https://hooks.invalid/")
    [event] = stand_in.play("sent")
    stand_in.await_first_tries()
    assert "this machine only" in event.attempts[0].response
