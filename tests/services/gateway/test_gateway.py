import asyncio
import gzip
import json
import signal
import socket
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from http.client import HTTPResponse

import psutil
import pytest

from benchmarks.load import http_post
from sendtrail.infra.kafka.clients import MAX_QUEUED_BYTES, make_producer
from sendtrail.infra.kafka.raw import MAX_BODY_BYTES
from sendtrail.infra.settings import Settings
from sendtrail.sandbox.delivery import signed_headers
from sendtrail.sandbox.model import Webhook
from sendtrail_gateway.outcomes import Outcome
from sendtrail_gateway.publisher import Publisher
from sendtrail_gateway.verification import Signature
from tests.support.deployment import Deployment
from tests.support.ports import free_ports
from tests.support.up import still_running
from tests.support.waiting import wait_for
from tests.support.webhooks import SECRET, email_event, post, post_once, request, webhook

OLD_SECRET = "whsec_" + "b2xk" * 8
UNKNOWN_SECRET = "whsec_" + "bm9w" * 8


@pytest.fixture(scope="module")
def gateway(servers, tmp_path_factory):
    """One gateway for the tests that do not disturb it. It is given no database."""
    with closing(Deployment(servers, tmp_path_factory.mktemp("gateway")).init()) as deployment:
        secrets = f"{OLD_SECRET}, {SECRET}"
        deployment.start("gateway", RESEND_WEBHOOK_SECRET=secrets, SENDTRAIL_DATABASE_URL="")
        yield deployment


def stored(deployment):
    return {record.key().decode(): record for record in deployment.records(deployment.topics.raw)}


def begin_post(port, hook, sent_bytes, **headers):
    """Send a webhook's head and the start of its body, and leave the connection open."""
    headers = signed_headers(SECRET, hook) | {"content-length": len(hook.body)} | headers
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    client = socket.create_connection(("127.0.0.1", port), timeout=20)
    client.sendall(f"POST /webhooks/resend HTTP/1.1\r\nhost: x\r\n{head}\r\n".encode())
    client.sendall(hook.body[:sent_bytes])
    return client


def status_on(client):
    return int(client.recv(4096).split()[1])


def workers_of(deployment):
    children = psutil.Process(deployment.process("gateway").pid).children()
    return [child for child in still_running(children) if "spawn_main" in " ".join(child.cmdline())]


@pytest.mark.parametrize(
    "body", [b'{ "a" : 1 }\n', b"", b"\xff\x00", b"x" * MAX_BODY_BYTES], ids=lambda b: str(len(b))
)
def test_a_200_means_kafka_has_the_very_bytes(gateway, body):
    hook = webhook(body)
    headers = signed_headers(SECRET, hook)
    before = datetime.now(UTC)
    assert request(gateway.port, body, headers) == 200
    record = stored(gateway)[hook.event_id]
    kept = {name: value.decode() for name, value in record.headers()}
    assert record.value() == body
    assert before < datetime.fromisoformat(kept.pop("received-at")) < datetime.now(UTC)
    assert kept == {name: headers[name] for name in ("svix-timestamp", "svix-signature")}


@pytest.mark.parametrize(
    ("version", "connection", "stays_open"),
    [("1.1", "", True), ("1.1", "close", False), ("1.0", "", False), ("1.0", "keep-alive", True)],
)
def test_the_200_is_sound_http_and_keeps_the_connection_as_asked(
    gateway, version, connection, stays_open
):
    def answer_on(client):
        hook = email_event()
        headers = signed_headers(SECRET, hook) | {"connection": connection}
        posted = http_post("/webhooks/resend", headers, hook.body)
        client.sendall(posted.replace(b"HTTP/1.1", f"HTTP/{version}".encode(), 1))
        (answer := HTTPResponse(client)).begin()
        assert (answer.status, answer.read()) == (200, b"ok\n")
        assert abs(parsedate_to_datetime(answer.headers["date"]).timestamp() - time.time()) < 30
        return answer

    with socket.create_connection(("127.0.0.1", gateway.port), timeout=20) as client:
        assert answer_on(client).will_close != stays_open
        assert answer_on(client) if stays_open else client.recv(1) == b""


def test_a_burst_of_large_bodies_goes_in_groups_and_its_excess_is_refused(deployment):
    hooks = [webhook(b"%d" % number * 500_000) for number in range(10, 50)]

    async def publish_at_once():
        publish = Publisher(deployment.settings, on_fatal=pytest.fail).publish
        return await asyncio.gather(
            *(publish(hook.body, Signature(hook.event_id, "0", "v1,")) for hook in hooks)
        )

    outcomes = asyncio.run(publish_at_once())
    fitting = MAX_QUEUED_BYTES // len(hooks[0].body)
    assert set(outcomes[:fitting]) == {Outcome.ACCEPTED}
    assert set(outcomes[fitting + 1 :]) == {Outcome.OVERLOADED}
    accepted = [hook for hook, it in zip(hooks, outcomes, strict=True) if it is Outcome.ACCEPTED]
    kept = {event_id: record.value() for event_id, record in stored(deployment).items()}
    assert kept == {hook.event_id: hook.body for hook in accepted}


