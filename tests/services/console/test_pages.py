import html
import re
from datetime import UTC, datetime

import httpx
import pytest

from sendtrail_console.app import _SECTIONS
from tests.support.console import IDA, SECRET_PATH
from tests.support.resend import LIST
from tests.support.waiting import wait_for
from tests.support.webhooks import email_event

# The scene takes a while to build, so these stay on one worker.
pytestmark = pytest.mark.xdist_group("console")

CHANGES = [
    path
    for section in _SECTIONS
    for method, path in section.routes.views
    if method == "POST" and ("GET", path) not in section.routes.views
]


def link_in(page, label):
    found = re.search(rf'href="([^"]+)">{label}<', page.text)
    return found and html.unescape(found[1])


def test_nothing_shows_without_a_sign_in_and_a_revoked_one_ends_at_once(scene):
    for path in [*scene.pages().values(), "/sign-in?token=wrong"]:
        response = httpx.get(scene.url + path)
        assert (response.status_code, IDA in response.text) == (401, False)
    [made] = scene.deployment.report("sign-ins", "add", "bo", "--role", "viewer")
    with httpx.Client(base_url=scene.url) as visitor:
        cookie = visitor.get(made["link"]).headers["set-cookie"]
        assert ("HttpOnly" in cookie, "SameSite=Lax" in cookie) == (True, True)
        assert visitor.get("/").status_code == 200
        scene.deployment.report("sign-ins", "revoke", "bo")
        assert (visitor.get("/").status_code, visitor.get(made["link"]).status_code) == (401, 401)
    link = scene.link("late")
    scene.deployment.sql(
        "UPDATE sendtrail.sign_in_tokens SET expires_at = now() WHERE name = 'late'"
    )
    assert httpx.get(link).status_code == 401


def test_one_search_finds_the_email_by_anything(scene):
    visitor = scene.visitor()
    for text in (
        scene.email_id.upper(),
        scene.click.event_id,
        scene.message_id,
        " password-reset-1042 ",
    ):
        page = visitor.get("/search", params={"q": text})
        steps = re.findall(r"<p><strong>(\w+)</strong>", page.text)
        assert (steps[:2], set(steps[2:])) == (
            ["Requested", "Accepted"],
            {"Sent", "Delivered", "Clicked"},
        )
        [told] = scene.deployment.report("find", text)
        assert (told["email_id"], told["outcomes"]) == (scene.email_id, {IDA: "email.clicked"})
    assert (
        visitor.get("/search", params={"q": "Ida <IDA@mail.example>"}).url.params["address"] == IDA
    )
    assert visitor.get("/search", params={"q": scene.dead.event_id}).url.path == "/event"
    assert visitor.get("/search", params={"q": "' OR true --"}).status_code == 404


def test_an_addresss_page_has_its_unsent_mail_its_suppression_and_the_proof(scene):
    [told] = scene.deployment.report("find", IDA)
    assert sorted(mail["outcome"] for mail in told["mail"]) == [
        "email.bounced",
        "email.clicked",
        "recorded",
    ]
    [narrowed] = scene.deployment.report("find", IDA, "--subject", "YOUR PASSWORD")
    assert len(narrowed["mail"]) == 2
    visitor = scene.visitor()
    page = visitor.get("/address", params={"address": IDA, "subject": "password"}).text
    assert (page.count("Reset your password, Ida"), "proven complete" in page) == (2, True)
    page = visitor.get("/address", params={"address": "bounced@resend.dev"})
    assert "bounced for good" in page.text
    assert "No such mailbox" in visitor.get(link_in(page, "See that email")).text


def test_an_addresss_pages_have_each_email_once_with_its_true_outcome(scene):
    to, emails = ["busy@mail.example"], [f"busy-{number}" for number in range(70)]
    hooks = [email_event(k, email_id=e, to=to) for k in ("sent", "bounced") for e in emails]
    scene.deployment.produce(hooks, received_at=datetime.now(UTC))
    scene.deployment.settle("archiver")
    visitor = scene.visitor()
    first = visitor.get("/address", params={"address": to[0], "type": "sent"})
    both = first.text + visitor.get(link_in(first, "Next")).text
    assert sorted(re.findall(r"/email\?id=(busy-\d+)", both)) == sorted(emails)
    assert both.count('<span class="badge bad">bounced') == 70


