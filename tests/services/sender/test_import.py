"""Importing a list of suppressions while the sender works."""

from contextlib import closing
from datetime import UTC, datetime

import pytest

from sendtrail.domain.erasure.store import note_erasure
from sendtrail.domain.jobs import store as jobs
from sendtrail.domain.jobs.runner import run_job
from sendtrail.domain.sending import messages
from sendtrail.domain.suppressions import importing
from sendtrail.domain.suppressions import store as suppressions
from sendtrail.infra.database import connect
from sendtrail.operations.suppressions import JOBS
from tests.support.api import Api

ADD, REMOVE = "POST /suppressions/batch/add", "POST /suppressions/batch/remove"
GIVEN = [f"{n:02}@x.example" for n in range(25)]


@pytest.fixture
def api(deployment, resend, monkeypatch):
    monkeypatch.setattr(suppressions, "AT_ONCE", 10)
    monkeypatch.setattr(importing, "PER_REQUEST", 4)
    resend.switch(rate_limit=1000)
    with closing(Api(deployment)) as served:
        yield served


def run_steps(deployment, job_id, count):
    """Each step on a new connection, as after a restart."""
    for _ in range(count):
        with connect(deployment.settings) as db:
            db.execute("UPDATE sendtrail.jobs SET due_at = now()")
            if held := jobs.lease(db, job_id):
                run_job(db, deployment.settings, held, JOBS, seconds=0)


def stored_input(deployment):
    return str(deployment.sql("SELECT * FROM sendtrail.import_parts"))


def listed(deployment):
    return [entry["address"] for entry in deployment.report("suppressions", "list")]


def test_invalid_rows_stop_an_import_unless_they_are_skipped(deployment, resend, tmp_path):
    path = tmp_path / "invalid.csv"
    path.write_text("Our list\nemail\none@x.example\ntwo@example\njosé@x.example\n", "utf-8")
    refused = deployment.run("suppressions", "import", path)
    assert (refused.returncode, listed(deployment)) == (1, [])
    assert b"--skip-invalid" in refused.stderr

    done = deployment.run("suppressions", "import", path, "--skip-invalid")
    assert (done.returncode, listed(deployment)) == (0, ["josé@x.example", "one@x.example"])
    assert b"Skipped line 4: 'two@example'" in done.stderr
    assert b"title or heading: line 1: 'Our list'" in done.stderr
    assert list(resend.account.suppressed) == ["one@x.example"]
    [again] = deployment.report("suppressions", "import", path, "--skip-invalid")
    assert (again["addresses"], again["changed"], again["skipped"]) == (2, 0, 1)


def test_an_import_goes_on_from_each_step_and_heeds_what_happens_meanwhile(deployment, resend, api):
    started = api.admin.post("/suppressions/import", json={"addresses": GIVEN * 2})
    job = started.json()["job"]
    assert (started.status_code, job["total"]) == (202, 25)
    run_steps(deployment, job["id"], 1)
    assert listed(deployment) == GIVEN[:10]
    bounced, lifted, erased = GIVEN[0], GIVEN[9], GIVEN[20]
    with connect(deployment.settings) as db, messages.changing(db):
        suppressions.record(db, [suppressions.Update(bounced, datetime.now(UTC), "bounce")])
        suppressions.set_by_hand(db, [lifted], suppressions.LIFTED)
        note_erasure(db, erased)
        suppressions.pseudonymize(db, erased)
    assert (bounced in stored_input(deployment), erased in stored_input(deployment)) == (
        True,
        False,
    )
    run_steps(deployment, job["id"], 4)
    resend.gate.refusals[ADD] = (500, "application_error")
    run_steps(deployment, job["id"], 2)
    job = api.admin.get(f"/jobs/{job['id']}").json()
    assert (job["state"], 0 < job["done"] < 25, "500" in job["error"]) == ("running", True, True)
    resend.gate.refusals.clear()
    run_steps(deployment, job["id"], 10)
    job = api.admin.get(f"/jobs/{job['id']}").json()
    assert (job["state"], job["done"], job["result"]["written_to_resend"]) == ("done", 25, 23)
    assert resend.account.suppressed.keys() == set(GIVEN) - {lifted, erased}
    found = [api.admin.get(f"/suppressions/{a}").json().get("reason") for a in GIVEN]
    assert (found[0], found[9], found.count("manual")) == ("bounce", None, 23)
    assert (stored_input(deployment), erased in listed(deployment)) == ("[]", False)


def test_a_change_that_does_not_reach_resend_is_no_success(deployment, resend, api, tmp_path):
    path = "/suppressions/Ida@x.example"
    assert (api.admin.get(path).status_code, api.admin.delete(path).status_code) == (404, 404)
    assert api.admin.put("/suppressions/ida").status_code == 422
    for method, route, is_listed in [("PUT", ADD, True), ("DELETE", REMOVE, False)]:
        resend.gate.refusals[route] = (500, "application_error")
        assert api.admin.request(method, path).status_code == 503
        assert listed(deployment) == ["ida@x.example"]
        resend.gate.refusals.clear()
        assert api.admin.request(method, path).json()["written_to_resend"] == 1
        assert ("ida@x.example" in resend.account.suppressed) == is_listed
        assert api.admin.get(path).is_success == is_listed

    resend.gate.keys.clear()
    (file := tmp_path / "list.csv").write_text("\n".join(GIVEN))
    failed = deployment.run("suppressions", "import", file)
    assert (failed.returncode, b"25 could not be written to Resend" in failed.stderr) == (1, True)
    assert (deployment.report("jobs", "list")[0]["state"], listed(deployment)) == ("failed", GIVEN)
    job = api.admin.post("/suppressions/import", json={"addresses": GIVEN}).json()["job"]
    api.admin.post(f"/jobs/{job['id']}/cancel")
    assert stored_input(deployment) == "[]"