def test_a_compressed_body_is_not_unpacked(gateway):
    hook = webhook(gzip.compress(b"{}"))
    headers = signed_headers(SECRET, hook) | {"content-encoding": "gzip"}
    assert request(gateway.port, hook.body, headers) == 200
    assert stored(gateway)[hook.event_id].value() == hook.body


def test_any_of_several_secrets_or_signatures_will_do(gateway):
    assert post_once(gateway.port, email_event(), OLD_SECRET) == 200
    hook, now = email_event(), datetime.now(UTC)
    headers = signed_headers(UNKNOWN_SECRET, hook, now)
    headers["svix-signature"] += " " + signed_headers(SECRET, hook, now)["svix-signature"]
    standard = {name.replace("svix", "webhook"): value for name, value in headers.items()}
    assert request(gateway.port, hook.body, standard) == 200


def test_what_resend_did_not_sign_is_refused_and_not_stored(gateway):
    hook = email_event()
    good, now, off = signed_headers(SECRET, hook), datetime.now(UTC), timedelta(minutes=6)
    cases = [
        ("unsigned", {}),
        ("unsigned", good | {"svix-id": ""}),
        ("forged", signed_headers(UNKNOWN_SECRET, hook)),
        ("forged", signed_headers(SECRET, Webhook(hook.event_id, hook.body + b" "))),
        ("forged", good | {"svix-id": "msg_other"}),
        ("forged", good | {"svix-id": b"msg_\xff"}),
        ("forged", good | {"svix-signature": b"v1,\xff"}),
        ("forged", good | {"svix-signature": "v1"}),
        ("forged", good | {"svix-timestamp": "nan"}),
        ("stale", signed_headers(SECRET, hook, now - off)),
        ("stale", signed_headers(SECRET, hook, now + off)),
    ]
    before = stored(gateway).keys()
    for outcome, headers in cases:
        assert request(gateway.port, hook.body, headers) == (400 if outcome == "unsigned" else 401)
    assert stored(gateway).keys() == before
    for outcome, count in Counter(outcome for outcome, _ in cases).items():
        assert gateway.metric("gateway", "gateway_requests_total", outcome=outcome) == count


def test_a_body_over_two_mebibytes_gets_413_however_it_comes(gateway):
    hook = webhook(b"x" * (MAX_BODY_BYTES + 1))
    assert post_once(gateway.port, hook) == 413
    assert request(gateway.port, iter([hook.body]), signed_headers(SECRET, hook)) == 413  # chunked
    with begin_post(gateway.port, hook, 0) as client:
        assert status_on(client) == 413  # without waiting for the body
    assert hook.event_id not in stored(gateway)


def test_it_never_redirects_and_shows_nothing_but_health(gateway):
    hook = email_event()
    headers = signed_headers(SECRET, hook)
    assert request(gateway.port, hook.body, headers, path="/webhooks/resend/?from=resend") == 200
    assert request(gateway.port, hook.body, headers, path="/webhooks//resend") == 404
    assert request(gateway.port, method="GET") == 405
    paths = ["/healthz", "/metrics", "/readyz"]
    assert [request(gateway.port, method="GET", path=path) for path in paths] == [200, 404, 404]


def test_a_client_that_expects_100_gets_it(gateway):
    hook = email_event()
    with begin_post(gateway.port, hook, 0, expect="100-continue") as client:
        assert status_on(client) == 100
        client.sendall(hook.body)
        assert status_on(client) == 200


def test_no_secret_or_address_reaches_the_log(gateway):
    with socket.create_connection(("127.0.0.1", gateway.port)) as client:
        client.sendall(f"POST / HTTP/1.1\r\nida@example.com {SECRET}\r\n\r\n".encode())
        assert status_on(client) == 400
    assert post_once(gateway.port, email_event(), UNKNOWN_SECRET) == 401
    assert [json.loads(line)["event"] for line in gateway.log("gateway").splitlines()] == [
        "listening"
    ]


@pytest.mark.slow
def test_stalled_uploads_hold_bounded_memory_and_time_out(gateway):
    [worker] = workers_of(gateway)
    before = worker.memory_info().rss
    hook = webhook(b"x" * MAX_BODY_BYTES)
    with ExitStack() as open_clients:
        stalled = [
            open_clients.enter_context(begin_post(gateway.port, hook, MAX_BODY_BYTES - 1))
            for _ in range(150)
        ]
        assert post_once(gateway.port, email_event()) == 200
        assert post_once(gateway.port, webhook(b"y" * 500_000)) == 200
        assert worker.memory_info().rss - before < 100 * 2**20  # of the 300 MiB sent
        assert set(map(status_on, stalled)) == {408, 503}