def test_the_archives_pages_are_the_commands_list(scene):
    filters = {"tenant": "globex", "type": "email.opened", "tag": "tenant_id=globex", "since": "1d"}
    options = [part for name, value in filters.items() for part in (f"--{name}", value)]
    expected = [event["event_id"] for event in scene.deployment.report("events", "list", *options)]
    visitor, found = scene.visitor(), []
    page = visitor.get("/events", params=filters)
    while True:
        found += re.findall(r'/event\?id=(\w+)"', page.text)
        if not (older := link_in(page, "Next")):
            break
        page = visitor.get(older)
    assert (found, len(found) > 100) == (expected, True)


def test_the_overview_says_what_is_wrong_for_all_or_one(scene):
    visitor = scene.visitor()
    everyone, globex = visitor.get("/?range=7d").text, visitor.get("/?range=7d&tenant=globex").text
    assert ("Sends with no outcome: 1." in everyone, "no outcome: 1." in globex) == (True, False)
    assert "reached no tenant: 4." in everyone
    query = (
        "SELECT count(*) FROM sendtrail.events WHERE type = 'email.sent' AND concat(tenant) ~ %s"
    )
    for page, tenant in [(everyone, ""), (globex, "globex")]:
        [[sent]] = scene.deployment.sql(query, tenant)
        assert f">{sent:,}</a>" in page
    assert everyone.count("<svg") == 6


def test_a_viewer_changes_nothing_and_sees_no_secret(scene):
    admin, viewer = scene.visitor(), scene.visitor("vi", "viewer")
    assert [
        SECRET_PATH in admin.get(scene.pages()[name]).text for name in ("timeline", "event")
    ] == [True] * 2
    for path in [*scene.pages().values(), f"/event?id={scene.click.event_id}&exact=1"]:
        response = viewer.get(path)
        assert response.status_code in (200, 404)
        page = response.text
        assert not any(secret in page for secret in (SECRET_PATH, "user:pass"))
        assert set(re.findall(r'method="post" action="([^"]+)"', page)) <= {
            "/sign-out",
            "/time-zone",
            "/journey",
        }
    assert {viewer.submit(path).status_code for path in [*CHANGES, "/journey"]} == {403}
    assert scene.deployment.sql("SELECT 1 FROM sendtrail.activity WHERE name = 'vi'") == []


def test_a_change_must_come_from_the_sessions_own_page(scene):
    visitor, other = scene.visitor("careful"), scene.visitor()
    for path in CHANGES:
        assert visitor.post(path, data={}).status_code == 403
        assert visitor.post(path, data={"csrf_token": other.csrf_token}).status_code == 403
        headers = {"sec-fetch-site": "same-site"}
        assert (
            visitor.post(path, data={"csrf_token": visitor.csrf_token}, headers=headers).status_code
            == 403
        )
        assert visitor.get(path).status_code == 405
    assert scene.deployment.sql("SELECT 1 FROM sendtrail.activity WHERE name = 'careful'") == []


@pytest.mark.parametrize(
    "path",
    [
        "/events?since=soon",
        "/events?tag=x",
        "/events?q=%00",
        "/?range=1y",
        "/activity?after=x",
        "/unrouted?after=99999999999999999999",
        "/address",
        "/email?id=none",
        "/replay?what=archived&tenant=none",
        "/static/../app.py",
    ],
)
def test_a_faulty_link_gets_a_page_that_says_so(scene, path):
    page = scene.visitor().get(path)
    assert (page.status_code in (400, 404, 422), 'role="alert"' in page.text) == (True, True)


