from datetime import UTC, datetime, timedelta

import pytest

from sendtrail.domain.jobs import store as jobs
from sendtrail.domain.jobs.runner import run_job
from sendtrail.domain.routing import merges
from sendtrail.domain.tenants import store as tenants
from sendtrail.operations import merging
from sendtrail.operations.job_kinds import JOB_KINDS
from tests.support.api import calling
from tests.support.waiting import wait_for
from tests.support.webhooks import email_event, webhook


def test_a_merge_needs_a_live_target_and_makes_no_cycle(deployment, api):
    with calling(deployment) as context:
        tenants.admit(context.db, ["a", "b", "c"], 10, "json")

    def merge(name, into):
        return api.admin.post(f"/tenants/{name}/merge", json={"into": into})

    first = merge("a", "b")
    assert (first.status_code, merge("a", "b").json()["job"]["id"]) == (
        202,
        first.json()["job"]["id"],
    )
    refused = [("b", "a"), ("a", "c"), ("c", "c"), ("c", "nobody"), ("nobody", "c")]
    assert [merge(*pair).status_code for pair in refused] == [409, 409, 422, 404, 404]
    assert (merge("b", "c").status_code, merge("c", "a").status_code) == (202, 409)
    with calling(deployment) as context:
        assert merges.targets(context.db) == {"a": "c", "b": "c"}


@pytest.mark.slow
def test_past_late_and_later_events_reach_the_target_once_across_a_crash(deployment, monkeypatch):
    deployment.start("archiver", "router", "gap-monitor")
    [route] = deployment.report("routes", "add", "everything")
    own, began = email_event(tenant="globex"), datetime.now(UTC) - timedelta(seconds=5)
    past = [email_event(kind, tenant="globx", email_id=kind) for kind in ("sent", "bounced")]
    deployment.ingest([own, *past])
    request = merging.MergeTenant(name="globx", into="globex")

    def run_jobs(context):
        held = wait_for(lambda: jobs.lease(context.db))
        run_job(context.db, context.settings, held, JOB_KINDS, seconds=30)

    with calling(deployment) as context:
        merging.merge_tenant(context, request)
        with monkeypatch.context() as patch:  # It dies after Kafka has the page.
            patch.setattr(merging, "move_events", lambda *_: 1 / 0)
            run_jobs(context)
        assert len(deployment.records(deployment.topics.replay)) == 2
        run_jobs(context)
        deployment.ingest([late := email_event("sent", tenant="globx")], received_at=began)
        run_jobs(context)
    again = deployment.report("tenants", "merge", "globx", "globex", "--yes")
    assert again == [{"name": "globx", "into": "globex", "events": 0, "merged": True}]
    suppression = webhook({"type": "suppression.added", "data": {"source_id": "bounced"}})
    deployment.ingest(later := [email_event("sent", tenant="globx"), suppression])
    deployment.settle("router-replay", "gap-monitor")

    expected = sorted(hook.event_id for hook in (own, *past, late, *later))
    arrived = deployment.events_on(deployment.topics.of_tenant("globex"))
    assert sorted((e.event_id, e.tenant) for e in arrived) == [(i, "globex") for i in expected]
    assert sorted(deployment.routed_ids()[route["topic"]]) == expected
    wait_for(
        lambda: deployment.sql("SELECT DISTINCT tenant FROM sendtrail.events") == [("globex",)]
    )
    assert deployment.sql("SELECT DISTINCT tenant FROM sendtrail.deliveries") == [("globex",)]
    counted = """
        SELECT tenant, sum(events) FROM sendtrail.event_counts WHERE grain = 'day' AND NOT of_all
        GROUP BY 1 HAVING sum(events) <> 0
    """
    assert deployment.sql(counted) == [("globex", 6)]

    deployment.sql("DELETE FROM sendtrail.claims")
    [plan] = deployment.report("repair", "--dry-run")
    assert plan["lacking"] == 0
