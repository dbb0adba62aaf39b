"""The API as the sender's and the console's own processes serve it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest

from sendtrail.api import limits
from sendtrail.domain.access.sign_ins import issue_link
from sendtrail.infra.service import console_url
from tests.support.deployment import Deployment
from tests.support.resend import Resend
from tests.support.sender import Application
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def app(servers, tmp_path_factory):
    with (
        closing(Resend()) as resend,
        closing(Deployment.installed(servers, tmp_path_factory.mktemp("ports"))) as deployment,
    ):
        deployment.use(resend)
        deployment.start("sender", "console")
        with closing(Application(deployment, resend)) as application:
            yield application


def admin_headers(app):
    return {"authorization": f"Bearer {app.new_key(scopes=['admin'])}"}


@pytest.mark.parametrize(
    ("method", "path", "size", "code"),
    [
        ("GET", "/nothing", 0, "not_found"),
        ("GET", "", 0, "not_found"),
        ("PATCH", "/jobs", 0, "method_not_allowed"),
        ("POST", "/jobs/x/cancel", 4 * 1024 * 1024, "not_found"),
        ("POST", "/jobs/x/cancel", 4 * 1024 * 1024 + 1, "too_large"),
    ],
)
def test_both_ports_answer_alike(app, method, path, size, code):
    body, headers = b"{}".ljust(size) if size else None, admin_headers(app)
    for url in (app.url, console_url(app.deployment.settings)):
        said = app.http.request(method, f"{url}/api/v1{path}", content=body, headers=headers)
        assert (said.json()["code"], said.headers["cache-control"]) == (code, "no-store")


def test_the_consoles_cookie_gives_no_access(app):
    with httpx.Client(base_url=console_url(app.deployment.settings)) as browser:
        browser.get(issue_link(app.db, app.deployment.settings, "ida", "admin"))
        assert browser.get("/activity").status_code == 200
        as_keys = [{"authorization": f"Bearer {value}"} for value in browser.cookies.values()]
        assert as_keys
        for headers in ({}, *as_keys):
            assert browser.get("/api/v1/jobs", headers=headers).status_code == 401


def test_sends_go_on_while_every_thread_of_the_api_waits(app):
    keys = [admin_headers(app) for _ in range(4)]
    waiting = "SELECT count(*) FROM pg_locks WHERE relation = 'sendtrail.tenant_slos'::regclass"
    waiting += " AND NOT granted AND database = (SELECT oid FROM pg_database WHERE datname = %s)"
    with ThreadPoolExecutor(16) as pool, app.db.transaction():
        app.db.execute("LOCK TABLE sendtrail.tenant_slos")
        slow = [pool.submit(app.http.get, "/api/v1/slos", headers=key) for key in keys * 4]
        wait_for(lambda: app.deployment.sql(waiting, app.db.info.dbname)[0][0] >= limits.THREADS)
        [message_id] = app.send()
        assert app.get(message_id)[0] == 200
        assert not any(call.done() for call in slow)
    assert {call.result().status_code for call in slow} == {200}