def test_a_gap_can_be_recovered_or_dismissed_and_that_is_recorded(scene):
    visitor, resend = scene.visitor("on-call"), scene.resend
    assert "mail stuck" in visitor.get("/gaps").text
    resend.play("sent", email=(other := resend.new_email("initech")))
    wait_for(lambda: other.id in visitor.get("/gaps?tenant=initech").text)
    listed = resend.requests[LIST]
    assert "being checked again" in visitor.submit("/gaps/recover", email_id=other.id).text
    wait_for(lambda: resend.requests[LIST] > listed)
    page = visitor.submit("/gaps/dismiss", email_id=other.id, recipient=IDA).text
    assert ("Gaps dismissed: 1" in page, scene.stuck.id in page) == (True, True)
    recorded = scene.deployment.sql(
        "SELECT action FROM sendtrail.activity WHERE name = 'on-call' ORDER BY id"
    )
    assert recorded == [("Recover gaps",), ("Dismiss gaps",)]


def test_unrouted_events_have_their_reason_and_a_replay_is_counted_first(scene):
    visitor, deployment = scene.visitor(), scene.deployment
    assert "No tag and no domain" in visitor.get("/unrouted").text
    assert "The body is not JSON" in visitor.get("/unrouted?dead=1").text
    page = visitor.get("/replay", params={"what": "archived", "email_id": scene.email_id}).text
    assert ("3 events would be replayed" in page, deployment.records(deployment.topics.replay)) == (
        True,
        [],
    )
    form = page.partition('action="/replay/start"')[2].partition("</form>")[0]
    fields = dict(re.findall(r'name="(\w+)" value="([^"]*)"', form))
    assert "Started rpl_" in visitor.submit("/replay/start", **fields).text
    topic = deployment.topics.of_tenant("acme")
    wait_for(lambda: sum(bool(event.replay_id) for event in deployment.events_on(topic)) == 3)


def test_keys_suppressions_tenants_and_messages_can_be_managed(scene):
    visitor, app = scene.visitor(), scene.app
    key = re.search(r"st_live_\w+", visitor.submit("/keys/create", mode="live", name="Shop").text)[
        0
    ]
    assert key not in visitor.get("/keys").text + visitor.get("/activity").text
    assert "Paused all" in visitor.submit("/messages/pause", scope="all").text
    app.await_state(ids := app.send(key), "held", "paused")
    assert "Canceled" in visitor.submit("/messages/cancel", id=ids[0]).text
    assert visitor.submit("/messages/cancel", id=ids[0]).status_code == 409
    visitor.submit("/messages/resume")
    [key_id] = [k["id"] for k in scene.deployment.report("keys", "list") if k["name"] == "Shop"]
    visitor.submit("/keys/revoke", id=key_id)
    assert app.post(app.body(), key)[0] == 401

    assert (
        "here and at Resend" in visitor.submit("/suppressions/add", address="x@mail.example").text
    )
    assert app.outcome(app.body(to="x@mail.example")) == (202, "suppressed")
    visitor.submit("/suppressions/remove", address="x@mail.example")
    assert "x@mail.example" not in scene.resend.account.suppressed

    password = re.search(r"sasl.password=(\S+)", visitor.submit("/tenants/add", name="hooli").text)[
        1
    ]
    assert (
        password
        not in visitor.submit("/tenants/rotate", name="hooli").text + visitor.get("/activity").text
    )
    assert "Removed hooli" in visitor.submit("/tenants/remove", name="hooli").text


def test_the_editor_saves_no_stale_form_and_no_locked_key(scene):
    visitor = scene.visitor()
    fields = {"id": "edited", "trigger_key": "a", "from": "a@acme.example", "status": "active"}
    fields |= {"subject_0": "Hi", "text_0": "One\r\nTwo", "senders": "globex | b@globex.example"}
    page = visitor.submit("/journey/save", **fields).text
    assert "Locked, since it has been active" in page
    assert "exists already" in visitor.submit("/journey/save", **fields | {"name": "B"}).text
    fields["version"] = re.search(r'name="version" value="([^"]+)"', page)[1]
    assert "is locked" in visitor.submit("/journey/save", **fields | {"trigger_key": "b"}).text
    assert "Saved" in visitor.submit("/journey/save", **fields | {"name": "New"}).text
    assert "after you opened it" in visitor.submit("/journey/save", **fields).text
    [[stored]] = scene.deployment.sql(
        "SELECT definition FROM sendtrail.journeys WHERE id = 'edited'"
    )
    assert (stored["steps"][0]["text"], stored["senders"]) == (
        "One\nTwo",
        {"globex": {"from": "b@globex.example"}},
    )
