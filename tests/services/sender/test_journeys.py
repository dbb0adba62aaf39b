"""Journeys through the client, the HTTP API and the command, as far as Resend."""

import hashlib
import re
import shlex
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import sendtrail
from sendtrail.client import ConflictError, InvalidRequestError, NotFoundError
from tests.support.sender import unique
from tests.support.waiting import wait_for

FROM = "Acme <hello@acme.example>"


@pytest.fixture(scope="module")
def client(shared):
    with sendtrail.Client(shared.url, shared.new_key(scopes=["admin"])) as made:
        yield made


def definition(**fields):
    name = unique()
    usual = {"id": name, "trigger_key": name, "status": "active", "from": FROM}
    return usual | {"steps": [{"subject": "Hi", "text": "Hi"}]} | fields


def address():
    return f"{unique()}@mail.example"


def test_a_request_adds_copies_headers_and_attachments(shared, client):
    steps = [{"subject": "One", "text": "Hi"}, {"subject": "Two", "text": "Hi"}]
    trigger = shared.journey(steps=steps, reply_to="help@acme.example")["id"]
    to, copy, gone, key = address(), address(), address(), unique()
    client.add_suppression(gone)
    pdf = bytes(range(256)) * 4000
    options = {"cc": [copy, gone], "bcc": "audit@mail.example", "reply_to": "bo@mail.example"}
    options |= {"headers": {"List-Unsubscribe": "<https://acme.example/u>"}}
    options |= {"attachments": [{"filename": "receipt.pdf", "content": pdf}]}
    assert client.send(trigger, to, idempotency_key=key, **options).status == "queued"
    wait_for(lambda: len(shared.mail(to)) == 2)
    first, second = shared.mail(to)
    assert first["attachments"][0]["sha256"] == hashlib.sha256(pdf).hexdigest()
    assert not second.get("attachments")
    for email in (first, second):
        assert (email["cc"], email["bcc"]) == ([copy], ["audit@mail.example"])
        assert (email["reply_to"], email["headers"]) == (["bo@mail.example"], options["headers"])

    again = options | {"cc": [gone, copy.upper()]}
    assert client.send(trigger, to, idempotency_key=key, **again).status == "duplicate"
    other_file = {"attachments": [{"filename": "receipt.pdf", "content": b"other"}]}
    for change in ({"cc": None}, {"locale": "de"}, {"send_at": "in 1 hour"}, other_file):
        with pytest.raises(sendtrail.IdempotencyConflictError):
            client.send(trigger, to, idempotency_key=key, **options | change)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"cc": ["a@mail.example", "nobody"]}, "`cc[1]` must be an email address"),
        ({"headers": {"X-A": "a\r\nBcc: e@mail.example"}}, "must be one line"),
        ({"headers": {"From": "e@mail.example"}}, "cannot set From"),
        ({"attachments": [{"filename": "a"}]}, "`attachments[0]`"),
        ({"sendAt": "2001-01-01T00:00Z"}, "`send_at` is in the past"),
        ({"send_at": "soon"}, "`send_at` must be a time such as"),
        ({"locale": "de AT"}, "`locale`"),
    ],
)
def test_a_faulty_option_is_named(shared, fields, cause):
    status, answer = shared.post(shared.body(**fields))
    assert (status, answer["code"]) == (422, "invalid_request")
    assert cause in answer["message"]


def test_delays_count_from_send_at(shared, client):
    steps = [{"subject": "Hi", "text": "Hi", "delay": delay} for delay in ("0s", "1h")]
    trigger, start = shared.journey(steps=steps)["id"], datetime.now(UTC) + timedelta(days=1)
    ids = client.send(trigger, address(), idempotency_key=unique(), send_at=start).message_ids
    assert [client.message(id_).due_at for id_ in ids] == [start, start + timedelta(hours=1)]
    assert client.cancel_message(ids[0]).state == "canceled"


