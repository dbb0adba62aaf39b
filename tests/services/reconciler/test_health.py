"""`status`, `doctor` and the console judge alike, and never call well what was not checked."""

import json
import shutil
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from sendtrail.domain.access.sign_ins import issue_link
from sendtrail.domain.health.checks import check_disks, judge_disk
from sendtrail.domain.health.services import PIPELINE
from sendtrail.domain.health.webhook import check_gateway, check_silence, last_arrival
from sendtrail.domain.recovery.probing import Probe, probe
from sendtrail.infra.database import connect
from sendtrail.infra.disks import STORES, Disk
from sendtrail.infra.service import console_url, webhook_url
from sendtrail.infra.settings import Settings
from sendtrail.sandbox.model import new_secret
from sendtrail_reconciler.metrics import Readings
from tests.support.console import Visitor
from tests.support.deployment import Deployment
from tests.support.receiver import receiving
from tests.support.waiting import wait_for
from tests.support.webhooks import SECRET

GIB = 2**30


def faults(findings):
    """The disk is left out, since it is that of whoever runs the tests."""
    return {
        (finding["check"], finding["result"])
        for finding in findings
        if finding["result"] != "ok" and finding["check"] not in ("disk", "clock", "isolation")
    }


def status(deployment):
    result = deployment.run("status", "--json")
    report = json.loads(result.stdout)
    assert result.returncode == (not report["ready"]) == bool(report["problems"])
    return faults(report["health"])


def doctor(deployment):
    result = deployment.run("doctor", "--json")
    findings = [json.loads(line) for line in result.stdout.splitlines()]
    assert result.returncode == any(finding["result"] == "failed" for finding in findings)
    return faults(findings)


def test_with_no_service_running_nothing_is_called_well(deployment, resend):
    unchecked = {(check, "unknown") for check in ("arrivals", "gaps", "reputation")}
    unchecked.add(("recovery", "warning"))
    with receiving(lambda *_: 403) as proxy:
        resend.ours.url = proxy
        assert doctor(deployment) == {("services", "failed"), ("gateway", "failed"), *unchecked}
    unchecked |= {("gateway", "unknown"), ("webhook", "unknown")}
    assert status(deployment) == {("services", "failed"), *unchecked}


@pytest.mark.parametrize("answer", [200, 301, 400, 502, 0])
def test_only_the_gateways_own_answer_passes_the_probe(answer):
    with receiving(lambda *_: answer, b"ok") as url:
        first = probe(url, None)
        assert first.error
        assert probe(url, first).failing_since == first.at


@pytest.mark.parametrize(
    ("probed", "failing", "arrived", "result"),
    [
        (1, None, None, "ok"),
        (1, 5, 10, "failed"),
        (1, 900, 10, "ok"),  # Only Resend gets through.
        (1, 900, 300, "unknown"),
        (90, None, 300, "unknown"),
        (90, 100, 10, "ok"),
    ],
)
def test_the_gateway_is_judged_by_its_probe_and_by_arrivals(probed, failing, arrived, result):
    probed, failing, arrived = (
        ago and datetime.now(UTC) - timedelta(seconds=ago) for ago in (probed, failing, arrived)
    )
    last = Probe("address", probed, failing and "refused", failing)
    assert check_gateway(last, arrived).result == result


@pytest.mark.slow
def test_each_fault_shows_alike_in_status_doctor_and_the_console(deployment, resend):
    deployment.configure(SENDTRAIL_MAX_TENANTS="1")
    deployment.start("gateway", *PIPELINE, "reconciler", "console")
    with connect(deployment.settings) as db:
        link = issue_link(db, deployment.settings, "ada", "viewer")
    visitor = Visitor(console_url(deployment.settings), link)

    def expect(found, words):
        wait_for(lambda: status(deployment) == found)
        assert doctor(deployment) == found
        assert words in deployment.run("status").stdout.decode()
        assert words in (page := visitor.get("/").text)
        assert "Nothing is wrong" not in page  # At best, the disks cannot be seen.

    resend.emails(1)
    expect(set(), f"That covers only webhook {resend.ours.id}.")

    deployment.stop("gateway")
    lost = resend.emails(1)
    wait_for(lambda: {event.id for event in lost} <= deployment.archived().keys())
    expect({("gateway", "failed")}, f"does not answer at {webhook_url(deployment.settings)}")
    deployment.start("gateway")

    resend.ours.status = "disabled"
    expect({("webhook", "failed")}, "Our webhook is disabled")
    resend.ours.status = "enabled"

    deployment.stop("reconciler")
    deployment.configure(RESEND_WEBHOOK_SECRET=f"{SECRET} {new_secret()}")
    deployment.start("reconciler")
    expect({("secret", "warning")}, "never checked for losses")

    resend.play("sent", "delivered", email=resend.new_email("newcomer"))
    at_the_cap = {("secret", "warning"), ("routing", "failed"), ("routing", "warning")}
    expect(at_the_cap, "the cap on tenants is reached")


