"""Checks of a page in Chromium. With SCREENSHOTS set to a folder, each page is saved there."""

import os
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

LOOKS = {
    "light": {"viewport": {"width": 1280, "height": 860}},
    "dark": {"viewport": {"width": 1280, "height": 860}, "color_scheme": "dark"},
    "phone": {"viewport": {"width": 375, "height": 740}, "is_mobile": True, "has_touch": True},
}
# A preview's frame allows no script, and its mail is the user's own.
_AXE_OPTIONS = {"resultTypes": ["violations"], "iframes": False, "preload": False}

_CUT_OFF = "tables => tables.filter(table => table.scrollWidth > table.clientWidth).length"
_UNNAMED = "fields => fields.filter(f => !f.labels?.length && !f.ariaLabel).map(f => f.name)"
# A link within a sentence is exempt, as in WCAG 2.5.5. A checkbox is pressed by its label.
_SMALL_TARGETS = """targets => targets
    .filter(target => target.checkVisibility() && getComputedStyle(target).display != "inline")
    .filter(target => {
        const { width, height } = (target.closest("label") ?? target).getBoundingClientRect();
        return Math.min(width, height) < 43.5;
    }).map(target => target.outerHTML.slice(0, 120))"""
_BROKEN_WORDS = """() => {
    const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    const broken = [], range = new Range();
    while (texts.nextNode()) {
        const text = texts.currentNode;
        if (text.parentElement.closest("pre, code, .id, .address, textarea")) continue;
        for (const word of text.data.matchAll(/(?<!\\S)\\p{L}{2,20}(?=[.,:]?(\\s|$))/gu)) {
            range.setStart(text, word.index);
            range.setEnd(text, word.index + word[0].length);
            const lines = new Set([...range.getClientRects()].map(box => box.top));
            if (lines.size > 1) broken.push(word[0]);
        }
    }
    return broken;
}"""


def faults_of(page, name):
    """Return what is wrong with the look of the open page."""
    expect(page.locator("h1")).to_be_visible()
    width = page.viewport_size["width"]
    is_dark = page.evaluate("matchMedia('(prefers-color-scheme: dark)').matches")
    look = "phone" if width < 760 else "dark" if is_dark else "light"
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{look}-{name}.png"), full_page=True)
    each = page.eval_on_selector_all
    targets = "a, button, summary, select, textarea, input"
    faults = {
        "too wide by": max(0, page.evaluate("document.documentElement.scrollWidth") - width),
        "tables cut off": each(".table", _CUT_OFF),
        "markup from text": page.locator(
            "script:not([src^='/static/']), main img:not(.brand > *)"
        ).count(),
        "unnamed fields": each("input:not([type=hidden]), select, textarea", _UNNAMED),
        "small targets": look == "phone" and each(targets, _SMALL_TARGETS)[:5],
        "broken words": page.evaluate(_BROKEN_WORDS),
        "axe": _serious_violations(page, only_colours=is_dark),
    }
    return {kind: found for kind, found in faults.items() if found}


def check_page(page, name):
    faults = faults_of(page, name)
    assert not faults, f"{name}: {faults}"


def _serious_violations(page, only_colours):
    """A dark page differs from a light one only in its colours."""
    only = {"runOnly": ["color-contrast", "link-in-text-block"]} if only_colours else {}
    page.evaluate(f"{Axe().axe_script}\n;null")  # Its own value would be slow to send back.
    found = page.evaluate(
        "async options => (await axe.run(options)).violations", _AXE_OPTIONS | only
    )
    return [
        (violation["id"], violation["nodes"][0]["html"][:200])
        for violation in found
        if violation["impact"] in ("serious", "critical")
    ]


def press(page, label):
    page.get_by_role("button", name=label, exact=True).first.click()


def confirm(page, label, title):
    """Press a button, and then the one in its dialog, which must have this title."""
    press(page, label)
    dialog = page.get_by_role("dialog", name=title)
    text = dialog.inner_text()
    dialog.get_by_role("button", name=label).click()
    return text