def test_a_layout_and_a_sender_are_set_once_for_all_journeys(shared, client):
    layout, tenant, to = unique(), unique(), address()
    step = {"subject": "Hi", "html": "Hi", "locales": {"de": {"html": "Hallo"}}}
    written = definition(layout=layout, steps=[step])
    with pytest.raises(InvalidRequestError, match=r"cannot be active\. Step 1 html: there is no"):
        client.apply_journey(written)
    client.apply_partial({"id": layout, "html": "<p>{{ content }}</p>"})
    assert client.apply_journey(written).locales == ["de"]
    with pytest.raises(NotFoundError):
        client.set_sender(tenant, FROM)
    shared.new_key(tenant=tenant)
    assert not client.set_sender(tenant, "Shop <shop@acme.example>").problem
    client.apply_partial({"id": layout, "html": "<b>{{ content }}</b>"})
    client.send(written["id"], to, idempotency_key=unique(), tenant=tenant, locale="de-AT")
    [email] = wait_for(lambda: shared.mail(to))
    assert (email["from"], email["html"]) == ("Shop <shop@acme.example>", "<b>Hallo</b>")

    with pytest.raises(ConflictError, match=r"could no longer send.*has no \{\{ content"):
        client.apply_partial({"id": layout, "html": "<b></b>"})
    with pytest.raises(ConflictError, match=written["id"]):
        client.delete_partial(layout)
    assert client.partial(layout).definition["html"] == "<b>{{ content }}</b>"
    client.remove_sender(tenant)
    assert client.preview_journey(written["id"], tenant=tenant).sender == FROM


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"steps": []}, "It has no steps."),
        ({"from": "a@pending.example"}, "Resend has not verified pending.example"),
        ({"steps": [{"subject": "Hi", "text": "\n{{ 1 / 0 }}"}]}, "Step 1 text, line 2 cannot"),
        ({"steps": [{"subject": "{{ range(3) }}", "text": "Hi"}]}, "Step 1 subject, line 1"),
    ],
)
def test_a_journey_that_cannot_send_says_why(client, fields, problem):
    [said] = client.apply_journey(definition(**fields)).problems
    assert problem in said


def test_a_journey_with_no_sender_cannot_be_active(client):
    written = definition(tenant=unique(), **{"from": None})
    with pytest.raises(InvalidRequestError, match=r"cannot be active\. It needs `from`"):
        client.apply_journey(written)
    assert client.apply_journey(written | {"status": "draft"}).problems


def test_an_earlier_version_is_restored_as_the_newest(client):
    written = definition(name="First", status="draft", sample={"n": 1})
    first = client.apply_journey(written)
    assert client.apply_journey(written).version == first.version
    client.apply_journey(written | {"name": "Second", "status": "active"}, version=first.version)
    with pytest.raises(ConflictError):
        client.apply_journey(written | {"name": "Stale"}, version=first.version)
    restored = client.restore_journey(first.id, 1)
    assert (restored.name, restored.status) == ("First", "active")
    assert [version.number for version in client.journey_versions(first.id)] == [3, 2, 1]
    assert client.preview_journey(first.id).variables == {"n": 1}
    with pytest.raises(NotFoundError):
        client.restore_journey(first.id, 9)


def test_a_test_email_leaves_with_the_sample_but_not_to_a_suppressed_address(shared, client):
    steps = [{"subject": "Hi {{ name }}", "text": "{{ n + 1 }}", "delay": "1d"}]
    written, to = definition(steps=steps, sample={"name": "Ida"}, status="draft"), address()
    client.send_test_email(written, to)
    [email] = wait_for(lambda: shared.mail(to))
    assert (email["subject"], email["text"]) == ("[Test] Hi Ida", "3")
    client.add_suppression(to)
    with pytest.raises(ConflictError, match="suppressed"):
        client.send_test_email(written, to)
    key = shared.new_key(scopes=["journeys:write"])
    with sendtrail.Client(shared.url, key) as editor, pytest.raises(sendtrail.AuthorizationError):
        editor.send_test_email(written, address())


@pytest.mark.slow
def test_the_manuals_files_work_with_its_commands(shared, client, tmp_path):
    manual = (Path(__file__).parents[3] / "docs/journeys.md").read_text()
    for name, text in re.findall(r"```\w+\n(?:#|<!--) (\S+)[^\n]*\n(.*?)```", manual, re.DOTALL):
        (tmp_path / name).write_text(text)
    shared.deployment.add_tenant("globex")
    for line in re.findall(r"^sendtrail ([^#\n]*)", manual, re.MULTILINE):
        words = [str(tmp_path / w) if w.endswith(".toml") else w for w in shlex.split(line)]
        done = shared.deployment.run(*words)
        assert done.returncode == 0, (line, done.stderr)
    [email] = wait_for(lambda: shared.mail("delivered@resend.dev"))
    assert email["subject"] == "[Test] Deine Quittung, Ida"
    assert email["html"].startswith("<html>")

    client.apply_partial({"id": "brand", "tenant": "globex", "html": "{{ content }}"})
    client.remove_tenant("globex")
    shared.deployment.report("tenants", "delete", "globex", "--yes")
    assert [partial.id for partial in client.partials() if partial.tenant == "globex"] == []
    with pytest.raises(NotFoundError):
        client.sender("globex")
