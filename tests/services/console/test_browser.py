"""Every page in Chromium: light, dark and on a phone."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import LOOKS, faults_of
from tests.support.console import IDA, MARKUP

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]


@pytest.mark.timeout(600)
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
