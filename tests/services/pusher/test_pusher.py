"""The pusher as a process, between real Kafka and Postgres and receivers on loopback."""

import json
import shutil
import subprocess
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import resend
import standardwebhooks
import svix.webhooks
from confluent_kafka import OFFSET_END, TopicPartition

from sendtrail.operations import endpoint_attempts as again
from sendtrail.operations import endpoints, erasure, routes, tenant_removal, tenants
from sendtrail.operations.job_kinds import run_here
from tests.support.waiting import wait_for
from tests.support.webhooks import email_body, email_event, webhook

pytestmark = pytest.mark.slow


def ids(hooks):
    return [hook.event_id for hook in hooks]


def finish(shop, job):
    assert run_here(shop.context, job.id, lambda _: None)


def own_events(shop):
    return [e for e in shop.deployment.events_on(shop.topic) if e.source == "pusher"]


def verify_in_python(request, secret):
    svix.webhooks.Webhook(secret).verify(request.body, request.headers)
    standardwebhooks.Webhook(secret).verify(request.body, request.headers)
    headers = {name: request.headers[f"svix-{name}"] for name in ("id", "timestamp", "signature")}
    options = {"payload": request.body.decode(), "headers": headers, "webhook_secret": secret}
    resend.Webhooks.verify(options)


@pytest.mark.parametrize("format", ["avro", "json"])
def test_each_body_arrives_byte_for_byte_and_all_verifiers_accept_it(shop, format, tmp_path):
    tenants.add_tenant(shop.context, tenants.AddTenant(name=shop.name, format=format))
    receiver = shop.endpoint(headers={"Authorization": "Bearer hidden"})
    body = email_body(tenant=shop.name, subject="Grüße 🎉")
    spellings = [json.dumps(body), json.dumps(body, indent=2, ensure_ascii=False) + "\r\n"]
    shop.deployment.produce(hooks := [webhook(text.encode()) for text in spellings])
    receiver.await_all(hooks)
    assert {r.id: r.body for r in receiver.requests} == {h.event_id: h.body for h in hooks}
    assert receiver.requests[0].headers["authorization"] == "Bearer hidden"

    new = shop.ask(endpoints.rotate_secret, receiver, endpoints.RotateSecret).secret
    wait_for(lambda: receiver.await_all(shop.events(1)) or has_two_signatures(receiver))
    signed = [(r, receiver.secret) for r in receiver.requests] + [(receiver.requests[-1], new)]
    for request, secret in signed:
        verify_in_python(request, secret)
    if format == "avro":
        assert verify_in_node(signed, tmp_path) == ["email.sent"] * len(signed)
    log = shop.deployment.log("pusher")
    assert "whsec_" not in log
    assert "hidden" not in log


def has_two_signatures(receiver):
    return receiver.requests[-1].headers["svix-signature"].count("v1,") == 2


