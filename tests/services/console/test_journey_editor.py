"""The journey editor in Chromium: nothing that was typed is lost, and nothing is saved unseen."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import LOOKS, check_page
from tests.support.sender import STEP
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("journey editor")]

RECEIPT = (Path(__file__).parents[2] / "journeys/built/mjml.html").read_text()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def paste(page, selector, text):
    """In one event. Playwright's `fill` makes Chromium lay the page out again for each line."""
    page.focus(selector)
    page.locator(selector).evaluate(
        """(field, text) => {
            field.value = text;
            field.dispatchEvent(new InputEvent("input", { bubbles: true }));
        }""",
        text,
    )


def save(page):
    press(page, "Save")
    expect(page.get_by_role("status")).to_contain_text("Saved")


def stored(scene, journey_id):
    query = "SELECT definition FROM sendtrail.journeys WHERE id = %s"
    return scene.deployment.sql(query, journey_id)[0][0]


def test_a_journey_is_written_beside_its_preview_and_tested(scene, open_page):
    page = open_page(**LOOKS["light"])
    page.goto("/journey")
    script = "<script>alert(1)</script><img src=http://127.0.0.1:9/x onerror=alert(2)>"
    page.fill("[name=subject_0]", "Hi {{ nam }}")
    expect(page.locator("#rendered")).to_contain_text("Hi [nam]")
    page.fill("[name=subject_0]", "Hi {{ name }}")
    paste(page, "[name=html_0]", RECEIPT + script)
    expect(page.frame_locator("iframe").locator("body")).to_contain_text("[name 2]")
    sample = json.loads(page.input_value("[name=sample]"))
    assert sorted(sample) == ["action_url", "name", "order"]
    page.fill("[name=sample]", json.dumps(sample | {"name": "<i>Ida</i>"}))
    expect(page.frame_locator("iframe").locator("body")).to_contain_text("Thank you, <i>Ida</i>")
    assert page.locator("#preview").bounding_box()["height"] > 800
    lines = page.locator(".numbered:has([name=html_0]) > pre > div")
    expect(lines).to_have_count(RECEIPT.count("\n") + 1)
    assert page.eval_on_selector("[name=html_0]", "a => a.scrollHeight - a.clientHeight") <= 1

    page.fill("[name=text_0]", "One\n{{ name")
    expect(page.locator("#preview-fault")).to_contain_text("step 1 text: line 2")
    page.fill("[name=text_0]", "Thank you")
    page.fill("[name=from]", "hello@acme.example")
    press(page, "Send a test")
    page.fill("[name=to]", "nobody")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog").locator("[name=to]")).to_have_attribute(
        "aria-invalid", "true"
    )
    page.fill("[name=to]", "pm@mail.example")
    page.get_by_role("button", name="Send", exact=True).dblclick()
    expect(page.get_by_role("status")).to_contain_text("is queued")
    assert (
        wait_for(lambda: scene.app.mail("pm@mail.example"))[0]["subject"] == "[Test] Hi <i>Ida</i>"
    )
    query = "SELECT count(*) FROM sendtrail.messages WHERE recipient = 'pm@mail.example'"
    assert scene.deployment.sql(query) == [(1,)]


def test_a_new_journey_is_saved_with_its_sample_and_locked(scene, open_page):
    page = open_page(**LOOKS["light"])
    page.goto("/journey")
    fields = {"id": "hi", "trigger_key": "hi", "from": "hello@acme.example"}
    fields |= {"subject_0": "Hi", "sample": '{"name": "Ida"}'}
    paste(page, "[name=html_0]", RECEIPT)
    for name, value in fields.items():
        page.fill(f"[name={name}]", value)
    press(page, "Add a step")
    expect(page.locator("[name=subject_1]")).to_be_visible()
    press(page, "Save")
    expect(page.locator("[name=subject_1]")).to_have_attribute("aria-invalid", "true")
    press(page, "Remove step")
    expect(page.locator("[name=subject_1]")).to_have_count(0)
    page.select_option("[name=status]", "active")
    save(page)
    expect(page.locator("[name=trigger_key]")).not_to_be_editable()
    expect(page.locator("#draft")).to_be_hidden()
    sample = stored(scene, "hi")["sample"]
    assert (sample["name"], len(sample["order"]["items"])) == ("Ida", 2)
    check_page(page, "journey-with-mjml")
    page.goto("/journey")
    expect(page.locator("#draft")).to_be_hidden()


