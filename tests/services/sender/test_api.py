import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from sendtrail.domain.access.keys import revoke_key
from sendtrail.domain.routing.rules import changing_rules
from sendtrail.domain.suppressions import store as suppressions
from sendtrail.domain.tenants import store as tenants
from tests.support.ports import free_ports
from tests.support.sender import STEP, VARIABLES, Application, unique
from tests.support.waiting import wait_for


def test_a_new_key_is_queued_and_its_email_leaves(shared):
    journey = shared.journey(tags={"category": "reset"}, reply_to="help@acme.example")
    to = f"{unique()}@mail.example"
    fields = {"trigger_key": journey["id"], "to": to, "tenant": "acme", "tags": {"plan": "pro"}}
    [message_id] = shared.send(**fields)
    shared.await_state([message_id], "sent")
    [email] = shared.mail(to)
    assert (email["from"], email["reply_to"]) == (journey["from"], ["help@acme.example"])
    assert email["subject"] == "Reset your password, Ida"
    assert email["html"] == '<a href="https://acme.example/reset?a=1&amp;b=2">Reset it</a>'
    assert {tag["name"]: tag["value"] for tag in email["tags"]} == {
        "sendtrail_key": email["tags"][0]["value"],
        "category": "reset",
        "plan": "pro",
        "tenant_id": "acme",
        "sendtrail_message_id": message_id,
    }


def test_the_same_payload_in_any_spelling_is_a_duplicate(shared):
    variables = VARIABLES | {"order": {"lines": [{"a": 1, "b": 2.5}], "total": 3}}
    body = shared.body(variables=variables, tags={"a": "1", "b": "2"})
    _, first = shared.post(body)
    respelt = {
        "tags": [{"value": "2", "name": "b"}, {"name": "a", "value": "1"}],
        "variables": {"order": {"total": 3.0, "lines": [{"b": 2.5, "a": 1}]}} | VARIABLES,
        "to": body["to"].upper(),
        "trigger_key": body["trigger_key"],
    }
    assert shared.post(respelt, **{"idempotency-key": body["idempotency_key"]}) == (
        202,
        {"status": "duplicate", "message_ids": first["message_ids"], "original_status": "queued"},
    )
    shared.await_state(first["message_ids"], "sent")
    assert len(shared.mail(body["to"])) == 1


def test_a_duplicate_stays_one_whatever_has_happened_since(shared):
    journey = shared.journey()
    body = shared.body(trigger_key=journey["id"])
    assert shared.outcome(body) == (202, "queued")
    suppressions.set_by_hand(shared.db, [body["to"]], "manual")
    shared.journey(journey, status="archived", steps=[], **{"from": "a@pending.example"})
    assert shared.outcome(body) == (202, "duplicate")


@pytest.mark.parametrize(
    "change",
    [
        {"to": "other@mail.example"},
        {"trigger_key": "other"},
        {"variables": VARIABLES | {"more": None}},
        {"tags": {"a": "b"}},
    ],
)
def test_the_same_key_with_another_payload_is_a_conflict(shared, change):
    shared.post(body := shared.body())
    message = "This idempotency_key was already used with a different payload."
    assert shared.post(body | change) == (409, {"code": "idempotency_conflict", "message": message})


def test_twenty_at_once_with_one_key_on_two_replicas_send_one_email(shared):
    port = free_ports().gateway
    shared.deployment.start("sender.2", SENDTRAIL_SENDER_PORT=str(port))
    urls = [shared.url, f"http://127.0.0.1:{port}"]

    def post(attempt):
        number, body = attempt
        url, headers = urls[number % 2], {"authorization": f"Bearer {shared.key}"}
        return shared.http.post(f"{url}/api/transactional/send", json=body, headers=headers).json()

    for body in [shared.body() for _ in range(5)]:
        with ThreadPoolExecutor(20) as pool:
            answers = list(pool.map(post, enumerate([body] * 20)))
        assert Counter(answer["status"] for answer in answers) == {"queued": 1, "duplicate": 19}
        [message_id] = {answer["message_ids"][0] for answer in answers}
        shared.await_state([message_id], "sent")
        assert len(shared.mail(body["to"])) == 1
    shared.deployment.stop("sender.2")


