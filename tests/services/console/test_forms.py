"""What every form and dialog does, in Chromium."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from sendtrail.domain.access import activity
from tests.support.browser import LOOKS, check_page
from tests.support.console import MARKUP
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("forms")]


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def changes_by(scene, name):
    query = "SELECT action FROM sendtrail.activity WHERE name = %s AND status = 'done' ORDER BY id"
    return [action for (action,) in scene.deployment.sql(query, name)]


def begin_invitation(page, name):
    page.goto("/people")
    page.get_by_label("Name", exact=True).fill(name)


def test_a_double_click_a_reload_and_back_act_once_and_show_the_first_secret(scene, open_page):
    page = open_page("twice")
    begin_invitation(page, "invited-once")
    page.get_by_role("button", name="Invite").dblclick()
    link = page.locator(".copyable pre").text_content()
    page.reload()
    expect(page.locator(".copyable pre")).to_have_text(link)
    page.go_back()
    page.get_by_label("Name", exact=True).fill("invited-once")
    press(page, "Invite")
    expect(page.locator(".copyable pre")).to_have_text(link)
    assert changes_by(scene, "twice") == ["Add a sign-in"]
    check_page(page, "invited")

    stored = scene.deployment.sql("SELECT answer FROM sendtrail.api_answers")
    assert stored
    assert not any(link.encode()[-43:] in answer for (answer,) in stored)
    result = page.url
    assert open_page("twice").goto(result).status == 410  # the same person in another browser
    page.goto(scene.link("next-at-this-desk"))
    assert page.goto(result).status == 410


def test_clicks_that_arrive_together_all_get_the_first_result(scene):
    visitor = scene.visitor("hasty")
    fields = {"form_token": "one", "mode": "live", "name": "Hasty"}
    with ThreadPoolExecutor(6) as pool:
        pages = list(pool.map(lambda _: visitor.submit("/keys/create", **fields), range(6)))
    assert len({re.search(r"st_live_\w+", page.text)[0] for page in pages}) == 1
    assert len(changes_by(scene, "hasty")) == 1


def test_a_form_sent_again_says_that_it_did_nothing(scene, open_page):
    scene.link("comes-back", "viewer")
    page = open_page("again")
    page.goto("/people")

    def revoke():
        press(page.get_by_role("row").filter(has_text="comes-back"), "Revoke")
        press(page.get_by_role("dialog", name="Revoke comes-back?"), "Revoke")

    revoke()
    expect(page.locator(".notice.good")).to_contain_text("Revoked")
    link = scene.link("comes-back", "viewer")
    page.go_back()
    revoke()
    expect(page.get_by_role("status")).to_contain_text("was not carried out again")
    expect(page.locator(".notice.good")).to_have_count(0)
    expect(open_page(link=link).locator(".person")).to_contain_text("comes-back")


def test_a_dialog_names_its_subject_and_holds_clicks_and_the_keyboard(scene, open_page):
    scene.link("stays", "viewer")
    page = open_page("cautious")
    page.goto("/people")
    beneath = page.get_by_role("button", name="Sign out", exact=True).bounding_box()
    opener = page.get_by_role("row").filter(has_text="stays").get_by_role("button", name="Revoke")
    opener.dblclick()
    dialog = page.get_by_role("dialog", name="Revoke stays?")
    expect(dialog.get_by_role("button", name="Go back")).to_be_focused()
    page.mouse.click(beneath["x"] + 5, beneath["y"] + 5)
    for key in ["Tab"] * 3 + ["Shift+Tab"] * 3:
        page.keyboard.press(key)
        expect(dialog.locator(":focus")).to_have_count(1)
    check_page(page, "dialog")
    page.keyboard.press("Escape")
    expect(dialog).to_be_hidden()
    expect(opener).to_be_focused()
    page.reload()
    expect(page.locator("h1")).to_have_text("People")
    assert changes_by(scene, "cautious") == []


def test_a_refused_form_keeps_its_values_and_marks_the_field(scene, open_page):
    scene.link(MARKUP, "viewer")
    page = open_page("mistaken", **LOOKS["phone"])
    begin_invitation(page, MARKUP)
    page.get_by_label("Role", exact=True).select_option("admin")
    press(page, "Invite")
    name = page.get_by_label("Name", exact=True)
    expect(name).to_have_accessible_description(re.compile("has a sign-in already"))
    expect(name).to_have_value(MARKUP)
    expect(name).to_be_focused()
    expect(page.get_by_label("Role", exact=True)).to_have_value("admin")
    check_page(page, "refused-form")
    name.fill("corrected")
    press(page, "Invite")
    expect(page.get_by_role("status")).to_contain_text("as an admin")


def test_a_bad_filter_keeps_the_others_and_shows_no_rows(open_page):
    page = open_page()
    page.goto("/events?subject=receipt&since=whenever&until=never")
    expect(page.locator("[aria-invalid]")).to_have_accessible_description(re.compile("a time such"))
    for name, typed in {"subject": "receipt", "since": "whenever", "until": "never"}.items():
        expect(page.locator(f"[name={name}]")).to_have_value(typed)
    expect(page.get_by_role("table")).to_be_hidden()
    check_page(page, "bad-filter")


def test_a_refusal_is_never_green(scene, open_page):
    page = open_page("refused")
    scene.visitor("refused").submit("/people/revoke", name="nobody")
    [[entry]] = scene.deployment.sql("SELECT id FROM sendtrail.activity WHERE name = 'refused'")
    page.goto(f"/people?done={entry}")
    expect(page.locator(".notice.bad")).to_contain_text("There is no sign-in 'nobody'")
    expect(page.locator(".notice.good")).to_have_count(0)


def test_text_survives_signing_in_again(scene, open_page):
    page = open_page("returning")
    other_tab = page.context.new_page()
    begin_invitation(page, "typed-before")
    other_tab.goto(scene.link("returning"))
    press(page, "Invite")
    expect(page.get_by_role("status")).to_contain_text("typed-before")

    begin_invitation(page, "typed-while-out")
    press(other_tab, "Sign out")
    expect(other_tab.locator("h1")).to_have_text("Sign in with a link")
    press(page, "Invite")
    expect(page.get_by_text("You are signed out, so nothing was done")).to_be_visible()
    check_page(page, "signed-out-form")
    other_tab.goto(scene.link("returning"))
    press(page, "Send it again")
    expect(page.get_by_role("status")).to_contain_text("typed-while-out")

    begin_invitation(page, "typed-by-another")
    other_tab.goto(scene.link("someone-else"))
    press(page, "Invite")
    expect(page.get_by_role("alert")).to_contain_text("under another name")
    expect(page.get_by_text("typed-by-another")).to_be_visible()
    assert changes_by(scene, "someone-else") == []


def test_sign_out_works_on_error_pages_and_signing_in_returns_to_the_page_asked_for(
    scene, open_page
):
    page = open_page("leaving", "viewer")
    for path in ("/no-such-page", "/email?id=none", "/keys/create"):
        page.goto(path)
        press(page, "Sign out")
        expect(page.locator("h1")).to_have_text("Sign in with a link")
        assert page.goto(asked := "/events?subject=a%20b%26c&tenant=acme").status == 401
        page.goto(scene.link("leaving", "viewer"))
        assert page.url == scene.url + asked


def test_a_person_is_invited_demoted_signed_out_everywhere_and_revoked(scene, open_page):
    page = open_page("host", permissions=["clipboard-read", "clipboard-write"])

    def copy_link():
        press(page, "Copy")
        expect(page.get_by_text("Copied.")).to_be_visible()
        return page.evaluate("navigator.clipboard.readText()")

    begin_invitation(page, "guest")
    page.get_by_label("Role", exact=True).select_option("admin")
    press(page, "Invite")
    guest, row = open_page(link=copy_link()), page.get_by_role("row").filter(has_text="guest")
    expect(guest.locator(".person")).to_contain_text("guest admin")
    press(row, "Make viewer")
    with page.expect_navigation():
        press(page.get_by_role("dialog"), "Make viewer")
    assert guest.reload().status == 401

    guest.goto(link := copy_link())
    phone = open_page(link=link)
    phone.goto("/people")
    expect(phone.get_by_role("table")).to_have_count(0)
    press(phone, "Sign out everywhere")
    press(phone.get_by_role("dialog"), "Sign out everywhere")
    expect(phone.locator("h1")).to_have_text("Sign in with a link")
    assert (guest.reload().status, guest.goto(link).status) == (401, 401)

    scene.visitor().submit("/people/revoke", name="guest")
    press(row, "New link")  # on a page that is stale by now
    expect(page.get_by_role("alert")).to_contain_text("There is no sign-in 'guest'")
    assert scene.visitor("host").submit("/people/revoke", name="host").status_code == 409


def test_a_person_chooses_a_time_zone_for_all_their_browsers(open_page):
    page = open_page("far-away", "viewer", timezone_id="Asia/Tokyo")
    page.goto("/events?tenant=acme")
    press(page, "Change the time zone")
    page.get_by_label("Time zone", exact=True).fill("Mars/Olympus")
    press(page, "Set time zone")
    expect(page.get_by_role("dialog")).to_contain_text("'Mars/Olympus' is not a time zone")
    press(page, "Use this device's")
    press(page, "Set time zone")
    expect(page).to_have_url(re.compile(r"/events\?tenant=acme$"))
    for browser in (page, open_page("far-away", "viewer")):
        browser.goto("/events")
        expect(browser.locator("footer")).to_contain_text("Times are in Asia/Tokyo")
        shown = browser.locator("td time").first
        there = datetime.fromisoformat(shown.get_attribute("datetime"))
        expect(shown).to_have_text(f"{there.astimezone(ZoneInfo('Asia/Tokyo')):%Y-%m-%d %H:%M:%S}")


def test_only_our_own_script_runs(open_page):
    page, violations = open_page(), []
    page.on("console", lambda message: violations.append(message.text))
    page.evaluate("""() => document.body.append(
        Object.assign(document.createElement("script"), { text: "window.ran = true" }))""")
    wait_for(lambda: page.evaluate("true") and violations)
    assert ("script-src 'self'" in violations[0], page.evaluate("window.ran")) == (True, None)


def test_messages_shows_outcomes_and_pauses_only_what_exists(scene, open_page):
    page = open_page("pauser", **LOOKS["phone"])
    page.goto("/messages?to=@resend.dev&tenant=ACME")
    expect(page.locator("tbody tr")).to_contain_text([re.compile(r"bounced\s+No such mailbox")])
    press(page, "Pause some")
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_label("Tenant")).to_have_value("acme")
    dialog.get_by_label("Tenant").clear()
    dialog.get_by_label("Journey id").fill("password_reset")
    press(dialog, "Pause")
    expect(dialog).to_contain_text("That is the trigger key of password-reset")
    dialog.get_by_label("Tenant").fill("acme")
    dialog.get_by_label("Journey id").fill("password-reset")
    press(dialog, "Pause")
    expect(page.locator(".notice.good")).to_contain_text("Paused acme's mail of the journey")
    check_page(page, "paused")
    press(page, "Resume")
    expect(page.locator(".notice.good")).to_contain_text("Resumed")
    assert scene.visitor().submit("/messages/pause", scope="some").status_code == 422

    page.goto("/activity?name=pauser")
    expect(page.locator("tbody .badge")).to_have_text(["done", "done", "refused"])
    check_page(page, "own-activity")


def test_long_lists_of_messages_and_changes_have_a_total(scene):
    scene.app.send_many(51, tenant="globex")
    for _ in range(51):
        activity.begin(scene.app.db, "busy", "Add a tenant")
    visitor = scene.visitor()
    assert "1\N{EN DASH}50 of 51 messages" in visitor.get("/messages?tenant=globex").text
    assert "1\N{EN DASH}50 of 51 changes" in visitor.get("/activity?name=busy").text
