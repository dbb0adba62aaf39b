"""One stack for all these tests, started from compose.yaml."""

import json
import math
from contextlib import closing

import httpx
import pytest
from confluent_kafka import Consumer, KafkaError
from confluent_kafka.admin import ConfigResource

from sendtrail.domain.events.formats import decode_record
from sendtrail.domain.health.services import SERVICES
from sendtrail.infra.service import WEBHOOK_PATH
from sendtrail.infra.settings import Settings
from tests.deploy.compose import Compose
from tests.deploy.dashboards import QUERIES
from tests.support.deployment import Observer
from tests.support.monitoring import query
from tests.support.receiver import receiving
from tests.support.resend import KEY, Resend
from tests.support.sender import Application
from tests.support.waiting import wait_for
from tests.support.webhooks import SECRET

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600), pytest.mark.xdist_group("servers")]


@pytest.fixture(scope="module")
def resend():
    with closing(Resend()) as stand_in:
        yield stand_in


@pytest.fixture(scope="module")
def compose(tmp_path_factory, resend):
    settings = {
        "RESEND_API_URL": resend.url,
        "SENDTRAIL_GAP_SLO": "1s",
        "SENDTRAIL_RECONCILE_INTERVAL": "1s",
        "SENDTRAIL_RECONCILE_PATIENCE": "1s",
        "SENDTRAIL_REPUTATION_MIN_EMAILS": "10",
        "SENDTRAIL_RESEND_RATE": "1000",
    }
    secrets = {"RESEND_WEBHOOK_SECRET": SECRET, "RESEND_API_KEY": KEY}
    stack = Compose(tmp_path_factory.mktemp("compose"), secrets, settings)
    with receiving(lambda *_: None) as pager, closing(stack.host):
        stack.host.lead(5001, to=httpx.URL(pager).port)  # Alertmanager's receivers
        resend.add_webhook(f"http://{stack.host.address(8700)}{WEBHOOK_PATH}", secret=SECRET)
        stack.up()
        yield stack


@pytest.fixture(scope="module")
def observer(compose):
    return Observer(Settings.parse(compose.host.program(compose.container("cli")).environment))


def report(compose, *arguments):
    result = compose.cli(*arguments, "--json")
    assert result.returncode == 0, result.stderr + result.stdout
    return [json.loads(line) for line in result.stdout.splitlines()]


def first_record(handover, topic):
    with closing(Consumer(handover["kafka"])) as consumer:
        consumer.subscribe([topic])
        record = consumer.poll(60)
    assert record is not None, f"nothing came on {topic}"
    return record


def test_a_tenant_on_the_host_reads_its_webhook_and_nothing_else(compose, resend, observer):
    [handover] = report(compose, "tenants", "add", "shop")
    assert handover["kafka"]["bootstrap.servers"] == compose.host.address(8720)
    sent, _ = resend.play("sent", "delivered", email=resend.new_email("shop"))
    event = decode_record(first_record(handover, handover["topic"]))
    assert event.email_id == json.loads(sent.delivery.body)["data"]["email_id"]
    refusal = first_record(handover, observer.topics.raw).error()
    assert refusal.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED


def test_doctor_finds_nothing_wrong(compose):
    # On a busy machine a slow answer can pass for a clock that is off. The disk is the machine's,
    # and gaps are those of the other tests.
    def wrong():
        findings = map(json.loads, compose.cli("doctor", "--json").stdout.splitlines())
        judged = [f for f in findings if f["check"] not in ("clock", "disk", "gaps")]
        assert judged
        return [finding for finding in judged if finding["result"] != "ok"]

    wait_for(lambda: not (found := wrong()) or print(found))  # for the reconciler's first pass


def test_kafka_flushes_each_write(observer):
    topic = ConfigResource("topic", observer.topics.raw)
    config = observer.cluster.admin.describe_configs([topic])[topic].result()
    assert config["flush.messages"].value == "1"


def test_an_email_is_sent_and_the_consoles_link_signs_in(compose, resend, observer):
    with closing(Application(observer, resend)) as application:
        [message] = application.send()
        wait_for(lambda: message in application.sent_ids())
    [sign_in] = report(compose, "sign-ins", "add", "ida", "--role", "viewer")
    assert sign_in["link"].startswith(f"http://{compose.host.address(8702)}/")
    with httpx.Client(follow_redirects=True, timeout=30) as browser:
        assert "Overview" in browser.get(sign_in["link"]).raise_for_status().text


# The test's traffic moves these, so for them a series of zeros is no data.
DRIVEN = {
    *(f"pipeline: {title}: A" for title in ("Replicas running", "Accepted", "Archived", "Routed")),
    *(f"deliverability: {title}: A" for title in ("Events", "Bounce rate")),
}


def test_every_panel_has_data_and_an_alert_reaches_alertmanager(compose, resend):
    def ask(expression):
        windows = expression.replace("$__rate_interval", "10m")
        return [float(row["value"][1]) for row in query(compose.host.address(9090), windows)]

    def without_data():
        return [
            panel
            for panel, expression in QUERIES.items()
            if not ((values := ask(expression)) and all(map(math.isfinite, values)))
            or (panel in DRIVEN and not any(values))
        ]

    assert QUERIES.keys() >= DRIVEN
    # A counter's rise shows only after a first scrape.
    wait_for(lambda: ask('count(up{job="sendtrail"} == 1)') == [len(SERVICES)])
    resend.emails(3)
    resend.play("sent", "bounced")
    resend.play("sent")
    # Only an offender has series of its own.
    for number, outcome in enumerate([["bounced"]] * 10 + [["delivered", "complained"]] * 3):
        resend.play("sent", *outcome, email=resend.new_email("spam", [f"{number}@mail.example"]))
    try:
        wait_for(lambda: not without_data(), 150)  # Tenants' lag is measured only every 30 s.
    finally:
        print("Without data:", without_data())

    alerts = f"http://{compose.host.address(9093)}/api/v2/alerts"
    wait_for(lambda: "SendtrailGapsOpen" in httpx.get(alerts, timeout=30).text)


def test_after_a_restart_of_kafka_a_tenant_gets_its_events_as_before(compose, resend):
    [handover] = report(compose, "tenants", "add", "mill")
    compose.host.supervisor.stop("kafka")
    assert not compose.is_healthy("kafka")
    assert not compose.is_healthy("gateway")
    compose.host.start(compose.container("kafka"))
    compose.await_health("kafka", "gateway")
    resend.play("sent", "delivered", email=resend.new_email("mill"))
    assert decode_record(first_record(handover, handover["topic"])).tenant == "mill"