def test_idle_connections_cannot_use_up_the_files(deployment):
    few_files = ["sh", "-c", 'ulimit -n 228 && exec "$0" -m sendtrail "$@"', sys.executable]
    deployment.start("gateway", launcher=few_files)
    with ExitStack() as open_clients:
        for _ in range(400):
            client = socket.create_connection(("127.0.0.1", deployment.port))
            open_clients.enter_context(client).sendall(b"POST /webhooks/resend HTTP/1.1\r\n")
        wait_for(lambda: deployment.metric("gateway", "gateway_evicted_connections_total") > 0)
        assert post_once(deployment.port, email_event()) == 200


@pytest.mark.slow
def test_with_kafka_away_it_answers_503_in_time_and_in_bounded_memory(deployment):
    nowhere = f"127.0.0.1:{free_ports().gateway}"
    deployment.start("gateway", wait=False, SENDTRAIL_KAFKA_BOOTSTRAP_SERVERS=nowhere)
    wait_for(lambda: "listening" in deployment.log("gateway"))
    assert request(deployment.port, method="GET", path="/healthz") == 200
    [worker] = workers_of(deployment)
    before = worker.memory_info().rss

    def timed_post(_):
        started = time.monotonic()
        status = post_once(deployment.port, webhook(b"x" * 2**20))
        return (
            status,
            time.monotonic() - started < 10,
            worker.memory_info().rss - before < 150 * 2**20,
        )

    with ThreadPoolExecutor(50) as pool:
        assert set(pool.map(timed_post, range(400))) == {(503, True, True)}
    for outcome in ("overloaded", "kafka_unavailable"):
        assert deployment.metric("gateway", "gateway_requests_total", outcome=outcome) > 0
    assert not deployment.is_ready("gateway")


def test_workers_counters_add_up_and_survive_a_workers_death(deployment):
    deployment.start("gateway", SENDTRAIL_GATEWAY_WORKERS="2")
    post(deployment.port, [email_event() for _ in range(200)])
    doomed = workers_of(deployment)
    assert len(doomed) == 2
    for worker in doomed:
        worker.kill()
    wait_for(lambda: not still_running(doomed))
    post(deployment.port, [email_event() for _ in range(100)])
    assert deployment.metric("gateway", "gateway_requests_total", outcome="accepted") == 300
    assert deployment.metric("gateway", "gateway_acknowledgement_seconds_count") == 300
    assert len(workers_of(deployment)) == 2


IMPATIENT = """
from sendtrail.cli.main import main
from sendtrail_gateway import service

service._STUCK_SECONDS = 8
main()
"""


@pytest.mark.slow
def test_a_worker_that_hangs_is_replaced(deployment):
    deployment.start("gateway", launcher=[sys.executable, "-c", IMPATIENT])
    [hung] = workers_of(deployment)
    hung.suspend()
    wait_for(lambda: not still_running([hung]))
    post(deployment.port, [email_event()])
    assert "stuck" in deployment.log("gateway")


def test_sigterm_finishes_the_requests_under_way(deployment):
    deployment.start("gateway")
    hook = email_event()

    def port_is_closed():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", deployment.port)) != 0

    with begin_post(deployment.port, hook, 0, expect="100-continue") as client:
        assert status_on(client) == 100
        deployment.signal("gateway", signal.SIGTERM)
        wait_for(port_is_closed)
        client.sendall(hook.body)
        assert status_on(client) == 200
    deployment.await_end("gateway")
    assert hook.event_id in stored(deployment)


def test_a_fatal_producer_error_answers_503_and_asks_for_a_new_worker(deployment):
    # A fenced transaction is the one fatal error that a broker gives on demand.
    settings = Settings.parse(
        deployment.variables | {"SENDTRAIL_KAFKA_TRANSACTIONAL_ID": deployment.name}
    )

    async def publish_while_fenced():
        broken = asyncio.Event()
        publisher = Publisher(settings, on_fatal=broken.set)
        publisher._producer.init_transactions(30)
        publisher._producer.begin_transaction()
        make_producer(settings, defaults={}, required={}).init_transactions(30)
        async with asyncio.timeout(20):
            outcomes = [
                await publisher.publish(b"{}", Signature("id", "0", "v1,")) for _ in range(3)
            ]
            await broken.wait()
        return outcomes

    assert [outcome.status for outcome in asyncio.run(publish_while_fenced())] == [503] * 3


@pytest.mark.parametrize("secret", [None, "", "not base64!"])
def test_it_refuses_to_start_without_a_good_secret(blank, secret):
    del blank.variables["RESEND_WEBHOOK_SECRET"]
    result = blank.run(
        "run", "gateway", **({} if secret is None else {"RESEND_WEBHOOK_SECRET": secret})
    )
    assert result.returncode == 1
    assert "RESEND_WEBHOOK_SECRET" in json.loads(result.stderr)["error"]
