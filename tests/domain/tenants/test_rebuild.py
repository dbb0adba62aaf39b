"""A rebuild empties a topic only if it can refill it, and refills it whole."""

import pytest

from sendtrail.domain.jobs import store as jobs
from sendtrail.domain.jobs.runner import run_job
from sendtrail.domain.routing import replay_store
from sendtrail.errors import RefusedError, SendtrailError
from sendtrail.operations import replays
from sendtrail.operations.job_kinds import JOB_KINDS
from sendtrail.operations.jobs import ForegroundContext
from sendtrail.operations.tenants import AddTenant, RebuildTenant, add_tenant, rebuild_tenant
from tests.support.api import calling
from tests.support.webhooks import email_event

REBUILD = RebuildTenant(name="acme")


def test_a_topic_is_kept_if_the_count_times_out_or_the_archiver_is_behind(deployment, monkeypatch):
    topic = deployment.add_tenant("acme")["topic"]
    before = deployment.cluster.state_of(topic).id

    def time_out(*_):
        raise RefusedError("timeout", "Too slow.")

    with calling(deployment) as context:
        with monkeypatch.context() as patch:
            patch.setattr(replay_store, "count_remaining", time_out)
            with pytest.raises(RefusedError, match="Too slow"):
                rebuild_tenant(context, REBUILD)
        assert deployment.cluster.state_of(topic).id == before

        monkeypatch.setattr(replays, "_REBUILD_PATIENCE", 0)
        deployment.produce([email_event()])
        with pytest.raises(SendtrailError, match="nothing was changed"):
            rebuild_tenant(context, REBUILD)
    assert deployment.cluster.state_of(topic).id == before


@pytest.mark.slow
def test_a_rebuild_waits_for_an_archiver_that_stops_and_spares_the_routes(deployment, monkeypatch):
    deployment.start("archiver", "router")
    [route] = deployment.report("routes", "add", "everything")
    deployment.ingest([first := email_event()])
    deployment.stop("archiver")
    last = email_event("sent")
    real_count = replay_store.count_remaining

    def count_as_one_more_is_routed(*arguments):
        deployment.produce([last], partition=0)
        deployment.settle("router")
        return real_count(*arguments)

    monkeypatch.setattr(replay_store, "count_remaining", count_as_one_more_is_routed)
    with calling(deployment) as context:
        job = rebuild_tenant(context, REBUILD).job

        def run(seconds):
            held = jobs.lease(context.db, job.id)
            run_job(context.db, context.settings, held, JOB_KINDS, seconds=seconds)

        run(0)
        deployment.start("archiver")
        run(30)
    deployment.settle("router-replay")
    routed, expected = deployment.routed_ids(), [first.event_id, last.event_id]
    assert routed[deployment.topics.of_tenant("acme")] == routed[route["topic"]] == expected


def test_a_command_that_resumes_a_job_keeps_it_from_the_reconciler(deployment, monkeypatch):
    monkeypatch.setattr(replays, "_ARCHIVER_PATIENCE", 0)
    with calling(deployment) as context:
        job = replays.start_replay(context, replays.StartReplay()).job
        assert jobs.lease(context.db)
        command = ForegroundContext(context.db, context.settings, context.caller)
        assert replays.start_replay(command, replays.StartReplay()).job.id == job.id
        assert jobs.lease(context.db) is None
        assert jobs.lease(context.db, job.id)


def test_a_name_with_dots_is_taken_with_a_note_that_it_needs_domains(deployment):
    with calling(deployment) as context:
        for domains in ([], ["acme.eu"]):
            added = add_tenant(context, AddTenant(name="acme.eu", domains=domains))
            assert "No tag can hold this name" in added.summary()
        with pytest.raises(RefusedError):
            add_tenant(context, AddTenant(name="..", domains=["other.example"]))
