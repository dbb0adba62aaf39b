"""What the send API takes in, and that no caller holds up or learns of another."""

import hashlib
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import psutil
import pytest

from sendtrail.domain.access.keys import create_key, digest_of, revoke_key
from sendtrail.domain.routing import merges
from sendtrail.domain.routing.rules import changing_rules, pausing_router
from sendtrail.domain.sending.sends import Send, claim_sends
from sendtrail.domain.suppressions import store as suppressions
from sendtrail.domain.tenants import store as tenants
from sendtrail.domain.tenants.tenancy import Merge
from sendtrail.infra.database import connect
from sendtrail.infra.settings import Settings
from sendtrail_sender.deciding import Submission
from sendtrail_sender.intake import Intake
from tests.support.sender import STEP, VARIABLES, unique
from tests.support.waiting import wait_for

LOOPS = "{% for x in items %}{% for y in items %}{% endfor %}{% endfor %}{{ items | join }}"


def email_of(shared, **fields):
    [message_id] = shared.send(key := shared.new_key("test"), **fields)
    return shared.get(message_id, key)[1]["email"]


def test_a_caller_who_overruns_again_and_again_holds_up_nobody(shared):
    trigger = shared.journey(steps=[STEP | {"html": LOOPS}])["id"]
    hostile, stop = shared.new_key(tenant="hostile"), threading.Event()
    outcomes = []

    def body(count):
        return shared.body(trigger_key=trigger, variables=VARIABLES | {"items": [1] * count})

    def overrun():
        while not stop.is_set():
            outcomes.append(shared.outcome(body(7000), hostile))

    with ThreadPoolExecutor(4) as pool:
        runs = [pool.submit(overrun) for _ in range(4)]
        try:
            while len(outcomes) < 8 and not any(run.done() for run in runs):
                started = time.monotonic()
                assert shared.outcome(shared.body()) == (202, "queued")
                assert time.monotonic() - started < 3
                assert shared.outcome(body(3)) == (202, "queued")
        finally:
            stop.set()
    assert set(outcomes) == {(422, "template_error")}
    assert shared.outcome(body(3), hostile) == (202, "queued")


@pytest.mark.parametrize("html", ["{{ a | replace('x', a) }}", "{{ absent }}"])
def test_refused_requests_leave_no_memory_behind(shared, html):
    trigger = shared.journey(steps=[STEP | {"html": html}])["id"]
    sender = psutil.Process(shared.deployment.process("sender").pid)
    before = sender.memory_info().rss
    for _ in range(100):
        variables = VARIABLES | {"a": unique() + "x" * 250_000}
        assert shared.post(shared.body(trigger_key=trigger, variables=variables))[0] == 422
    assert sender.memory_info().rss - before < 20e6


def test_mail_rendered_in_a_process_is_sent_once_and_its_duplicate_is_not_rendered(shared):
    journey = shared.journey(steps=[STEP | {"html": "{{ items | join('-') }}"}])
    body = shared.body(trigger_key=journey["id"], variables=VARIABLES | {"items": [1] * 7000})
    with ThreadPoolExecutor(4) as pool:
        outcomes = sorted(pool.map(shared.outcome, [body] * 4))
    assert outcomes == [(202, "duplicate")] * 3 + [(202, "queued")]
    [email] = wait_for(lambda: shared.mail(body["to"]))
    assert email["html"] == "-".join("1" * 7000)
    shared.journey(journey, steps=[STEP | {"html": LOOPS}])
    assert shared.outcome(body) == (202, "duplicate")


def test_a_junk_key_is_refused_before_its_body_and_without_the_writer(shared):
    head = "POST /api/transactional/send HTTP/1.1\r\nHost: x\r\nContent-Length: 9999\r\n"
    with closing(connect(shared.deployment.settings)) as db, ThreadPoolExecutor(1) as pool:
        with changing_rules(db):
            waiting = pool.submit(shared.outcome, shared.body())
            with socket.create_connection(("127.0.0.1", shared.http.base_url.port), 5) as caller:
                caller.sendall(f"{head}Authorization: Bearer junk\r\n\r\n".encode())
                assert caller.recv(12) == b"HTTP/1.1 401"
        assert waiting.result() == (202, "queued")