def test_two_tabs_lose_neither_edit(scene, open_page):
    journey_id = scene.app.journey(name="Welcome")["id"]
    ada, bo = open_page(), open_page("bo", **LOOKS["dark"])
    for page in (ada, bo):
        page.goto(f"/journey?id={journey_id}")
    ada.fill("[name=subject_0]", "From Ada")
    save(ada)
    bo.fill("[name=text_0]", "From Bo")
    press(bo, "Save")
    conflict = bo.get_by_role("alert")
    expect(conflict).to_contain_text("ada saved this journey")
    expect(conflict).to_contain_text("From Ada")
    expect(conflict).to_contain_text("From Bo")
    check_page(bo, "journey-conflict")

    bo.go_back()
    expect(bo.locator("[name=subject_0]")).to_have_value("From Ada")
    press(bo, "Go on with them")
    expect(bo.locator("[name=text_0]")).to_have_value("From Bo")
    press(bo, "Save")
    press(bo, "Merge theirs into mine")
    expect(conflict).to_contain_text("Nothing is saved yet")
    save(bo)
    [step] = stored(scene, journey_id)["steps"]
    assert (step["subject"], step["text"]) == ("From Ada", "From Bo")

    ada.fill("[name=name]", "Ada's")
    press(ada, "Save")
    press(ada, "Save mine in its place")
    expect(ada.get_by_role("status")).to_contain_text("Saved")
    assert "text" not in stored(scene, journey_id)["steps"][0]
    ada.get_by_role("link", name="Versions").click()
    ada.get_by_role("link", name="Compare").first.click()
    expect(ada.locator("pre ins").last).to_contain_text("From Bo")
    check_page(ada, "journey-compared")
    ada.get_by_role("button", name="Restore").first.click()
    ada.get_by_role("dialog").get_by_role("button", name="Restore").click()
    expect(ada.get_by_role("status")).to_contain_text("Saved")
    assert stored(scene, journey_id)["steps"] == [step]


def test_a_refused_key_a_removed_step_and_archiving_on_a_phone(scene, open_page):
    later = {"subject": "Later", "text": "Hi", "delay": "1d", "locales": {"de": {"text": "Hallo"}}}
    written = scene.app.journey(name="Onboarding", status="draft", steps=[STEP, later])
    page = open_page(**LOOKS["phone"])
    page.goto(f"/journey?id={written['id']}")
    scene.app.send(scene.app.new_key("test"), trigger_key=written["id"])
    page.fill("[name=trigger_key]", "another")
    page.select_option("[name=status]", "active")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("is locked")
    expect(page.locator("[name=trigger_key]")).to_have_value(written["id"])

    press(page, "Remove step")
    expect(page.locator("[name=subject_1]")).to_have_count(0)
    check_page(page, "journey-step-removed")
    press(page, "Undo")
    expect(page.locator("[name=text_1_0]")).to_have_value("Hallo")
    page.fill("[name=subject_1]", "Much later")
    press(page, "Preview")
    expect(page.locator("#rendered").get_by_text("Much later")).to_be_in_viewport()
    press(page, "Back to the text")
    expect(page.locator("[name=subject_1]")).to_be_in_viewport()
    save(page)

    _, waiting = scene.app.send(trigger_key=written["id"])
    page.select_option("[name=status]", "archived")
    press(page, "Save")
    expect(page.get_by_role("dialog", name="Archive Onboarding?")).to_contain_text("good: 1 at")
    check_page(page, "journey-archiving")
    assert scene.app.states([waiting]) == [("queued", None)]
    press(page, "Archive")
    expect(page.get_by_role("status")).to_contain_text("Canceled 1 message")
    assert scene.app.states([waiting]) == [("canceled", "journey_archived")]


def test_a_layout_and_a_sender_are_set_in_the_console(scene, open_page):
    page = open_page()
    page.goto("/partial")
    page.fill("[name=id]", "brand")
    page.fill("[name=html]", "<h1>Acme</h1>\n{{ content")
    press(page, "Save")
    expect(page.locator("[name=html]")).to_have_attribute("aria-invalid", "true")
    page.fill("[name=html]", "<h1>Acme</h1>\n{{ content }}")
    save(page)
    page.goto("/senders")
    page.fill("[name=tenant]", "Globex")
    page.fill("[name=from]", "Globex <globex@acme.example>")
    press(page, "Set sender")
    expect(page.get_by_role("textbox", name="Tenant")).to_have_attribute("aria-invalid", "true")
    page.fill("[name=tenant]", "globex")
    press(page, "Set sender")
    expect(page.get_by_role("status")).to_contain_text("send as Globex")
    check_page(page, "senders-set")
    page.goto("/journey?id=password-reset")
    page.fill("[name=layout]", "brand")
    page.fill("[name=preview_tenant]", "globex")
    expect(page.locator("#rendered")).to_contain_text("From Globex")
    expect(page.frame_locator("iframe").locator("h1")).to_have_text("Acme")
