"""The examples, and clients that we did not write, each with only what `tenants add` printed."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import confluent_kafka
import pytest

from sendtrail.local.jars import ensure_jars
from sendtrail.local.prerequisites import find_java
from tests.support.waiting import wait_for
from tests.support.webhooks import email_event

pytestmark = [pytest.mark.slow, pytest.mark.accounts]
ROOT = Path(__file__).parents[2]


def hand_over(deployment, folder, *options):
    """Return a file of the tenant's settings, and the events that its topic has."""
    settings = folder / "acme.settings"
    settings.write_bytes(deployment.run("tenants", "add", "acme", *options).stdout)
    deployment.start("archiver", "router")
    hooks = [email_event("sent", subject="Reçu ✓"), email_event("delivered")]
    deployment.ingest([email_event(tenant="acme-eu"), *hooks, *hooks])
    return settings, hooks


@contextmanager
def running(*command):
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env={"PATH": os.environ["PATH"]}
    ) as client:
        try:
            yield client
        finally:
            client.kill()


def test_kcat_reads_json(deployment, tmp_path):
    settings, hooks = hand_over(deployment, tmp_path, "--format", "json")
    kcat = ["kcat", "-F", settings, "-C", "-e", "-t", deployment.topics.of_tenant("acme")]
    # Debian's librdkafka is older than 2.6.1, the first that can sign in to Kafka 4 with SCRAM.
    newer = Path(confluent_kafka.__file__).parents[1].glob("confluent_kafka.libs/librdkafka*")
    environment = os.environ | {"LD_PRELOAD": " ".join(map(str, newer))}
    events = map(
        json.loads, subprocess.check_output(kcat, timeout=60, env=environment).splitlines()
    )
    assert [(event["event_id"], event["payload"]) for event in events] == [
        (hook.event_id, json.loads(hook.body)) for hook in hooks
    ]


def test_kafkas_java_client_reads_avro(deployment, tmp_path):
    settings, hooks = hand_over(deployment, tmp_path)
    example, schema = ROOT / "examples/java", ROOT / "schemas/sendtrail_schemas/event.avsc"
    java = [
        find_java(),
        "-cp",
        f"{ensure_jars(example / 'pom.xml')}/*",
        example / "Subscriber.java",
    ]
    with running(*java, settings, deployment.topics.of_tenant("acme"), schema) as client:
        assert [client.stdout.readline() for _ in hooks] == [
            f"{hooks[0].event_id} email.sent [ida@example.com]\n",
            f"{hooks[1].event_id} email.delivered [ida@example.com]\n",
        ]


def test_the_example_counts_each_event_once_through_a_crash_and_a_replay(deployment, tmp_path):
    settings, _ = hand_over(deployment, tmp_path, "--json")
    example = [sys.executable, ROOT / "examples/exactly_once.py", settings, tmp_path / "counts.db"]

    def counts():
        with closing(sqlite3.connect(tmp_path / "counts.db")) as db:
            has_table = db.execute("SELECT 1 FROM sqlite_master WHERE name = 'counts'").fetchone()
            return dict(db.execute("SELECT * FROM counts")) if has_table else {}

    with running(*example):
        wait_for(counts)
    deployment.replay("--tenant", "acme")
    deployment.ingest([email_event("opened")])
    with running(*example):
        wait_for(lambda: "email.opened" in counts())
    assert counts() == {"email.sent": 1, "email.delivered": 1, "email.opened": 1}