def test_a_key_works_and_stops_working_at_once(shared):
    secret = unique()
    assert shared.outcome(shared.body(), secret) == (401, "unauthorized")
    [message_id] = shared.send(shared.new_key(secret=secret))
    revoke_key(shared.db, secret)
    assert shared.get(message_id, secret)[0] == 401
    assert shared.outcome(shared.body(), secret) == (401, "unauthorized")


def test_each_clients_spelling_is_the_same_request(shared):
    trigger = shared.journey(steps=[{"subject": "Hi", "text": "Hi"}])["id"]
    key, to = time.time_ns(), f"{unique()}@mail.example"
    tags = {"n": "7", "paid": "true"}
    body = {"trigger_key": trigger, "to": to, "idempotency_key": str(key), "tags": tags}
    assert shared.outcome(body | {"variables": []}) == (202, "queued")
    for spelling in (
        body | {"variables": None, "tenant": None, "cc": None},
        body | {"tenant": "", "to": [to], "idempotency_key": key},
        body | {"tags": {"n": 7, "paid": True, "plan": None}},
        {"triggerKey": trigger, "To": to, "IdempotencyKey": str(key), "Tags": tags},
        json.dumps(body).encode("utf-8-sig"),
        json.dumps(body).encode("utf-16"),
    ):
        assert shared.outcome(spelling) == (202, "duplicate"), spelling
    for in_body in (None, "", str(key)):
        answer = shared.post(body | {"idempotency_key": in_body}, **{"idempotency-key": f'"{key}"'})
        assert answer[1]["status"] == "duplicate"
    for wrong in ({"variables": [1]}, {"triggerKey": "other"}, {"copy": to}):
        assert shared.outcome(body | wrong) == (422, "invalid_request")
    assert shared.outcome(body | {"to": [to, to]}) == (422, "invalid_recipient")


@pytest.mark.parametrize("to", ["kim@bücher.example", "josé@x.example", "\u200ba@x.example"])
@pytest.mark.parametrize("quote", ["", '"'])
def test_a_key_that_the_first_release_stored_stays_a_duplicate(shared, to, quote):
    key = f"{quote}{unique()}{quote}"
    payload = json.dumps(["gone", to, {}, {}], ensure_ascii=False, separators=(",", ":"))
    stored = Send(hashlib.sha256(payload.encode()).digest(), "queued", ["stm_old_1"])
    claim_sends(shared.db, {(key, "live", ""): stored})
    body = {"trigger_key": "gone", "to": f"Kim <{to.upper()}>"}
    status, answer = shared.post(body, **{"idempotency-key": key})
    assert (status, answer["status"], answer["message_ids"]) == (202, "duplicate", ["stm_old_1"])


def test_a_recipient_leaves_as_resend_takes_it(shared):
    to = "Kim <\u200bkim@bücher.example>"
    assert email_of(shared, to=to)["to"] == ["Kim <kim@xn--bcher-kva.example>"]
    shared.post(body := shared.body(to=to))
    assert shared.outcome(body | {"to": "kim@xn--bcher-kva.example"}) == (202, "duplicate")
    assert shared.outcome(shared.body(to="josé@x.example")) == (422, "invalid_recipient")


def test_from_and_reply_to_are_rendered(shared):
    fields = {"from": "{{ name }} via Acme <a@acme.example>", "reply_to": "{{ email }}"}
    trigger, to = shared.journey(**fields)["id"], f"{unique()}@mail.example"
    variables = VARIABLES | {"name": 'Ek, "Ida" <e@x.example>', "email": "ida@x.example"}
    shared.send(trigger_key=trigger, to=to, variables=variables)
    [email] = wait_for(lambda: shared.mail(to))
    assert email["from"] == r'"Ek, \"Ida\" <e@x.example> via Acme" <a@acme.example>'
    assert email["reply_to"] == ["ida@x.example"]
    assert shared.outcome(shared.body(trigger_key=trigger)) == (422, "missing_variable")


