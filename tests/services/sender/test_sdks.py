"""Resend's own SDKs, and large attachments, through a running sender to the stand-in."""

import base64
import hashlib
import json
import os
import random
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import httpx
import psutil
import pytest

from tests.support.sender import an_email, unique
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

COMMANDS = {
    "python": [[sys.executable, "main.py"]],
    "node": [
        ["npm", "install", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund"],
        ["node", "main.js"],
    ],
    "go": [["go", "run", "-mod=mod", "."]],
}
ERRORS = [
    ("ValidationError", "422 validation_error", "Email 1 of the batch"),
    ("MissingRequiredFieldsError", "422 missing_required_field", "Missing `subject`"),
    ("ResendError", "409 invalid_idempotent_request", "a different payload"),
    ("ValidationError", "403 validation_error", "not verified pending.example"),
    ("ValidationError", "401 validation_error", "key is wrong"),
    ("ResendError", "404 not_found", "use Resend itself"),
]


def attached(content):
    return {"size": len(content), "sha256": hashlib.sha256(content).hexdigest()}


@pytest.mark.timeout(400)  # Go may have to compile its whole library first.
@pytest.mark.parametrize("language", COMMANDS)
def test_resends_sdk_works_with_only_the_url_and_the_key_changed(shared, language, tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("sdks") / language, tmp_path / "app")
    to = f"{unique()}@mail.example"
    given = {"RESEND_API_URL": shared.url, "RESEND_BASE_URL": shared.url}
    environment = os.environ | given | {"RESEND_API_KEY": shared.key, "TO": to}
    for command in COMMANDS[language]:
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    seen = json.loads(done.stdout)

    assert seen["sent"] == seen["repeated"] == seen["got"]["id"]
    assert [error["index"] for error in seen["permissive"]["errors"]] == [1]
    ids = [seen["sent"], *(email["id"] for email in seen["strict"] + seen["permissive"]["data"])]
    shared.await_state(ids, "sent")
    mail = {email["tags"][-1]["value"]: email for email in shared.mail(to)}
    assert (len(shared.mail(to)), sorted(mail)) == (5, sorted(ids))
    receipt = mail[seen["sent"]]
    expected = {"to": [to], "cc": ["cc@mail.example"], "bcc": ["bcc@mail.example"]}
    expected |= {"reply_to": ["help@acme.example"], "subject": "Hi", "html": "<p>A &amp; B</p>"}
    assert expected.items() <= receipt.items()
    assert expected.items() <= seen["got"].items()
    assert receipt["headers"] == {"X-Order": "7"}
    assert {"name": "category", "value": "receipt"} in receipt["tags"]
    assert receipt["attachments"] == [{"filename": "receipt.pdf", **attached(b"%PDF")}]

    assert [seen[step]["last_event"] for step in ("scheduled", "canceled")] == [
        "scheduled",
        "canceled",
    ]
    query = "SELECT due_at - created_at FROM sendtrail.messages WHERE id = %s"
    assert shared.db.execute(query, [seen["canceled"]["id"]]).fetchone() >= (timedelta(days=2),)

    for error, (kind, name, cause) in zip(seen["errors"], ERRORS, strict=True):
        assert cause in error  # The Go SDK keeps no more than this.
        assert error.startswith({"python": f"{kind} {name}", "node": name, "go": ""}[language])


def test_a_template_is_resends_to_fill_in_and_an_unknown_one_fails_alone(shared):
    to = f"{unique()}@mail.example"
    batch = [{"to": to, "template": {"id": name}} for name in ("welcome", "absent")]
    known, unknown = (e["id"] for e in shared.call("POST", "/emails/batch", batch)[1]["data"])
    shared.await_state([known], "sent")
    shared.await_state([unknown], "failed", "Template not found")
    lone = shared.send_email(**batch[1], html=None, attachments=[{"content": "AAAA"}])
    shared.await_state([lone], "failed", "Template not found")
    assert [email["subject"] for email in shared.mail(to)] == ["Welcome"]


def test_an_upload_whose_answer_is_lost_is_repeated_and_sent_once(shared):
    to, content = f"{unique()}@mail.example", random.Random(1).randbytes(1_000_000)
    before = shared.resend.requests["POST /emails"]
    shared.resend.switch(lose_answers=1)
    message_id = shared.send_email(to=to, attachments=[{"content": list(content)}])
    wait_for(lambda: shared.resend.requests["POST /emails"] >= before + 2)
    shared.resend.switch(lose_answers=0)
    shared.await_state([message_id], "sent")
    assert [email["attachments"] for email in shared.mail(to)] == [[attached(content)]]


def test_a_body_of_unknown_length_and_the_limits_of_size(shared):
    def post(path, body):
        headers = {"authorization": f"Bearer {shared.key}"}
        return shared.http.post(path, content=iter([json.dumps(body).encode()]), headers=headers)

    for size in (10, 1_000_000):
        assert post("/emails", an_email(html="x" * size)).status_code == 200
    too_much = [{"content": "A" * (20 * 1024 * 1024 + 4)}] * 2
    assert post("/emails", an_email(attachments=too_much)).json()["name"] == "invalid_attachment"
    assert post("/emails/batch", [an_email(attachments=too_much)]).status_code == 413
    assert shared.http.post("/emails", json=an_email()).json()["name"] == "missing_api_key"
    assert "use Resend itself" in shared.call("GET", "/emails")[1]["message"]


@pytest.mark.timeout(400)
def test_twenty_of_the_largest_attachments_at_once_hold_up_nothing_in_bounded_memory(shared):
    to, content = f"{unique()}@mail.example", random.Random(1).randbytes(30 * 1024 * 1024)
    largest = [{"content": base64.b64encode(content).decode()}]
    body = json.dumps(an_email(to=to, attachments=largest)).encode()
    sender = psutil.Process(shared.deployment.process("sender").pid)
    before, most, passed = sender.memory_info().rss, 0, 0

    def post(key):
        parts = (body[start : start + 2**20] for start in range(0, len(body), 2**20))
        headers = {"authorization": f"Bearer {key}", "content-length": str(len(body))}
        answer = httpx.post(f"{shared.url}/emails", content=parts, headers=headers, timeout=300)
        assert answer.status_code == 200, answer.text
        return answer.json()["id"]

    def watch_memory():
        nonlocal most
        while len(shared.mail(to)) < 20 and time.monotonic() < deadline:
            most = max(most, sender.memory_info().rss)
            time.sleep(0.02)

    deadline = time.monotonic() + 300
    with ThreadPoolExecutor(21) as pool:
        watching = pool.submit(watch_memory)
        uploads = [pool.submit(post, key) for key in [shared.new_key() for _ in range(4)] * 5]
        while not watching.done():
            shared.await_state([shared.send_email()], "sent")
            passed += not all(upload.done() for upload in uploads)
    shared.await_state([upload.result() for upload in uploads], "sent")
    assert [email["attachments"] for email in shared.mail(to)] == [[attached(content)]] * 20
    print(f"{(most - before) / 1e6:.0f} MB more at the most; {passed} emails passed the uploads")
    assert most - before < 250e6  # They are 840 MB together.
    assert passed >= 5
