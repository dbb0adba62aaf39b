"""Recovery that the API starts, and that a new process takes up after every single step."""

from contextlib import closing
from datetime import timedelta

import pytest

from sendtrail.domain.jobs import store
from sendtrail.domain.jobs.runner import run_job
from sendtrail.infra.database import connect
from sendtrail.operations.job_kinds import JOB_KINDS
from tests.services.reconciler.test_backfill import age
from tests.support.api import Api
from tests.support.resend import FETCH, LIST, ids


@pytest.fixture
def api(deployment, resend):
    with closing(Api(deployment)) as served:
        yield served


def finish(api, path, **body):
    started, settings = api.admin.post(path, json=body), api.deployment.settings
    assert started.status_code == 202, started.text
    with connect(settings) as db:
        while held := store.lease(db):
            run_job(db, settings, held, JOB_KINDS, seconds=0)
    return api.admin.get(f"/jobs/{started.json()['job']['id']}").json()


@pytest.mark.slow
def test_a_backfill_and_a_reconciliation_are_resumed_after_each_step(api, deployment, resend):
    resend.ours.created_at -= timedelta(days=9)
    old = age(resend.emails(3, drop=1), days=3)
    deployment.start("gateway", "archiver")
    live, lost = resend.emails(1), resend.emails(1, drop=1)

    plan = finish(api, "/backfills", since="7d", dry_run=True)
    assert (plan["state"], plan["total"], resend.requests[FETCH]) == ("done", 6, 0)
    listed = resend.requests[LIST]
    done = finish(api, f"/backfills/{plan['id']}/run")
    assert (done["state"], done["done"], done["result"]["fetched"]) == ("done", 6, 6)
    assert finish(api, f"/backfills/{plan['id']}/run")["total"] == 0
    assert (resend.requests[LIST], resend.requests[FETCH]) == (listed, 6)
    assert api.admin.post(f"/backfills/{done['id']}/run").status_code == 409

    recovered = finish(api, "/reconciliations")
    assert (recovered["state"], recovered["done"], recovered["total"]) == ("done", 2, 2)
    assert deployment.archived().keys() == ids(old + live + lost)

    wrong = finish(api, "/backfills", since="7d", webhook="nope")
    assert (wrong["state"], "no webhook 'nope'" in wrong["error"]) == ("failed", True)


def test_the_webhook_is_synced_through_the_api_and_that_is_logged(api, resend):
    resend.ours.status, asked = "disabled", {"url": "https://ada:secret@hooks.example"}
    assert api.admin.get("/webhooks/sync", params=asked).json()["enables"]
    assert resend.writes() == set()
    assert api.admin.post("/webhooks/sync", json=asked).json()["action"] == "update"
    [ours] = api.admin.get("/webhooks").json()["data"]
    assert (ours["ours"], ours["status"]) == (True, "enabled")
    [entry] = api.admin.get("/activity").json()["data"]
    assert "for https://hooks.example/" in entry["outcome"]
    assert api.admin.post("/webhooks/sync", json={"url": "hooks"}).status_code == 422