def test_no_send_slips_in_for_a_removed_tenant(shared):
    earlier = shared.body(tenant="gone")
    assert shared.outcome(earlier) == (202, "queued")
    blocked = "SELECT 1 FROM pg_stat_activity WHERE %s = ANY(pg_blocking_pids(pid))"
    with closing(connect(shared.deployment.settings)) as db, ThreadPoolExecutor(1) as pool:
        with changing_rules(db):
            racing = pool.submit(shared.outcome, shared.body(tenant="gone"))
            wait_for(lambda: shared.db.execute(blocked, [db.info.backend_pid]).fetchone())
            tenants.save(db, tenants.Tenant("gone", "avro", removed=True))
        assert racing.result() == (403, "tenant_removed")
        assert shared.outcome(earlier) == (202, "duplicate")
        with changing_rules(db):
            tenants.save(db, tenants.Tenant("gone", "avro"))
    shared.send(tenant="gone")


def test_nor_under_a_name_that_was_merged_into_it(shared):
    with changing_rules(shared.db):
        merges.save(shared.db, "lefft", Merge("left", datetime.now(UTC)))
        tenants.save(shared.db, tenants.Tenant("left", "avro", removed=True))
    assert shared.outcome(shared.body(tenant="lefft")) == (403, "tenant_removed")


def test_a_send_does_not_wait_for_a_change_that_is_calling_kafka(shared):
    with closing(connect(shared.deployment.settings)) as db, pausing_router(db):
        shared.journey()
        assert shared.outcome(shared.body()) == (202, "queued")


def test_a_test_key_learns_only_of_its_own_tenants_bounces(shared):
    ids = shared.send(tenant="acme", to=(to := f"{unique()}@mail.example"))
    shared.await_state(ids, "sent")
    bounce = suppressions.Update(to, datetime.now(UTC), "bounce", shared.get(ids[0])[1]["email_id"])
    suppressions.record(shared.db, [bounce])
    suppressions.set_by_hand(shared.db, [imported := f"{unique()}@mail.example"], "complaint")

    def seen(address, tenant):
        _, answer = shared.post(
            shared.body(to=address), key := shared.new_key("test", tenant=tenant)
        )
        message = shared.get(answer["message_ids"][0], key)[1]
        return answer["status"], message["state"], message["reason"]

    assert seen(to, "acme") == ("suppressed", "suppressed", "bounce")
    assert seen(imported, None) == ("suppressed", "suppressed", "complaint")
    for address, tenant in ((to, "globex"), (to, None), (imported, "globex")):
        assert seen(address, tenant) == ("queued", "recorded", None)
    assert shared.outcome(shared.body(to=to, tenant="globex")) == (202, "suppressed")


@pytest.mark.parametrize(
    ("api_url", "mode", "code"),
    [
        ("https://api.resend.com", "live", "invalid_recipient"),
        ("https://api.resend.com", "test", "journey_not_found"),
        ("http://127.0.0.1:9", "live", "journey_not_found"),
    ],
)
def test_example_com_is_refused_only_where_resend_would_get_it(stores, api_url, mode, code):
    """Deciding calls nobody. A recipient that passes gets as far as the unknown journey."""
    settings = Settings.parse(stores.deployment.variables | {"RESEND_API_URL": api_url})
    digest = digest_of(create_key(stores.db, mode)[1])
    body = json.dumps({"trigger_key": "none", "to": "Ida <ida@Example.com>"}).encode()
    [refusal] = Intake(settings, lambda: None).decide(stores.db, [Submission(digest, body, "k")])
    assert refusal.code == code
