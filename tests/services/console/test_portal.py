"""G10 for the portal, checked on every route of the console, so that no later page is left out."""

import re
from dataclasses import replace
from urllib.parse import quote_plus

import httpx
import pytest

from sendtrail.domain.access import sign_ins
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.infra.database import connect
from sendtrail_console.app import VIEWS, Console
from sendtrail_console.portal import PAGES, Portal
from tests.api.two_tenants import SHARED_ADDRESS, mentions, stored_rows, things_of, two_tenants
from tests.support.portal import Document, Guest, Target, serving

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("portal")]

NOBODYS = things_of("nobody")
# What a visitor could type into a field, whether or not a page offers it.
TYPED = {
    "tenant": ["tenant"],
    "name": ["tenant"],
    "q": ["address", "domain", "email", "event", "message", "idempotency_key", "tenant"],
    "to": ["address"],
    "address": ["address", "suppressed"],
    "subject": ["subject"],
    "tag": ["tag"],
    "journey": ["journey"],
    "email_id": ["email"],
    "event_id": ["event"],
}
OF_THE_INSTALLATION = re.compile(
    r"Sendtrail|SENDTRAIL_|sendtrail [a-z]|[Aa]ll tenants|archiver|router|reconciler|pusher"
    r"|gap.monitor|proven complete|runbook|disk of|webhook at Resend"
)
_VARYING = re.compile(r"\d{4}-\d\d-\d\d[ T][\d:.]+|\d\d:\d\d|\b(?:job|key|st_live|ep|whsec)_\S+")


class Walk:
    def __init__(self, api, ours, theirs, url):
        self.api, self.ours, self.theirs, self.url, self.guests = api, ours, theirs, url, []

    def link(self, tenant="acme", **options):
        made = self.api.admin.post(f"/tenants/{tenant}/portal-links", json=options)
        return made.raise_for_status().json()["url"]

    def guest(self, link=None, **options):
        self.guests.append(Guest(self.url, link or self.link(**options)))
        return self.guests[-1]

    def crawl(self, guest):
        """Follow each kind of link once. Return those and the forms, and what was wrong."""
        starts = [{"q": SHARED_ADDRESS}, {"q": "nothing"}, {"q": self.ours["suppressed"]}]
        waiting = [Target("GET", "/", {}), *(Target("GET", "/search", q) for q in starts)]
        seen, faults = {}, []
        while waiting:
            target = waiting.pop(0)
            kinds = {(name, self._kind_of(text)) for name, text in target.fields.items()}
            key = (target.method, target.path, frozenset(kinds))
            if seen.setdefault(key, target) is not target or target.method != "GET":
                continue
            answer = guest.ask(target)
            if answer.status_code != 200 and target.path != "/search":
                faults.append(f"{target} is offered, and answers {answer.status_code}")
            if answer.headers["content-type"].startswith("text/html"):
                faults += self._leaks(target, answer.text)
                waiting += Document(answer.text).targets
        return [target for target in seen.values() if target.path in PAGES], faults

    def probe(self, guest, targets):
        """Name the other tenant's things. The answer must be the one for what nobody has."""
        faults, tried = [], set()
        for target in targets:
            # In a query `name` is a tenant's. In a form it is free text, which is shown again.
            names = {"tenant", "name", *target.fields}
            for name in names - {"name"} if target.method == "POST" else names:
                own = self._kind_of(target.fields.get(name))
                for kind in {*TYPED.get(name, ()), own} - {None}:
                    if (key := (target.method, target.path, name, kind)) in tried:
                        continue
                    tried.add(key)
                    before, theirs, after = (
                        self._answer(guest, target, name, other[kind])
                        for other in (NOBODYS, self.theirs, NOBODYS)
                    )
                    if theirs[0] not in (before[0], after[0]) or theirs[0].startswith("5"):
                        faults.append(f"{key} tells apart: {theirs[0]} | {after[0]}")
                    faults += self._leaks(key, theirs[1])
        return faults

    def _answer(self, guest, target, name, value):
        """Return the answer's text and its HTML, without what the request itself named."""
        answer = guest.ask(replace(target, fields=target.fields | {name: value}))
        html = answer.text.replace(value, "NAMED").replace(quote_plus(value), "NAMED")
        if answer.is_success and target.method == "POST":  # It changed a thing of our own.
            return "done", html
        return f"{answer.status_code} {_VARYING.sub('', Document(html).text)}", html

    def _kind_of(self, text):
        return next((kind for kind, thing in self.ours.items() if thing == text), None)

    def _leaks(self, target, html):
        shown = [*mentions(html, self.theirs), *OF_THE_INSTALLATION.findall(Document(html).text)]
        return [f"{target} shows {thing}" for thing in shown]


@pytest.fixture(scope="module")
def walk(servers, tmp_path_factory):
    with (
        two_tenants(servers, tmp_path_factory.mktemp("portal")) as (api, ours, theirs),
        serving(Portal(api.deployment.settings)) as url,
    ):
        yield (walk := Walk(api, ours, theirs, url))
        for guest in walk.guests:
            guest.close()


