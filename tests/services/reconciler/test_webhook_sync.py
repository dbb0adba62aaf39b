import copy
import json
from datetime import timedelta

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from sendtrail.domain.health.services import PIPELINE
from sendtrail.domain.recovery.subscription import sync_webhook
from sendtrail.errors import SendtrailError
from sendtrail.infra.settings import Settings
from sendtrail.operations.doctor import examine
from sendtrail.operations.doctor.finding import compare_clock
from sendtrail.resend.event_types import ALL_TYPES, LIFECYCLE
from sendtrail.sandbox.model import new_secret, now
from tests.support.waiting import wait_for
from tests.support.webhooks import SAMPLES

URL = "https://hooks.example/webhooks/resend"


def test_the_types_are_resends():
    assert set(ALL_TYPES) == {name for name in SAMPLES if "--" not in name}
    assert len(LIFECYCLE) == 16


def test_the_first_webhook_needs_only_a_key_and_is_not_made_twice(bare_resend):
    settings = Settings.parse(bare_resend.variables)
    foreign = bare_resend.add_webhook("https://other.example/", ["email.sent"], status="disabled")
    before = copy.copy(foreign)
    assert sync_webhook(settings, URL, None, dry_run=True).action == "create"
    assert bare_resend.writes() == set()

    synced = sync_webhook(settings, " https://hooks.example/ ", None, dry_run=False)
    made = bare_resend.account.endpoints.get(synced.id)
    assert (made.url, made.types, made.secret) == (URL, LIFECYCLE, synced.signing_secret)
    with pytest.raises(SendtrailError, match=f"`webhook_id` {made.id}"):
        sync_webhook(settings, URL, None, dry_run=False)
    assert foreign == before

    taken = sync_webhook(settings, URL, foreign.id, dry_run=False)
    assert (taken.signing_secret, taken.former_endpoint) == (foreign.secret, before.url)
    for url in (
        "http://hooks.example",
        "hooks.example",
        "https://",
        "https://a:port/",
        "https://a b",
    ):
        with pytest.raises(SendtrailError, match="is not an address"):
            sync_webhook(settings, url, None, dry_run=True)
    with pytest.raises(SendtrailError, match="no webhook 'nope'"):
        sync_webhook(settings, URL, "nope", dry_run=True)


def test_ours_is_mended_and_keeps_what_else_it_subscribes_to(deployment, resend):
    ours = resend.ours
    resend.add_webhook(URL + "/old")
    ours.types, ours.status = ["contact.created", "email.sent"], "disabled"
    [dry] = deployment.report("webhook", "sync", URL, "--dry-run")
    assert (dry["action"], dry["enables"], len(dry["subscribes_to"])) == ("update", True, 15)
    assert resend.writes() == set()

    result = deployment.run("webhook", "sync", URL)
    assert (result.returncode, result.stdout) == (0, b"")
    assert (ours.url, ours.status) == (URL, "enabled")
    assert sorted(ours.types) == sorted(["contact.created", *LIFECYCLE])
    # No reconciler was running to see the lapse.
    causes = deployment.sql("SELECT cause FROM sendtrail.unprovable ORDER BY 1")
    assert causes == [("disabled",), ("unsubscribed",)]
    assert [hook["ours"] for hook in deployment.report("webhook", "list")] == [False, True]

    ours.secret, ours.types = new_secret(), None
    result = deployment.run("webhook", "sync", URL)
    assert result.stdout.decode() == f"RESEND_WEBHOOK_SECRET={ours.secret}\n"
    assert (ours.types, len(resend.account.endpoints)) == (ALL_TYPES, 2)


def test_a_webhook_that_may_be_the_old_handlers_is_moved_only_by_its_id(deployment, resend):
    resend.ours.url = "https://old.example/api/webhooks/resend"
    with pytest.raises(SendtrailError, match=f"`webhook_id` {resend.ours.id}"):
        sync_webhook(deployment.settings, URL, None, dry_run=False)
    with pytest.raises(SendtrailError, match="no webhook ''"):
        sync_webhook(deployment.settings, URL, "", dry_run=False)
    assert resend.writes() == set()

    resend.ours.secret, resend.ours.status = new_secret(), "disabled"
    sync_webhook(deployment.settings, URL, resend.ours.id, dry_run=False)
    assert [span.cause for span in deployment.completeness().unprovable] == ["disabled"]


def faults(settings):
    findings = [finding for finding in examine(settings) if finding.result in ("warning", "failed")]
    assert all(finding.cure for finding in findings)
    return {finding.check: finding for finding in findings}


@pytest.mark.slow
def test_doctor_finds_each_fault_at_resend_and_its_cure_works(deployment, resend):
    deployment.start("gateway", *PIPELINE)
    deployment.settle()
    result = deployment.run("doctor", "--json")
    checks = {json.loads(line)["check"] for line in result.stdout.splitlines()}
    assert result.returncode == 0, result.stdout
    assert checks >= {"migrations", "topics", "clock", "secret", "webhook", "subscriptions"}

    resend.ours.status, resend.ours.types = "disabled", LIFECYCLE[1:]
    found = faults(deployment.settings)
    assert found.keys() == {"webhook", "subscriptions", "recovery"}
    deployment.report("webhook", *found["webhook"].cure.split()[-2:])
    assert faults(deployment.settings).keys() == {"recovery"}  # No reconciler runs.

    resend.ours.secret = new_secret()
    assert "rotated" in faults(deployment.settings)["secret"].detail
    resend.gate.keys.clear()
    assert faults(deployment.settings)["api key"].result == "failed"


def test_doctor_finds_what_init_has_not_done_and_topics_that_lose_events(blank):
    found = faults(blank.settings)
    assert (found["migrations"].result, found["topics"].result) == ("failed", "failed")
    assert found["api key"].result == "warning"

    blank.init()
    for topic, name, value in [
        (blank.topics.raw, "min.compaction.lag.ms", "0"),
        (blank.topics.raw, "retention.ms", "-1"),
        (blank.topics.dead, "retention.ms", "1000"),
        (blank.topics.unrouted, "cleanup.policy", "compact"),
    ]:
        entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", topic, incremental_configs=[entry])
        blank.admin.incremental_alter_configs([resource])[resource].result()

    def cures():
        return [
            (finding.result, finding.cure.split()[-1])
            for finding in examine(blank.settings)
            if finding.check == "topics" and finding.cure
        ]

    expected = [
        ("warning", "'retention.ms=[1209600000]'"),
        ("failed", "'min.compaction.lag.ms=[604800000]'"),
        ("failed", "'cleanup.policy=[delete]'"),
    ]
    wait_for(lambda: cures() == expected)


@pytest.mark.parametrize(("seconds", "result"), [(0, "ok"), (-15, "warning"), (400, "failed")])
def test_doctor_judges_the_clock(seconds, result):
    assert compare_clock("Resend's", now() + timedelta(seconds=seconds)).result == result