def verify_in_node(signed, folder):
    shutil.copy(Path(__file__).with_name("verify.mjs"), folder)
    install = ["npm", "install", "--prefix", folder, "--no-audit", "--ignore-scripts"]
    subprocess.run([*install, "resend", "svix"], check=True, capture_output=True)
    given = [{"secret": s, "payload": r.body.decode(), "headers": r.headers} for r, s in signed]
    options = {"input": json.dumps(given), "capture_output": True, "text": True}
    result = subprocess.run(["node", folder / "verify.mjs"], **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_an_endpoint_gets_what_its_filter_and_its_start_ask_for(shop):
    routes.add_route(shop.context, routes.AddRoute(name=shop.name, types=["email.clicked"]))
    past = shop.events(2) + shop.events(1, "clicked")
    shop.deployment.settle("archiver", "router")
    from_now, from_before = shop.endpoint(), shop.endpoint(since="1h")
    pro = shop.endpoint(types=["email.bounced"], tags=["plan=pro"])
    of_route = shop.endpoint(route=shop.name, since="1h")
    tags = {"tenant_id": shop.name, "plan": "pro"}
    new = shop.events(1, "bounced") + shop.events(1, "clicked", tags=tags)
    new += shop.events(1, "bounced", tags=tags)
    expected = [(from_now, new), (from_before, past + new), (pro, new[2:])]
    for receiver, hooks in [*expected, (of_route, [past[2], new[1]])]:
        receiver.await_all(hooks)
        assert set(receiver.taken()) == set(ids(hooks))


def test_an_event_that_always_fails_holds_up_no_other_and_is_listed_as_failed(shop):
    receiver = shop.endpoint(lambda r: (500, {}, b"No\0pe") if b"poison" in r.body else 204)
    [poison], others = shop.events(1, subject="poison"), shop.events(50)
    receiver.await_all(others)
    [failure] = wait_for(lambda: shop.failures(receiver))
    assert (failure.event_id, failure.state) == (poison.event_id, "retrying")
    first = shop.attempts(receiver, event_id=poison.event_id)[-1]
    assert (first.number, first.status, first.response, first.succeeded) == (1, 500, "Nope", False)

    age = "UPDATE sendtrail.push_queue SET due_at = now(), first_failed_at = %s WHERE event_id = %s"
    long_ago = datetime.now(UTC) - timedelta(days=3)
    wait_for(
        lambda: (
            shop.failures(receiver, state="failed")
            or shop.deployment.sql(age + " AND due_at IS NOT NULL", long_ago, poison.event_id)
        )
    )
    assert shop.details(receiver).failed == 1
    receiver.answer = lambda _: 200
    assert shop.ask(again.resend_failed, receiver).events == 1
    wait_for(lambda: not shop.failures(receiver))
    assert sorted(receiver.taken()) == sorted(ids([poison, *others]))


def test_an_endpoint_that_is_down_or_hangs_costs_little_and_holds_up_no_other(shop):
    down, hanging, sound = shop.endpoint(lambda _: 503), shop.endpoint(), shop.endpoint()
    hanging.answer = hanging.hang
    hooks = shop.events(2000)  # more than an endpoint keeps in memory
    sound.await_all(hooks)
    wait_for(lambda: shop.details(down).state == "failing")
    assert len(down.requests) < 20
    assert len(hanging.requests) < 10
    assert shop.details(down).last_error == "The answer was 503."
    down.answer = lambda _: 200
    down.await_all(hooks)
    assert sorted(down.taken()) == sorted(sound.taken()) == sorted(ids(hooks))
    wait_for(lambda: (now := shop.details(down)).state == "active" and not now.retrying)


def test_retry_after_and_the_rate_limit_are_kept(shop):
    busy = shop.endpoint(lambda _: 200 if busy.requests[1:] else (429, {"Retry-After": 3}, b""))
    limited = shop.endpoint(rate_limit=10)
    hooks = shop.events(1)
    wait_for(lambda: shop.failures(busy) or busy.taken())
    hooks += shop.events(20)
    busy.await_all(hooks)
    limited.await_all(hooks)
    assert busy.requests[1].at - busy.requests[0].at >= 3
    times = wait_for(lambda: (made := shop.attempts(limited))[20:] and made)
    times = sorted(attempt.attempted_at for attempt in times)
    assert times[-1] - times[1] >= timedelta(seconds=1.8)


def test_an_endpoint_that_asks_for_order_gets_it_across_failures(shop):
    receiver = shop.endpoint(
        lambda _: 500 if len(receiver.requests) in (3, 4, 20) else 200, ordered=True
    )
    receiver.await_all(hooks := shop.events(30))
    assert receiver.taken() == ids(hooks)
    assert [request.id for request in receiver.requests[2:5]] == [hooks[2].event_id] * 3


def test_after_a_410_it_gets_all_that_it_missed_though_kafka_has_dropped_it(shop):
    receiver = shop.endpoint(types=["email.*"])
    receiver.await_all(earlier := shop.events(3))
    receiver.answer = lambda _: 410
    refused = shop.events(1)
    [notice] = wait_for(lambda: own_events(shop))
    assert (notice.type, notice.payload["data"]["reason"]) == (
        "sendtrail.endpoint.disabled",
        "gone",
    )
    assert shop.details(receiver).disabled_reason == "gone"

    missed = shop.events(300)
    shop.deployment.settle("archiver", "router")
    [dropped] = shop.deployment.admin.delete_records(
        [TopicPartition(shop.topic, 0, OFFSET_END)]
    ).values()
    dropped.result()
    receiver.answer = lambda _: 200
    shop.ask(endpoints.enable_endpoint, receiver)
    receiver.await_all(refused + missed)
    receiver.await_all(later := shop.events(1))
    assert set(receiver.taken()) == set(ids(earlier + refused + missed + later))
    assert all(receiver.taken().count(event_id) == 1 for event_id in ids(earlier + missed))


def test_the_tenant_is_told_of_a_failing_endpoint_and_days_of_failure_disable_it(shop):
    age = "UPDATE sendtrail.endpoint_progress SET failing_since = now() - %s WHERE endpoint_id = %s"
    with shop.context.db.transaction():  # before the pusher sees them
        lately, for_days = shop.endpoint(lambda _: 500), shop.endpoint(lambda _: 503)
        shop.context.db.execute(age, [timedelta(minutes=2), lately.id])
        shop.context.db.execute(age, [timedelta(days=5), for_days.id])
    shop.events(5)
    told = {(lately.id, "sendtrail.endpoint.failing"), (for_days.id, "sendtrail.endpoint.disabled")}
    wait_for(lambda: told <= {(e.payload["data"]["endpoint_id"], e.type) for e in own_events(shop)})
    assert shop.details(for_days).disabled_reason == "failing"
    assert shop.details(lately).state == "failing"


def test_a_test_event_one_event_and_a_span_can_be_sent(shop):
    receiver = shop.endpoint()
    receiver.await_all(hooks := shop.events(3))
    shop.deployment.settle("archiver")
    test = shop.ask(again.send_test_event, receiver).event_id
    [attempt] = wait_for(lambda: shop.attempts(receiver, event_id=test))
    assert (attempt.type, attempt.status) == ("sendtrail.test", 200)
    shop.ask(again.resend_event, receiver, again.ResendEvent, event_id=hooks[0].event_id)
    wait_for(lambda: len(shop.attempts(receiver)) == 5)
    finish(shop, shop.ask(again.resend_span, receiver, again.ResendSpan, since="1h").job)
    wait_for(lambda: len(shop.attempts(receiver)) == 8)
    assert sorted(receiver.taken()) == sorted([test, hooks[0].event_id, *ids(hooks) * 2])


def test_a_person_who_is_erased_meanwhile_is_not_in_the_backlog(shop):
    receiver = shop.endpoint()
    shop.ask(endpoints.disable_endpoint, receiver)
    shop.events(1, to=["eva@example.com"])
    shared = shop.events(1, to=["eva@example.com", "kim@example.com"])
    shop.deployment.settle("archiver", "router")
    request = erasure.StartErasure(address="eva@example.com")
    finish(shop, erasure.start_erasure(shop.context, request).job)
    shop.ask(endpoints.enable_endpoint, receiver)
    receiver.await_all(shared)
    [request] = receiver.requests
    assert b"eva@" not in request.body


def test_a_rebuilt_topic_is_not_sent_again(shop):
    receiver = shop.endpoint()
    receiver.await_all(earlier := shop.events(3))
    wait_for(lambda: len(shop.attempts(receiver)) == 3)
    finish(shop, tenants.rebuild_tenant(shop.context, tenants.RebuildTenant(name=shop.name)).job)
    shop.deployment.settle("router-replay")
    receiver.await_all(later := shop.events(3))
    assert set(receiver.taken()) == set(ids(earlier + later))
    assert all(receiver.taken().count(event_id) == 1 for event_id in ids(earlier))


def test_removing_a_tenant_stops_its_push_at_once(shop):
    receiver = shop.endpoint(rate_limit=20)
    shop.events(1000)
    wait_for(lambda: receiver.requests)
    tenant_removal.remove_tenant(shop.context, tenant_removal.RemoveTenant(name=shop.name))
    removed_at = datetime.now(UTC)
    held = "SELECT pusher FROM sendtrail.endpoint_progress WHERE endpoint_id = %s"
    wait_for(lambda: shop.deployment.sql(held, receiver.id) == [(None,)])
    attempts = shop.attempts(receiver)
    assert len(attempts) == len(receiver.requests) < 1000
    assert max(attempt.attempted_at for attempt in attempts) < removed_at


def test_a_new_url_and_a_clean_restart_in_mid_backlog_repeat_nothing(shop):
    receiver, moved = shop.endpoint(rate_limit=100), shop.endpoint(types=["none.*"])
    hooks = shop.events(300)
    wait_for(lambda: receiver.requests)
    shop.ask(endpoints.update_endpoint, receiver, endpoints.UpdateEndpoint, url=moved.url)
    wait_for(lambda: moved.requests or len(receiver.requests) == len(hooks))
    shop.deployment.stop("pusher")
    shop.deployment.start("pusher")
    moved.await_all(later := shop.events(1))
    wait_for(lambda: len(receiver.taken() + moved.taken()) > len(hooks))
    assert sorted(receiver.taken() + moved.taken()) == sorted(ids(hooks + later))


def test_replicas_share_the_endpoints_and_kill_9_loses_nothing(shop):
    deployment = shop.deployment
    deployment.start("pusher.second")

    def flaky(request):
        time.sleep(0.01)
        return 500 if int(request.at * 1000) % 25 == 0 else 200

    receivers = [shop.endpoint(flaky, rate_limit=50) for _ in range(20)]
    holders = """
        SELECT count(DISTINCT pusher), count(pusher) FROM sendtrail.endpoint_progress
        WHERE endpoint_id = ANY(%s)
    """
    wait_for(lambda: deployment.sql(holders, [r.id for r in receivers]) == [(2, 20)])
    hooks = [email_event(tenant=shop.name) for _ in range(100)]
    deployment.produce(hooks)
    wait_for(lambda: all(len(receiver.requests) > 10 for receiver in receivers))
    deployment.kill("pusher")
    deployment.kill("pusher.second")
    assert any(len(receiver.taken()) < len(hooks) for receiver in receivers)
    deployment.start("pusher")  # It takes its own at once, and the other's when the lease ends.
    for receiver in receivers:
        receiver.await_all(hooks)
    assert "Traceback" not in deployment.log("pusher") + deployment.log("pusher.second")


def test_it_goes_on_after_postgres_was_away_and_says_that_it_was_behind(shop):
    deployment, receiver = shop.deployment, shop.endpoint()
    with deployment.database_away():
        hooks = shop.events(5)
        wait_for(lambda: deployment.metric("pusher", "pusher_lag_seconds") > 1)
        wait_for(lambda: not deployment.is_ready("pusher"))
    receiver.await_all(hooks)
    wait_for(lambda: deployment.is_ready("pusher"))
