"""An erasure is a job of short steps, which any process can take over."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import pytest

from sendtrail.domain.archive import retention
from sendtrail.domain.jobs import store
from sendtrail.domain.jobs.runner import run_job
from sendtrail.domain.jobs.store import Progress
from sendtrail.infra.database import connect
from sendtrail.operations import erasure, jobs
from tests.domain.erasure.test_erasure_and_retention import BO, add_event, add_message, column
from tests.support.api import calling
from tests.support.spellings import IDA
from tests.support.waiting import wait_for


@pytest.fixture
def context(deployment, monkeypatch):
    monkeypatch.setattr(retention, "_MOST_READ", 3)
    monkeypatch.setattr(retention, "_MOST_MENTIONS", 2)
    for name in ("_CONTENTS", "_KEYS", "_DELIVERIES", "_JOBS"):
        monkeypatch.setattr(erasure, name, replace(getattr(erasure, name), rows_at_once=1))
    with calling(deployment) as context:
        yield context


def step_by_step(context, job_id):
    """Take each step from the stored checkpoint alone, as after a restart."""
    states = []
    while held := store.lease(context.db, job_id):
        run_job(context.db, context.settings, held, erasure.JOBS, seconds=0)
        states.append(jobs.get_job(context, jobs.JobId(id=job_id)))
        if states[-1].error:
            break
    return states


def tables_naming(db, address):
    tables = column(db, "SELECT tablename FROM pg_tables WHERE schemaname = 'sendtrail'")
    rows = {t: str(column(db, f"SELECT stored::text FROM sendtrail.{t} AS stored")) for t in tables}
    return [t for t in tables if address in rows[t] or address.encode().hex() in rows[t]]


def test_it_goes_on_from_every_step_and_leaves_the_address_nowhere(context, api):
    db, at = context.db, datetime.now(UTC)
    for to in [[IDA], [BO], [BO], [BO], [BO], [IDA, BO], [IDA], [IDA]]:
        add_event(db, at, to=to)
    for number in range(5):
        add_message(db, f"{number}-{IDA}", to=BO, text=IDA)
        db.execute(
            "INSERT INTO sendtrail.deliveries (email_id, recipient, email_created_at) "
            "VALUES (%s, %s, now())",
            [str(number), IDA if number % 2 else BO],
        )
    other = store.lease(db, jobs.start_job(context, "other", [IDA], tenant=None).job.id)
    store.record(db, other, Progress(1, 1, result={"refused": [IDA, BO]}))
    store.end(db, other, f"Resend refused {IDA}.")
    add_message(db, "own", to=IDA, state="queued")
    [queued] = column(db, "SELECT id FROM sendtrail.outgoing WHERE state = 'queued'")
    cancel = partial(api.admin.post, f"/messages/{queued}/cancel", headers={"idempotency-key": "k"})
    assert all(IDA in cancel().text for _ in range(2))
    assert api.admin.post("/erasures", json={"address": f"{IDA},"}).status_code == 422
    [counted] = api.deployment.report("events", "erase", IDA, "--dry-run")
    assert counted == {"events_found": 4, "messages_found": 1}

    started = api.admin.post("/erasures", json={"address": IDA.upper()})
    states = step_by_step(context, started.json()["job"]["id"])
    assert (started.status_code, states[-1].state, states[-1].total) == (202, "done", 8)
    done = [state.done for state in states]
    assert (done, done[-1], len(set(done)) > 3) == (sorted(done), 8, True)
    assert states[-1].result == counted | {
        "events_removed": 3,
        "events_redacted": 1,
        "deliveries": 2,
        "messages": 1,
        "messages_in_flight": 0,
    }
    assert (tables_naming(db, IDA), IDA in cancel().text) == ([], False)
    assert {"archive", "jobs", "outgoing", "deliveries"} <= set(tables_naming(db, BO))


def test_it_is_not_done_while_a_running_job_holds_the_address(context):
    other = jobs.start_job(context, "other", {"recipient": IDA}, tenant=None).job.id
    first, second = (
        erasure.start_erasure(context, erasure.StartErasure(address=IDA)).job.id for _ in range(2)
    )
    waiting = step_by_step(context, first)[-1]
    assert (waiting.state, other in waiting.error) == ("running", True)
    store.cancel(context.db, other)
    assert [step_by_step(context, job)[-1].state for job in (first, second)] == ["done"] * 2
    assert tables_naming(context.db, IDA) == []


def test_two_erasures_of_a_shared_event_both_hold(context, monkeypatch):
    db, without = context.db, retention.without
    shared = [add_event(db, to=[IDA, BO, "third@x.example"])]
    with connect(context.settings) as other, ThreadPoolExecutor() as threads:
        waits = f"SELECT 1 WHERE pg_blocking_pids({other.info.backend_pid}) <> '{{}}'"
        second = []

        def overlap(event, address):
            if address == IDA:
                second.append(threads.submit(retention.erase, other, BO, shared))
                wait_for(lambda: column(db, waits))
            return without(event, address)

        monkeypatch.setattr(retention, "without", overlap)
        assert (retention.erase(db, IDA, shared), second[0].result()) == ((0, 1), (0, 1))
    assert (tables_naming(db, IDA), tables_naming(db, BO)) == ([], [])


def test_it_is_not_done_until_mail_that_was_on_its_way_is_erased_too(context, monkeypatch):
    monkeypatch.setattr(erasure, "_PATIENCE_SECONDS", 0, raising=False)
    db = context.db
    add_event(db, datetime.now(UTC), to=[IDA])
    add_message(db, "leaving", to=IDA, state="sending")
    job = erasure.start_erasure(context, erasure.StartErasure(address=IDA)).job.id
    waiting = step_by_step(context, job)[-1]
    assert (waiting.state, waiting.result["events_removed"]) == ("running", 1)
    db.execute("UPDATE sendtrail.outgoing SET state = 'sent'")
    add_event(db, datetime.now(UTC), to=[IDA])
    db.execute("UPDATE sendtrail.jobs SET due_at = now()")
    ended = step_by_step(context, job)[-1]
    assert (ended.state, ended.result["messages_in_flight"]) == ("done", 0)
    assert tables_naming(db, IDA) == []
