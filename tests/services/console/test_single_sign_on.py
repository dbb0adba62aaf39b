"""Against the provider of the npm package oidc-provider, started on loopback."""

import shutil
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx
import pytest
from playwright.sync_api import expect

from sendtrail.errors import SendtrailError
from sendtrail.infra.service import console_url
from sendtrail.infra.settings import Settings
from tests.support.browser import check_page
from tests.support.deployment import Deployment
lazy from sendtrail_console.oidc import Provider, identity_in

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("single-sign-on")]

GROUPS = {"SENDTRAIL_OIDC_ADMIN_GROUPS": "Mail Ops, sre", "SENDTRAIL_OIDC_VIEWER_GROUPS": "support"}


@contextmanager
def running_provider(folder, callback):
    shutil.copytree(Path(__file__).with_name("provider"), folder)
    install = ["npm", "install", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund"]
    subprocess.run(install, cwd=folder, check=True)
    command = ["node", "provider.js", callback]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as provider:
        try:
            yield next(line for line in provider.stdout if line.startswith("http")).strip()
        finally:
            provider.terminate()


@pytest.fixture(scope="module")
def console(servers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("oidc")
    with closing(Deployment(servers, folder).init()) as deployment:
        deployment.url = console_url(deployment.settings)
        callback = f"{deployment.url}/sign-in/oidc/callback"
        with running_provider(folder / "provider", callback) as issuer:
            deployment.configure(
                SENDTRAIL_OIDC_ISSUER=issuer,
                SENDTRAIL_OIDC_CLIENT_ID="console",
                SENDTRAIL_OIDC_CLIENT_SECRET="its-secret",
                **GROUPS,
            )
            deployment.start("console")
            yield deployment


@pytest.fixture
def authorize(console):
    """Returns a browser that is signed in at the provider, and its way back to the console."""

    def authorize(subject, groups, email=None, **tampered):
        visitor = httpx.Client(base_url=console.url, timeout=30)
        there = urlsplit(visitor.get("/sign-in/oidc").headers["location"])
        asked = dict(parse_qsl(there.query)) | tampered
        form = visitor.get(there._replace(query=urlencode(asked)).geturl(), follow_redirects=True)
        person = {"sub": subject, "email": email or f"{subject}@acme.example", "groups": groups}
        signed_in = visitor.get(form.url.join("done"), params=person)
        return visitor, visitor.get(signed_in.headers["location"]).headers["location"]

    return authorize


def test_a_person_signs_in_and_lands_on_the_page_asked_for(browser, console):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{console.url}/people")
        check_page(page, "single-sign-on")
        page.get_by_role("link", name="Sign in with single sign-on").click()
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("alert")).to_contain_text("nobody was chosen")
        page.get_by_role("link", name="Sign in with single sign-on").click()
        person = {"sub": "lead", "email": "lead@acme.example", "groups": "support,Mail Ops"}
        for name, text in person.items():
            page.fill(f"[name={name}]", text)
        page.get_by_role("button", name="Sign in").click()
        expect(page).to_have_url(f"{console.url}/people")
        expect(page.locator(".person")).to_contain_text("lead@acme.example admin")
        expect(page.get_by_role("row").filter(has_text="lead@")).to_contain_text("Single sign-on")


def test_the_role_follows_the_groups_and_ends_earlier_sessions(console, authorize):
    def role():
        query = "SELECT role FROM sendtrail.sign_ins WHERE name = 'mover@acme.example'"
        return console.sql(query)

    first, back = authorize("mover", "sre")
    first.get(back)
    assert (first.get("/people").status_code, role()) == (200, [("admin",)])
    second, back = authorize("mover", "support")
    second.get(back)
    assert (first.get("/people").status_code, role()) == (401, [("viewer",)])
    third, back = authorize("mover", "sales")
    assert third.get(back).status_code == 403
    assert [visitor.get("/people").status_code for visitor in (second, third)] == [401, 401]


def test_a_name_at_the_provider_takes_over_nobody(console, authorize):
    console.report("sign-ins", "add", "boss@acme.example", "--role", "admin")
    visitor, back = authorize("impostor", "support", email="boss@acme.example")
    visitor.get(back)
    query = "SELECT role, subject IS NULL FROM sendtrail.sign_ins WHERE name ^@ 'boss' ORDER BY 1"
    assert console.sql(query) == [("admin", True), ("viewer", False)]


def test_an_answer_counts_once_and_only_in_the_browser_that_asked(authorize):
    visitor, back = authorize("careful", "sre")
    other, _ = authorize("careful", "sre")
    assert (httpx.get(back).status_code, other.get(back).status_code) == (401, 401)
    cookies = {c.name: c.value for c in visitor.cookies.jar if c.name.startswith("sendtrail")}
    assert visitor.get(back).status_code == 303
    assert httpx.get(back, cookies=cookies, timeout=30).status_code == 502
    visitor, back = authorize("careful", "sre", nonce="of-another-sign-in")
    assert "nonce" in visitor.get(back).text
    assert visitor.get("/people").status_code == 401


@pytest.mark.parametrize(
    ("claim", "claims", "role"),
    [
        ("groups", {"groups": "sre"}, "admin"),
        ("groups", {"groups": ["SRE", {"sre": 1}]}, None),
        ("groups", {}, None),
        ("realm_access.roles", {"realm_access": {"roles": ["support"]}}, "viewer"),
        ("https://acme.example/groups", {"https://acme.example/groups": ["sre"]}, "admin"),
    ],
)
def test_groups_are_read_in_each_providers_shape(claim, claims, role):
    settings = Settings.parse(GROUPS | {"SENDTRAIL_OIDC_GROUPS_CLAIM": claim})
    unverified = {"iss": "i", "sub": "s", "email": "boss@acme.example", "email_verified": False}
    identity = identity_in(unverified | claims, settings)
    assert (identity.name, identity.role) == ("s", role)


def test_settings_that_cannot_work_are_refused():
    with pytest.raises(SendtrailError, match="https"):
        Settings.parse({"SENDTRAIL_OIDC_ISSUER": "http://id.acme.example"})
    half = {"SENDTRAIL_OIDC_ISSUER": "https://id.acme.example", "SENDTRAIL_OIDC_CLIENT_ID": "c"}
    with pytest.raises(SendtrailError, match="nobody could sign in"):
        Provider(Settings.parse(half))
