import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

import sendtrail
from sendtrail.errors import SEND_STATUSES
from tests.support.receiver import receiving
from tests.support.sender import STEP, VARIABLES, unique


def test_the_client_sends_reads_and_raises_typed_errors(shared):
    key, draft = unique(), shared.journey(status="draft")["id"]
    with sendtrail.Client(shared.url, shared.key) as client:

        def send(trigger=shared.trigger, to="ida@mail.example", idempotency_key=key):
            return client.send(trigger, to, VARIABLES, idempotency_key=idempotency_key)

        first = send()
        assert send() == sendtrail.SendResult("duplicate", first.message_ids, "queued")
        assert client.message(first.message_ids[0]).recipient == "ida@mail.example"
        for error, arguments in {
            sendtrail.IdempotencyConflictError: {"to": "bo@mail.example"},
            sendtrail.InvalidRequestError: {"to": "bo"},
            sendtrail.NotFoundError: {"trigger": "nope", "idempotency_key": unique()},
            sendtrail.JourneyNotReadyError: {"trigger": draft, "idempotency_key": unique()},
        }.items():
            with pytest.raises(error):
                send(**arguments)
    with (
        sendtrail.Client(shared.url, "wrong") as client,
        pytest.raises(sendtrail.AuthorizationError),
    ):
        client.message("x")


def test_it_finds_and_cancels_messages_by_their_key(shared):
    steps = [STEP | {"delay": "1h"}] * 2
    trigger, keys = shared.journey(steps=steps)["trigger_key"], [unique(), unique()]
    with sendtrail.Client(shared.url, shared.new_key(scopes=["admin"])) as client:
        sent, other = (
            client.send(trigger, "ida@mail.example", VARIABLES, idempotency_key=key).message_ids
            for key in keys
        )
        assert client.cancel_messages(idempotency_key=keys[0]) == sendtrail.Cancellation(2, 2)
        found = client.messages(idempotency_key=keys[0])
        assert {message.id: message.state for message in found} == dict.fromkeys(sent, "canceled")
        assert client.message(other[0]).outcome == "queued"
        assert client.cancel_message(other[1]).state == "canceled"
        assert client.timeline(other[1]).message.id == other[1]


@contextmanager
def answering(*script):
    """A server that answers with each status in turn. None is no answer, and 0 a closed socket."""
    bodies, answers, done = [], list(script), threading.Event()

    def on_post(body, _headers):
        bodies.append(body)
        if (status := answers.pop(0) if len(answers) > 1 else answers[0]) is None:
            done.wait()
        return status or 0

    with receiving(on_post, b'{"status": "queued", "message_ids": ["m"]}') as url:
        try:
            yield url, bodies
        finally:
            done.set()


def test_it_retries_timeouts_429_and_5xx_with_the_same_request():
    with (
        answering(None, 0, 429, 503, 202) as (url, bodies),
        sendtrail.Client(url, "k", timeout=1) as client,
    ):
        assert client.send("t", "a@b.example", idempotency_key="k").status == "queued"
    assert bodies == bodies[:1] * 5


@pytest.mark.parametrize("status", [301, 400, 401, 403, 404, 409, 413, 422, 500])
def test_it_retries_nothing_else_and_gives_up_in_the_end(status):
    with (
        answering(status) as (url, bodies),
        sendtrail.Client(url, "k", retry_for=0 if status == 500 else 60) as client,
        pytest.raises(sendtrail.ApiError) as raised,
    ):
        client.send("t", "a@b.example", idempotency_key="k")
    assert (len(bodies), raised.value.status) == (1, status)
    assert isinstance(raised.value, sendtrail.UnavailableError) == (status == 500)


def test_the_openapi_file_is_served_and_lists_every_error_code(shared):
    described = yaml.safe_load(shared.http.get("/openapi.yaml").text)
    assert described["components"]["schemas"]["Error"]["properties"]["code"]["enum"] == list(
        SEND_STATUSES
    )


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["live", "test"])
def test_schemathesis_holds_the_server_to_the_openapi_file(app, tmp_path, mode):
    app.journey(trigger_key="password_reset")
    options = {
        "--url": app.url,
        "--header": f"Authorization: Bearer {app.new_key(mode)}",
        "--checks": "all",
        # A well-formed request is still refused if it names no journey, or lacks its variables.
        "--exclude-checks": "positive_data_acceptance",
        "--max-examples": "60",
        "--seed": "1",
    }
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{app.url}/openapi.yaml"]
    arguments = [part for option in options.items() for part in option]
    result = subprocess.run([*command, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert app.deployment.metric("sender", "sender_requests_total", outcome="queued")
    assert app.deployment.metric("sender", "sender_requests_total", outcome="read")


@pytest.mark.slow
def test_the_manuals_three_requests_are_one_and_the_same(app):
    app.journey(trigger_key="password_reset")
    manual = (Path(__file__).parents[3] / "docs/sending.md").read_text()
    section = manual.partition("## The request")[2].partition("\n## ")[0]
    examples = dict(re.findall(r"```(\w+)\n(.*?)```", section, re.DOTALL))
    runners = {
        "sh": ["sh", "-c"],
        "js": ["node", "--input-type=module", "-e"],
        "python": [sys.executable, "-c"],
    }
    environment = os.environ | {"SEND_API_URL": app.url, "SEND_API_KEY": app.key}
    said = [
        subprocess.run([*runner, examples[language]], env=environment, capture_output=True).stdout
        for language, runner in runners.items()
    ]
    assert [b"duplicate" in output for output in said] == [False, True, True]
    assert b"queued" in said[0]
