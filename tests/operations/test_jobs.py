"""Jobs take turns, outlive their process, and always end."""

import signal
import time
from datetime import timedelta

import pytest

from sendtrail.cli.jobs import run_to_end
from sendtrail.domain.jobs import store
from sendtrail.domain.jobs.runner import run_job
from sendtrail.domain.jobs.store import Progress
from sendtrail.errors import RefusedError, SendtrailError
from sendtrail.infra.service import StoppedError
from sendtrail.operations import jobs
from sendtrail.operations.job_kinds import JOB_KINDS
from sendtrail_reconciler.jobs import JobWorker
from tests.support.api import calling


class Counting:
    def __init__(self, context):
        self.context, self.steps, self.failure = context, [], None

    def start(self, tenant, total=3):
        return jobs.start_job(self.context, "count", total, tenant=tenant).job.id

    def work(self, _db, _settings, held):
        for number in range(held.checkpoint or 0, held.arguments):
            if self.failure:
                raise self.failure
            self.steps.append((held.job.tenant, number))
            yield Progress(number + 1, held.arguments, number + 1, {"last": number})

    def run(self, held, seconds=0):
        run_job(self.context.db, self.context.settings, held, {"count": self.work}, seconds=seconds)

    def lease(self):
        return store.lease(self.context.db)

    def let_time_pass(self):
        self.context.db.execute("UPDATE sendtrail.jobs SET due_at = now()")

    def job(self, job_id):
        return jobs.get_job(self.context, jobs.JobId(id=job_id))


@pytest.fixture
def counting(deployment):
    with calling(deployment) as context:
        yield Counting(context)


def test_jobs_take_turns_and_end_with_their_totals(counting):
    first, _ = counting.start("a"), counting.start("b")
    while held := counting.lease():
        counting.run(held)
    assert counting.steps == [(tenant, number) for number in range(3) for tenant in "ab"]
    job = counting.job(first)
    assert (job.state, job.done, job.total, job.result) == ("done", 3, 3, {"last": 2})


def test_a_job_goes_on_from_its_checkpoint_and_its_former_holder_changes_nothing(counting):
    job_id = counting.start("a")
    counting.run(counting.lease())
    frozen = counting.lease()
    assert counting.lease() is None
    counting.let_time_pass()
    counting.run(counting.lease(), seconds=60)
    counting.run(frozen, seconds=60)
    assert [number for _, number in counting.steps] == [0, 1, 2, 1]
    assert (counting.job(job_id).state, counting.job(job_id).done) == ("done", 3)


def test_a_servers_failure_is_tried_again_and_a_refusal_ends_the_job(counting):
    job_id, counting.failure = counting.start("a"), SendtrailError("Kafka is away.")
    counting.run(counting.lease())
    assert (counting.job(job_id).state, counting.job(job_id).error) == ("running", "Kafka is away.")
    counting.let_time_pass()
    counting.failure = RefusedError("not_found", "It is gone.")
    counting.run(counting.lease())
    assert (counting.job(job_id).state, counting.job(job_id).error) == ("failed", "It is gone.")


def test_one_tenants_many_jobs_get_no_more_turns_than_anothers_one(counting):
    for tenant in "aaaab":
        counting.start(tenant)
    for _ in range(6):
        counting.run(counting.lease())
    assert counting.steps == [("a", 0), ("b", 0), ("a", 0), ("b", 1), ("a", 0), ("b", 2)]


def test_a_step_that_outlasts_the_lease_keeps_it(counting, monkeypatch):
    monkeypatch.setattr(store, "LEASE", timedelta(seconds=0.9))
    rivals = []

    def slow(*_):
        time.sleep(1)
        rivals.append(counting.lease())
        yield Progress(1, 1)

    counting.start("a")
    counting.work = slow
    counting.run(counting.lease())
    assert rivals == [None]


def test_a_service_that_is_told_to_stop_hands_the_job_on_after_one_step(counting, monkeypatch):
    def stopped(_seconds):
        raise StoppedError

    monkeypatch.setitem(JOB_KINDS, "count", counting.work)
    counting.start("a")
    with pytest.raises(StoppedError):
        JobWorker(counting.context.db, stopped, counting.context.settings).turn()
    assert counting.lease().checkpoint == 1


def test_an_unknown_kind_says_so_and_waits_for_a_newer_version(counting):
    job_id = jobs.start_job(counting.context, "newer", None, tenant=None).job.id
    for _ in range(25):
        counting.run(counting.lease())
        counting.let_time_pass()
    assert counting.job(job_id).state == "running"
    assert "Upgrade" in counting.job(job_id).error


def test_a_job_that_kills_its_process_each_time_fails_in_the_end(counting):
    job_id = counting.start("a")
    for _ in range(21):
        counting.lease()
        counting.let_time_pass()
    counting.run(counting.lease())
    assert (counting.job(job_id).state, counting.steps) == ("failed", [])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_command_runs_its_own_job_and_a_signal_cancels_it(counting, monkeypatch, number):
    def interrupted(*_):
        yield Progress(1, 2)
        signal.raise_signal(number)

    monkeypatch.setitem(JOB_KINDS, "count", interrupted)
    given = counting.context
    context = jobs.ForegroundContext(given.db, given.settings, given.caller)
    job = jobs.start_job(context, "count", None, tenant=None).job
    assert counting.lease() is None
    with pytest.raises(KeyboardInterrupt):
        run_to_end(context, job, "Counting")
    assert (counting.job(job.id).state, counting.job(job.id).done) == ("canceled", 1)


def test_a_tenant_reads_why_its_job_was_refused_but_no_name_of_a_server(counting, api):
    job_id, bound = counting.start("acme"), api.client(tenant="acme")
    counting.failure = SendtrailError("Kafka at broker-1:9092 is away.")
    counting.run(counting.lease())
    assert "broker-1" in api.admin.get(f"/jobs/{job_id}").text
    for path in ("/jobs", f"/jobs/{job_id}"):
        assert "A server failed" in bound.get(path).text
        assert "broker-1" not in bound.get(path).text
    counting.let_time_pass()
    counting.failure = RefusedError("not_found", "It is gone.")
    counting.run(counting.lease())
    assert bound.get(f"/jobs/{job_id}").json()["error"] == "It is gone."


def test_jobs_are_listed_and_canceled_through_the_api_and_the_command(counting, api, deployment):
    ours, theirs = counting.start("acme"), counting.start("globex")
    first = api.admin.get("/jobs", params={"limit": 1}).json()
    second = api.admin.get("/jobs", params={"after": first["next"]}).json()
    assert [job["id"] for job in first["data"] + second["data"]] == [theirs, ours]
    assert second["next"] is None
    assert first["data"] + second["data"] == deployment.report("jobs", "list")
    bound = api.client(tenant="acme")
    assert [job["id"] for job in bound.get("/jobs").json()["data"]] == [ours]
    assert bound.get(f"/jobs/{theirs}").status_code == 404
    held = counting.lease()
    for _ in range(2):
        assert api.admin.post(f"/jobs/{ours}/cancel").json()["job"]["state"] == "canceled"
    counting.run(held, seconds=60)
    assert counting.steps == [("acme", 0)]
    assert "/api/v1/jobs/{id}" in api.admin.get("/openapi.json").json()["paths"]
