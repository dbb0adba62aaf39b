import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.webhooks import email_event

EXAMPLE = Path(__file__).parents[2] / "examples/typescript"
MISTAKES = """
import createClient from "openapi-fetch";
import type { paths } from "./sendtrail.js";

const api = createClient<paths>();
// @ts-expect-error: a tenant needs a name
await api.POST("/api/v1/tenants", { body: { format: "json" } });
const { data } = await api.GET("/api/v1/events", { params: { query: { limit: 1 } } });
// @ts-expect-error: the field is event_id
data?.data[0].eventId;
"""


@pytest.mark.slow
def test_a_client_generated_from_the_openapi_file_type_checks_and_works(api, deployment, tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "app", ignore=lambda *_: ["node_modules"])
    (folder / "mistakes.ts").write_text(MISTAKES)
    environment = os.environ | {"SENDTRAIL_URL": api.url, "SENDTRAIL_KEY": api.new_key()}

    def npm(*arguments):
        command = ["npm", "--loglevel=error", *arguments]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def run(*arguments):
        return npm("start", "--silent", "--", "acme", *arguments).splitlines()

    npm("install", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund")
    npm("run", "generate")
    npm("run", "build")
    topic, cursor = run()
    assert topic == f"topic {deployment.topics.of_tenant('acme')}"

    deployment.start("archiver", "router")
    sent, delivered = (email_event(kind, email_id="e1") for kind in ("sent", "delivered"))
    deployment.ingest([sent, email_event(tenant="globex"), delivered, sent])
    _, *events, cursor, outcomes = run(cursor.split()[1])
    assert events == [
        f"event {sent.event_id} email.sent ida@example.com",
        f"event {delivered.event_id} email.delivered ida@example.com",
    ]
    assert outcomes == 'outcomes {"ida@example.com":"email.delivered"}'
    assert run(cursor.split()[1]) == [topic, cursor]
