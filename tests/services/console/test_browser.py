"""Every page in Chromium: light, dark and on a phone."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import LOOKS, faults_of
from tests.support.console import IDA, MARKUP

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]


@pytest.mark.timeout(400)
@pytest.mark.parametrize("look", LOOKS)
def test_every_page_fits_and_shows_text_as_text(scene, open_page, look):
    page, faults = open_page(**LOOKS[look]), {}
    for name, path in scene.pages().items():
        assert page.goto(path).status == (404 if name == "nothing-found" else 200), name
        faults[name] = faults_of(page, name)
    assert not any(faults.values()), "\n".join(f"{n}: {f}" for n, f in faults.items() if f)
    page.goto(scene.pages()["hostile-timeline"])
    expect(page.locator("h1")).to_have_text(MARKUP)
    is_dark = page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(14, 16, 21)"
    assert is_dark == (look == "dark")


def test_the_keyboard_alone_gets_from_an_address_to_a_change(scene, open_page):
    page = open_page()

    def press_enter_on(text):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.textContent.trim()") == text:
                return page.keyboard.press("Enter")
        raise AssertionError(f"{text} cannot be reached")

    for _ in ("skip link", "name", "search box"):
        page.keyboard.press("Tab")
    page.keyboard.type(IDA + "\n")
    expect(page.locator("h1")).to_have_text(IDA)
    press_enter_on("Suppress")
    expect(page.get_by_role("dialog")).to_be_visible()
    press_enter_on("Suppress")
    expect(page.get_by_role("status")).to_contain_text("is suppressed here and at Resend")
    press_enter_on("Sign out")
    expect(page.locator("h1")).to_have_text("Sign in with a link")


def test_a_journey_is_written_previewed_and_locked(scene, open_page):
    page = open_page()
    page.goto("/journey")
    html = (
        "<b>{{ name }}</b><script>alert(1)</script><img src=http://127.0.0.1:9/x onerror=alert(2)>"
    )
    fields = {"id": "welcome", "trigger_key": "welcom", "from": "hello@acme.example"}
    for name, value in (fields | {"subject_0": "Hi {{ name }}", "html_0": html}).items():
        page.fill(f"[name={name}]", value)
    page.fill("[name=sample]", '{"name": "<i>Ida</i>"}')
    page.get_by_role("button", name="Preview").click()
    expect(page.frame_locator("iframe").locator("b")).to_have_text("<i>Ida</i>")
    page.get_by_role("button", name="Add a step").click()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("step 2 subject")
    page.get_by_role("button", name="Remove").last.click()
    page.fill("[name=trigger_key]", "welcome")
    page.select_option("[name=status]", "active")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("[name=trigger_key]")).not_to_be_editable()
    expect(page.get_by_text("Locked, since it has been active")).to_be_visible()
    scene.app.send(trigger_key="welcome")