@pytest.fixture(scope="module")
def idle(servers, tmp_path_factory):
    with closing(Deployment.installed(servers, tmp_path_factory.mktemp("idle"))) as deployment:
        deployment.sql("INSERT INTO sendtrail.watermarks VALUES ('archiver', now())")
        yield deployment


# Each run of events is its source, its start and end in minutes ago, and its events a minute.
@pytest.mark.parametrize(
    ("runs", "days_old", "result"),
    [
        ([], 2, "unknown"),
        ([("webhook", 64, 4, 70)], 2, "ok"),
        ([("webhook", 66, 6, 70)], 2, "failed"),
        ([("webhook", 160, 100, 70), ("backfill", 1, 0, 5)], 2, "failed"),
        ([("webhook", 21, 6, 200)], 2, "ok"),  # one large send
        ([("webhook", 20, 10, 1), ("fetched", 1, 0, 2)], 2, "failed"),
        ([("webhook", 900, 480, 1)], 2, "ok"),  # a quiet site's night
        ([("webhook", 1470, 990, 1)], 2, "ok"),  # a morning that starts half an hour late
        ([("webhook", 1600, 70, 1)], 2, "failed"),
        ([("webhook", 1600, 70, 1)], 9, "ok"),  # as silent a week ago
        ([("webhook", 10200, 10000, 1), ("webhook", 1600, 70, 1)], 9, "failed"),
        ([("webhook", 1600, 1500, 1)], 2, "warning"),
    ],
)
def test_silence_is_judged_by_what_is_usual(idle, runs, days_old, result):
    with connect(idle.settings) as db:
        db.execute("TRUNCATE sendtrail.archive; UPDATE sendtrail.watermarks SET watermark = now()")
        age = timedelta(days=days_old)
        db.execute("UPDATE sendtrail.installation SET installed_at = now() - %s", [age])
        for source, *minutes, rate in runs:
            db.execute(
                """
                INSERT INTO sendtrail.archive
                    (event_id, source, created_at, received_at, recipients, tags, body)
                SELECT gen_random_uuid(), %s, at, at, '{}', '{}', ''
                FROM generate_series(now() - %s, now() - %s, %s) AS at
                """,
                [source, *(timedelta(minutes=m) for m in (*minutes, 1 / rate))],
            )
        assert check_silence(db, last_arrival(db)).result == result


@pytest.mark.parametrize(
    ("size", "free", "result"),
    [
        (100, 16, "ok"),
        (100, 14, "warning"),
        (100, 2, "warning"),
        (100, 0.9, "failed"),
        (1, 0.5, "ok"),
    ],
)
def test_a_disk_is_judged_by_what_is_free(size, free, result):
    assert judge_disk("Kafka", Disk(Path(), 0, size * GIB, free * GIB)).result == result


def test_a_disk_that_cannot_be_seen_is_unknown_and_has_no_metric(tmp_path):
    for store in STORES:
        (tmp_path / "live" / store).mkdir(parents=True)
    # As `up` starts a service, after the database has moved elsewhere. Nothing connects.
    settings = Settings.parse(
        {
            "SENDTRAIL_DATA_DIR": str(tmp_path),
            "SENDTRAIL_KAFKA_BOOTSTRAP_SERVERS": "127.0.0.1:8720",
            "SENDTRAIL_DATABASE_URL": "postgresql://db.example/sendtrail",
        }
    )
    seen, unseen = check_disks(settings)
    assert ("of Kafka has" in seen.detail, seen.result != "unknown") == (True, True)
    assert ("of Postgres cannot" in unseen.detail, unseen.result) == (True, "unknown")
    [free] = [m for m in Readings(settings).collect() if m.name == "sendtrail_disk_free_bytes"]
    assert {sample.labels["store"]: sample.value for sample in free.samples} == {
        "kafka": pytest.approx(shutil.disk_usage(tmp_path).free, abs=GIB)
    }

    [both] = check_disks(Settings.parse({"SENDTRAIL_DISK_PATH": str(tmp_path)}))
    assert "of Kafka and Postgres has" in both.detail
    [mistyped] = check_disks(Settings.parse({"SENDTRAIL_DISK_PATH": str(tmp_path / "nowhere")}))
    assert mistyped.result == "unknown"
