import base64
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from confluent_kafka.admin import ConfigResource

from sendtrail.domain.archive import store
from sendtrail.infra.database import connect
from sendtrail.infra.kafka.raw import RawEvent
from sendtrail.infra.migrations import migrate
from sendtrail.operations.init import initialise
from tests.support.command import run_command
from tests.support.deployment import SENDTRAIL, Deployment
from tests.support.webhooks import email_event, webhook

OLD = email_event("sent", email_id="e-1")
NEW = email_event("bounced", email_id="e-1", to=["\x1b[2J[bold]x@example.com"])
OTHER = email_event("sent", tenant="Globex Inc")
BROKEN = webhook(b"\xff\x1b")


@pytest.fixture(scope="module")
def filled(servers, tmp_path_factory):
    with closing(Deployment(servers, tmp_path_factory.mktemp("filled")).init()) as deployment:
        deployment.produce([OLD], received_at=datetime.now(UTC) - timedelta(hours=3), partition=0)
        deployment.produce([NEW, OTHER, BROKEN], partition=0)
        deployment.start("archiver", "router", "gap-monitor")
        deployment.settle()
        yield deployment


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ([], [BROKEN, OTHER, NEW, OLD]),
        (["--limit", "1"], [BROKEN]),
        (["--tenant", "Globex Inc"], [OTHER]),
        (["--tenant", "' OR true --"], []),
        (["--type", "email.sent", "--email-id", "e-1"], [OLD]),
        (["--tenant", "acme", "--since", "2h"], [NEW]),
        (["--since", "2020-01-31", "--until", "2h"], [OLD]),
    ],
)
def test_events_list_filters(filled, filters, expected):
    listed = filled.report("events", "list", *filters)
    assert [event["event_id"] for event in listed] == [hook.event_id for hook in expected]


def test_events_show_gives_the_view_and_the_very_bytes(filled):
    [event] = filled.report("events", "show", OLD.event_id)
    assert list(event) == [
        *("event_id", "type", "created_at", "received_at", "source", "tenant", "email_id"),
        *("recipients", "tags", "subject", "body"),
    ]
    assert (event["source"], event["tags"]) == ("webhook", {"tenant_id": "acme"})
    assert event["body"].encode() == OLD.body
    assert filled.run("events", "show", BROKEN.event_id, "--raw").stdout == BROKEN.body
    [broken] = filled.report("events", "show", BROKEN.event_id)
    assert (broken["type"], base64.b64decode(broken["body_base64"])) == (None, BROKEN.body)


@pytest.mark.parametrize(
    "arguments", [["events", "list"], ["events", "show", BROKEN.event_id], ["tail", "--stored"]]
)
def test_text_from_events_cannot_drive_a_terminal(filled, arguments):
    printed = filled.run(*arguments).stdout
    assert b"\\x1b" in printed
    assert b"\x1b" not in printed


def test_tail_shows_a_tenants_records_or_the_dead(filled):
    [event] = filled.report("tail", "Globex Inc", "--stored")
    assert (event["event_id"], event["json"].encode()) == (OTHER.event_id, OTHER.body)
    [dead] = filled.report("tail", "--dead", "--from-start", "--limit", "1")
    assert (dead["event_id"], dead["reason"]) == (BROKEN.event_id, "not_utf8")


def test_tail_follows_live_from_now_and_finds_new_tenants(deployment):
    deployment.start("router")
    deployment.produce([email_event()])
    deployment.settle("router")
    with subprocess.Popen(
        [*SENDTRAIL, "tail", "--json", "--limit", "2"],
        env=os.environ | deployment.variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as tail:
        assert tail.stderr.readline().startswith(b"Watching")
        deployment.produce(hooks := [email_event(), email_event(tenant="newcomer")])
        seen = {json.loads(line)["event_id"] for line in tail.stdout}
    assert seen == {hook.event_id for hook in hooks}


@pytest.mark.parametrize(
    ("arguments", "variables", "cause"),
    [
        (["events", "show", "msg_none"], {}, "no event 'msg_none'"),
        (["events", "list", "--since", "01/02/2027"], {}, "neither a time"),
        (["events", "list"], {"SENDTRAIL_DATABASE_URL": ""}, "Set SENDTRAIL_DATABASE_URL"),
        (["tail", "nobody", "--stored"], {}, "no such topic"),
        (["events", "list", "--tenant", b"\xff"], {}, "not text"),
        (["tail"], {"SENDTRAIL_KAFKA_LINGERING": "1"}, "lingering"),
        (["simulate"], {}, "This installation is live"),
        (["simulate"], {"RESEND_WEBHOOK_SECRET": None}, "This installation is live"),
    ],
)
def test_a_failure_names_its_cause(filled, arguments, variables, cause):
    given = {k: v for k, v in (filled.variables | variables).items() if v is not None}
    result = run_command(arguments, given)
    assert result.returncode != 0
    assert cause in result.stderr.decode()
    assert b"Traceback" not in result.stderr


def test_init_is_safe_at_once_and_again(blank):
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(initialise, [blank.settings] * 6))
    applied = [name for result in results for name in result.migrations_applied]
    assert applied == sorted(set(applied)) != []
    [again] = blank.report("init")
    assert (again["mode"], again["migrations_applied"], again["topics_made"]) == ("live", [], [])


def test_large_bodies_stored_before_and_after_the_change_of_compression_read_alike(deployment):
    def archive(hook):
        with connect(deployment.settings) as db:
            store.add(db, [RawEvent(hook.event_id, hook.body, datetime.now(UTC))])
        return hook

    deployment.sql("ALTER TABLE sendtrail.archive ALTER body SET COMPRESSION default")
    deployment.sql("DELETE FROM sendtrail.migrations WHERE version = 12")
    old = archive(webhook(b"old " * 50_000))
    deployment.init()
    new = archive(webhook(b"new " * 50_000))
    assert deployment.archived() == {hook.event_id: hook.body for hook in (old, new)}
    methods = deployment.sql("SELECT event_id, pg_column_compression(body) FROM sendtrail.archive")
    assert dict(methods) == {old.event_id: "pglz", new.event_id: "lz4"}


def test_the_raw_topic_is_compacted_but_not_for_a_week(filled):
    [described] = filled.admin.describe_configs(
        [ConfigResource("topic", filled.topics.raw)]
    ).values()
    config = {name: entry.value for name, entry in described.result().items()}
    assert config["cleanup.policy"] == "compact,delete"
    assert int(config["min.compaction.lag.ms"]) == 7 * 86_400_000
    assert int(config["retention.ms"]) == 14 * 86_400_000


def test_init_refuses_a_topic_that_is_too_small_for_the_largest_event(blank):
    blank.make_topic(blank.topics.unrouted)
    assert b"Raise its max.message.bytes" in blank.run("init").stderr


def test_init_refuses_a_real_secret_on_a_sandboxs_database(blank):
    migrate(blank.settings)
    blank.sql("UPDATE sendtrail.installation SET mode = 'sandbox'")
    result = blank.run("init")
    assert result.returncode == 1
    assert b"is a sandbox's" in result.stderr


def test_status_fails_while_a_consumer_is_not_running(deployment):
    result = deployment.run("status", "--json")
    status = json.loads(result.stdout)
    assert (result.returncode, status["ready"], len(status["problems"])) == (1, False, 3)
    assert "database_url" not in status