def test_a_suppressed_address_is_recorded_and_not_mailed(shared):
    body = shared.body()
    suppressions.set_by_hand(shared.db, [body["to"]], "bounce")
    status, answer = shared.post(body | {"to": f"Ida <{body['to'].upper()}>"})
    assert (status, answer["status"]) == (202, "suppressed")
    assert shared.states(answer["message_ids"]) == [("suppressed", "bounce")]
    assert shared.post(body)[1]["original_status"] == "suppressed"


@pytest.mark.parametrize(
    ("journey", "change", "status", "code", "named"),
    [
        ({}, {"trigger_key": "nope"}, 404, "journey_not_found", "nope"),
        ({"status": "draft"}, {}, 409, "journey_not_active", "draft"),
        ({"status": "archived"}, {}, 409, "journey_not_active", "archived"),
        ({"steps": []}, {}, 409, "journey_has_no_steps", "no steps"),
        ({}, {"to": None}, 422, "invalid_recipient", "`to`"),
        ({}, {"to": "ida"}, 422, "invalid_recipient", "`to`"),
        ({}, {"to": "a@x.example, b@x.example"}, 422, "invalid_recipient", "`to`"),
        ({}, {"to": "a@x.example\r\nBcc: b@x.example"}, 422, "invalid_recipient", "`to`"),
        ({}, {"variables": {"name": "Ida"}}, 422, "missing_variable", "action_url"),
        ({}, {"variables": VARIABLES | {"name": None}}, 422, "missing_variable", "'name' is null"),
        ({"steps": [STEP, STEP | {"text": "{{ later }}"}]}, {}, 422, "missing_variable", "later"),
        ({"from": "a@pending.example"}, {}, 422, "domain_not_verified", "pending"),
        ({"from": "a@nowhere.example"}, {}, 422, "domain_not_verified", "nowhere.example"),
        ({}, {"varibles": {}}, 422, "invalid_request", "varibles"),
        ({}, {"variables": {"name": "a\0b"}}, 422, "invalid_request", "NUL"),
        ({}, {"tags": {"tenant_id": "other"}}, 422, "invalid_request", "`tenant`"),
        ({}, {"tags": {"sendtrail_message_id": "x"}}, 422, "invalid_request", "Sendtrail's"),
        ({}, {"tags": {"a": "b c"}}, 422, "invalid_request", "the tag a"),
        (
            {},
            {"variables": json.loads('{"a":' * 21 + "1" + "}" * 21)},
            422,
            "invalid_request",
            "20",
        ),
        ({}, {"variables": {"name": "x" * 300_000}}, 413, "too_large", "256 KiB"),
        ({}, {"variables": VARIABLES | {"name": "x" * 1000}}, 422, "template_error", "1,000"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_the_key(shared, journey, change, status, code, named):
    body = shared.body()
    refused = body | {"trigger_key": shared.journey(**journey)["id"]} | change
    answered, answer = shared.post(refused)
    assert (answered, answer["code"]) == (status, code)
    assert named in answer["message"]
    assert shared.outcome(body) == (202, "queued")


def test_a_request_needs_an_idempotency_key_and_json(shared):
    for key in (None, "", " ", "k" * 257, "a\0"):
        assert shared.outcome(shared.body(idempotency_key=key)) == (422, "invalid_request")
    assert shared.post(shared.body(), **{"idempotency-key": "another"})[0] == 422
    for body in (b"", b"{", b'{"trigger_key": "\xff"}', b'{"trigger_key": "\\ud83d"}'):
        assert shared.outcome(body) == (400, "invalid_json")
    assert shared.post(b'{"variables": {"a": ' + b"[" * 200_000)[0] == 422


def test_api_keys_are_checked_and_only_their_digest_is_stored(shared):
    assert shared.http.post("/api/transactional/send", json=shared.body()).status_code == 401
    assert shared.outcome(b"{", "st_live_wrong") == (401, "unauthorized")
    [reader] = shared.deployment.report("keys", "create", "--mode", "live", "--scope", "email:read")
    assert shared.outcome(shared.body(), reader["key"]) == (403, "forbidden")
    [message_id] = shared.send(sending_key := shared.new_key(scopes=["email:send"]))
    assert (shared.get(message_id, sending_key)[0], shared.get(message_id, reader["key"])[0]) == (
        403,
        200,
    )
    shared.deployment.report("keys", "revoke", reader["id"])
    assert shared.get(message_id, reader["key"])[0] == 401
    stored = shared.deployment.sql("SELECT api_keys::text FROM sendtrail.api_keys")
    assert reader["key"][8:] not in str(stored) + str(shared.deployment.report("keys", "list"))


def test_modes_and_tenants_have_their_own_keys_and_messages(shared):
    body = shared.body()
    keys = [shared.new_key(mode, tenant=t) for mode in ("live", "test") for t in ("a", "b")]
    answers = [shared.post(body, key)[1] for key in keys]
    assert [answer["status"] for answer in answers] == ["queued"] * 4
    for owner, answer in zip(keys, answers, strict=True):
        seen = [shared.get(answer["message_ids"][0], key)[0] for key in keys]
        assert seen == [200 if key == owner else 404 for key in keys]

    revoke_key(shared.db, keys[0])
    assert shared.outcome(body, shared.new_key(tenant="a")) == (202, "duplicate")
    assert shared.outcome(body | {"tenant": "a"}) == (202, "duplicate")
    assert shared.outcome(body | {"tenant": "a"}, keys[1]) == (403, "forbidden")


def test_a_test_key_records_and_works_on_a_draft_with_an_unverified_domain(shared):
    draft = shared.journey(status="draft", **{"from": "a@pending.example"})
    [message_id] = shared.send(key := shared.new_key("test"), trigger_key=draft["id"])
    message = shared.get(message_id, key)[1]
    assert (message["state"], message["email"]["subject"]) == (
        "recorded",
        "Reset your password, Ida",
    )
    shared.await_state(later := shared.send(), "sent")
    assert message_id not in shared.sent_ids()
    assert "reset" not in str(shared.get(later[0])[1])


def test_a_tenant_fires_no_others_journey_and_sends_from_no_others_domain(shared):
    with changing_rules(shared.db):
        tenants.save(shared.db, tenants.Tenant("initech", "avro"))
        tenants.own(shared.db, "initech", "initech.example")
    globex, initech = shared.new_key(tenant="globex"), shared.new_key(tenant="initech")
    own = shared.journey(tenant="initech", **{"from": "a@initech.example"})
    assert shared.outcome(shared.body(trigger_key=own["id"]), globex) == (404, "journey_not_found")
    assert "give `tenant`" in shared.post(shared.body(trigger_key=own["id"]))[1]["message"]
    shared.send(initech, trigger_key=own["id"])
    shared.journey(tenant="initech", trigger_key=shared.trigger, status="draft", steps=[])
    shared.send(initech)  # Its draft does not hide the shared one.

    senders = {"globex": {"from": "hi@globex.example", "reply_to": "help@globex.example"}}
    common = shared.journey(senders=senders, **{"from": "a@mail.initech.example"})
    shared.send(globex, trigger_key=common["id"], to=(to := f"{unique()}@mail.example"))
    [email] = wait_for(lambda: shared.mail(to))
    assert (email["from"], email["reply_to"]) == ("hi@globex.example", ["help@globex.example"])
    stranger = shared.new_key(tenant="stranger")
    assert shared.outcome(shared.body(trigger_key=common["id"]), stranger) == (
        422,
        "domain_not_allowed",
    )

    shared.deployment.report("tenants", "remove", "initech")
    assert shared.outcome(shared.body(), initech) == (401, "unauthorized")


def test_when_it_cannot_tell_or_store_the_answer_is_503_and_the_key_is_kept(deployment, resend):
    resend.gate.refusals["GET /domains"] = 401, "restricted_api_key"
    deployment.start("sender")
    with closing(Application(deployment, resend)) as app:
        status, answer = app.post(body := app.body())
        assert (status, "cannot tell" in answer["message"]) == (503, True)
        resend.gate.refusals.clear()
        wait_for(lambda: app.outcome(app.body()) == (202, "queued"))

        with deployment.database_away():
            assert app.outcome(body) == (503, "unavailable")
        assert app.outcome(body) == (202, "queued")
        wait_for(lambda: app.mail(body["to"]))
