"""In Chromium. With SCREENSHOTS set to a folder, every page is saved there."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.console import IDA, MARKUP
from tests.support.programs import find_chromium

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]

LOOKS = {
    "light": {"viewport": {"width": 1280, "height": 860}},
    "dark": {"viewport": {"width": 1280, "height": 860}, "color_scheme": "dark"},
    "phone": {"viewport": {"width": 375, "height": 740}, "is_mobile": True},
}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium())


@pytest.fixture
def open_page(browser, scene):
    """Signs in. Afterwards it checks that no script ran, and that nothing came from elsewhere."""
    contexts, dialogs, requests = [], [], []

    def open_(**look):
        contexts.append(context := browser.new_context(base_url=scene.url, **look))
        page = context.new_page()
        page.on("dialog", lambda dialog: (dialogs.append(dialog.message), dialog.dismiss()))
        page.on("requestfinished", lambda request: requests.append(request.url))
        page.goto(scene.link())
        return page

    yield open_
    for context in contexts:
        context.close()
    assert dialogs == []
    assert [url for url in requests if not url.startswith(scene.url)] == []


@pytest.mark.parametrize("look", LOOKS)
def test_every_page_fits_and_shows_text_as_text(scene, open_page, look):
    page = open_page(**LOOKS[look])
    for name, path in scene.pages().items():
        assert page.goto(path).status == (404 if name == "nothing-found" else 200), name
        expect(page.locator("h1")).to_be_visible()
        assert (
            page.evaluate("document.documentElement.scrollWidth")
            <= LOOKS[look]["viewport"]["width"]
        ), name
        cut_off = "tables => tables.filter(t => t.scrollWidth > t.clientWidth).length"
        assert page.eval_on_selector_all(".table", cut_off) == 0, name
        assert page.locator("script, main img").count() == 0, name
        unnamed = "e => e.filter(c => !c.labels?.length && !c.ariaLabel).length"
        assert page.eval_on_selector_all("input:not([type=hidden]), select, textarea", unnamed) == 0
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{look}-{name}.png"), full_page=True)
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
    expect(page.get_by_role("alert")).to_contain_text("steps 2 subject")
    page.get_by_role("button", name="Remove").last.click()
    page.fill("[name=trigger_key]", "welcome")
    page.select_option("[name=status]", "active")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("[name=trigger_key]")).not_to_be_editable()
    expect(page.get_by_text("Locked, since it has been active")).to_be_visible()
    scene.app.send(trigger_key="welcome")