def test_the_portal_has_no_route_but_those_that_it_lists(walk):
    guest, console = walk.guest(keys=True), Console(walk.api.deployment.settings)
    of_any_site = re.compile(r"/(api/|static|sign-in$|sign-out$|result$|time-zone$)")
    routes = {(route.method, route.resource.canonical) for route in console.app.router.routes()}
    assert routes >= VIEWS.keys()
    for method, path in routes:
        if path not in PAGES and not of_any_site.match(path):
            assert guest.ask(Target(method, path, {})).status_code == 404, path


@pytest.mark.parametrize("options", [{"role": "viewer"}, {"keys": True}])
def test_a_visitor_sees_and_changes_nothing_of_another_tenant_or_the_installation(walk, options):
    guest, before = walk.guest(**options), stored_rows(walk.api.deployment)
    targets, faults = walk.crawl(guest)
    reached = {(target.method, target.path) for target in targets}
    if "keys" in options:
        assert reached == {(method, path) for method, path in VIEWS if path in PAGES}
    else:
        assert {method for method, _ in reached} == {"GET"}
    ending_last = sorted(targets, key=lambda t: (t.method, t.path.endswith(("disable", "delete"))))
    faults += walk.probe(guest, ending_last)
    for row in before ^ stored_rows(walk.api.deployment):
        if mentions(row, walk.theirs) or not mentions(row, walk.ours):
            faults.append(f"changed {row}")
    assert not faults, "\n".join(faults)


def test_the_walk_fails_if_the_portal_forgets_a_visitors_tenant(walk, monkeypatch):
    visit = Portal.visit

    def forgetful(*arguments, **options):
        context = visit(*arguments, **options)
        return replace(context, caller=replace(context.caller, reach=ALL_TENANTS))

    guest = walk.guest()
    monkeypatch.setattr(Portal, "visit", forgetful)
    faults = "\n".join(walk.probe(guest, [Target("GET", "/event", {"id": walk.ours["event"]})]))
    assert ("tells apart" in faults, "shows globex" in faults) == (True, True)


def test_a_link_allows_only_its_role_and_keys_only_if_asked(walk):
    admin, viewer = walk.guest(), walk.guest(role="viewer", keys=True)
    assert admin.get("/keys").status_code == 404
    assert admin.submit("/keys/create", mode="live").status_code == 404
    assert "acme-key" in viewer.get("/keys").text
    for method, path in VIEWS:
        if method == "POST" and path in PAGES:
            assert viewer.submit(path).status_code == 403, path
    more = walk.guest(keys=True).submit("/keys/create", mode="live", admin="true")
    assert more.status_code == 403


def test_a_session_of_the_portal_is_none_of_the_console_and_the_other_way_round(walk):
    settings, guest = walk.api.deployment.settings, walk.guest()
    with connect(settings) as db:
        assert not any(sign_ins.signed_in(db, cookie) for cookie in guest.cookies.values())
        assert not sign_ins.open_session(db, walk.link().rpartition("=")[2])
        link = sign_ins.issue_link(db, settings, "ada", "admin")
    assert walk.guest(link).first.status_code == 401


def test_a_visit_ends_with_its_link_its_key_or_its_tenant(walk):
    api = walk.api
    old = walk.link(expires_after="1s")
    api.deployment.sql("UPDATE sendtrail.portal_tokens SET expires_at = now() WHERE kind = 'link'")
    assert "This link no longer works" in walk.guest(old).first.text

    backend = api.client(tenant="acme")
    guest = walk.guest(backend.post("/tenants/acme/portal-links").json()["url"])
    assert guest.first.status_code == 200
    key = backend.headers["authorization"].removeprefix("Bearer ")
    api.deployment.run("keys", "revoke", key)
    assert guest.get("/").status_code == 401

    guest, other = walk.guest(), walk.guest(tenant="globex")
    api.admin.delete("/tenants/acme/portal-links").raise_for_status()
    assert (guest.get("/").status_code, other.get("/").status_code) == (401, 200)
    api.admin.delete("/tenants/globex").raise_for_status()
    assert other.get("/").status_code == 401


def test_the_portal_carries_the_operators_name_logo_and_way_back(walk, tmp_path):
    (logo := tmp_path / "logo.svg").write_text("<svg xmlns='http://www.w3.org/2000/svg'/>")
    brand = {"portal_name": "Hooli <Mail>", "portal_logo": logo}
    with serving(Portal(walk.api.deployment.settings.model_copy(update=brand))) as url:
        walk.guests.append(guest := Guest(url, walk.link(return_url="https://hooli.example/a")))
        assert '<a href="https://hooli.example/a">← Back to Hooli &lt;Mail&gt;' in guest.first.text
        assert httpx.get(f"{url}/logo").text == logo.read_text()
        assert httpx.get(f"{url}/api/v1/events").status_code == 401
