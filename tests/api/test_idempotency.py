"""A change that is retried with its Idempotency-Key acts once."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest

from sendtrail.api import app
from sendtrail.api.endpoints import ENDPOINTS
from sendtrail.domain.access import answers
from sendtrail.errors import RefusedError, SendtrailError
from tests.support.api import Api, calling
from tests.support.waiting import wait_for

KEY = {"idempotency-key": "one"}


def post(toys, path="/toys", *, at=None, client=None, **fields):
    url, method = f"{(at or toys.api).url}/api/v1{path}", "PUT" if path == "/toys/a" else "POST"
    client = client or toys.api.admin
    return client.request(method, url, json=fields, headers=KEY)


def made(toys):
    return len(toys.sql("SELECT * FROM toys"))


def age(toys, interval):
    toys.sql("UPDATE sendtrail.api_answers SET received_at = now() - %s::interval", interval)


@pytest.mark.parametrize("path", ["/toys", "/toy-jobs"])
def test_a_retry_gets_the_first_answer_from_any_replica(toys, path):
    first = post(toys, path, name="a", since="2h")
    again = post(toys, path, at=toys.replica, since="2h", name="a", recipient=None)
    assert first.is_success
    assert (again.status_code, again.content, made(toys)) == (first.status_code, first.content, 1)
    assert [r.headers.get("idempotent-replayed") for r in (first, again)] == [None, "true"]
    [stored] = toys.sql("SELECT id || fingerprint || answer FROM sendtrail.api_answers")
    assert b"secret" not in stored[0]


def test_a_key_is_for_one_request_of_one_caller(toys):
    first = post(toys, name="a")
    for other in (post(toys, name="b"), post(toys, "/toy-jobs", name="a")):
        assert (other.status_code, other.json()["code"]) == (409, "idempotency_conflict")
    assert post(toys, client=toys.api.client(), name="a").json() != first.json()
    assert made(toys) == 2


@pytest.mark.parametrize("path", ["/toys", "/toy-jobs"])
def test_a_client_that_hung_up_is_told_to_wait_and_then_gets_its_answer(toys, path):
    with closing(HTTPConnection(toys.api.url.removeprefix("http://"))) as impatient:
        headers = KEY | {"authorization": toys.api.admin.headers["authorization"]}
        impatient.request("POST", f"/api/v1{path}", '{"hold": true}', headers)
        wait_for(lambda: toys.held)
    early = post(toys, path, at=toys.replica, hold=True)
    assert (early.json()["code"], early.headers["retry-after"]) == ("request_in_progress", "1")
    toys.go_on.set()
    wait_for(lambda: post(toys, path, at=toys.replica, hold=True).is_success)
    assert made(toys) == 1


def test_of_many_at_once_one_acts(toys):
    with ThreadPoolExecutor(12) as pool:
        said = list(pool.map(lambda at: post(toys, at=at), [toys.api, toys.replica] * 6))
    assert {r.json().get("code") for r in said} <= {None, "request_in_progress"}
    assert (len({r.content for r in said if r.is_success}), made(toys)) == (1, 1)


@pytest.mark.parametrize(
    ("path", "code", "rows"),
    [("/toy-jobs", None, 1), ("/toys/a", None, 2), ("/toys", "request_interrupted", 1)],
)
def test_after_a_crash_only_what_is_safe_runs_again(toys, path, code, rows):
    toys.faults.append("die")
    assert post(toys, path).status_code == 503
    assert post(toys, path).json()["code"] == "request_in_progress"
    age(toys, "2 min")
    assert post(toys, path, number=1).json()["code"] == "idempotency_conflict"
    assert (post(toys, path).json().get("code"), made(toys)) == (code, rows)


def test_a_frozen_attempt_that_was_taken_over_starts_no_second_job(toys):
    with ThreadPoolExecutor(2) as pool:
        frozen = pool.submit(post, toys, "/toy-jobs", hold=True)
        wait_for(lambda: toys.held)
        age(toys, "2 min")
        retry = pool.submit(post, toys, "/toy-jobs", at=toys.replica, hold=True)
        wait_for(lambda: len(toys.held) == 2)
        toys.go_on.set()
    assert (frozen.result().status_code, retry.result().status_code, made(toys)) == (409, 202, 1)


@pytest.mark.parametrize("fault", [RefusedError("conflict", "No."), SendtrailError("At kafka:9.")])
def test_an_error_does_not_use_up_the_key(toys, fault):
    toys.faults.append(fault)
    failed = post(toys)
    assert failed.is_error
    assert "kafka:9" not in failed.text
    assert (post(toys).status_code, made(toys)) == (200, 1)


def test_an_erasure_takes_the_answer_and_leaves_the_key_used(toys):
    post(toys, recipient="Ida@mail.example")
    for address, status in {"bo@mail.example": 200, "ida@mail.example": 409}.items():
        with calling(toys.api.deployment) as context:
            answers.erase_address(context.db, address)
        assert (post(toys, recipient="Ida@mail.example").status_code, made(toys)) == (status, 1)


def test_answers_expire_and_are_deleted(toys, monkeypatch):
    post(toys)
    age(toys, "25 h")
    assert (post(toys, name="other").status_code, made(toys)) == (200, 2)
    age(toys, "25 h")
    post(toys, client=toys.api.client())
    monkeypatch.setattr(app, "_SWEEP_SECONDS", 0.01)
    with closing(Api(toys.api.deployment, [])):
        wait_for(lambda: toys.sql("SELECT count(*) FROM sendtrail.api_answers") == [(1,)])


@pytest.mark.accounts
def test_a_tenant_is_made_once_and_a_replay_started_once(api, deployment):
    def twice(path, **fields):
        headers = {"idempotency-key": path}
        first, again = (api.admin.post(path, json=fields, headers=headers) for _ in range(2))
        assert (first.is_success, again.content) == (True, first.content)
        return first.json()

    assert twice("/tenants", name="acme")["kafka"]["sasl.password"]
    twice("/replays", tenant="acme", restart=True, counted_at="1s")
    twice("/keys", mode="live")
    assert deployment.sql("SELECT count(*) FROM sendtrail.jobs") == [(1,)]
    assert deployment.sql("SELECT count(*) FROM sendtrail.activity") == [(3,)]


def test_each_change_says_whether_it_may_run_again_after_a_crash():
    unsafe = [e.path for e in ENDPOINTS if e.is_change and not (e.is_atomic or e.is_repeatable)]
    # Each could act on more the second time: on messages that are unknown again, or at Resend.
    acting_on_more = {"/messages/resolve", "/webhooks/sync"}
    # These wait for Kafka or for the pushers, which no transaction may do.
    waiting = {"/endpoints", "/tenants/{tenant}/endpoints", "/endpoints/{id}/rotate"}
    assert set(unsafe) <= acting_on_more | waiting
