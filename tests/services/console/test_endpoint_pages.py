"""A tenant sets up push in its portal, in Chromium, with a real pusher."""

import json
import re

import pytest
from playwright.sync_api import expect
from svix.webhooks import Webhook

from tests.support.browser import LOOKS, check_page, confirm, press
from tests.support.console import MARKUP
from tests.support.receiver import receiving
from tests.support.waiting import wait_for
from tests.support.webhooks import email_event

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("tenant pages")]


def test_a_tenant_adds_an_endpoint_sees_it_fail_and_sends_again(scene, open_page):
    deployment, received, statuses = scene.deployment, [], [200]

    def on_post(body, headers):
        received.append((body, dict(headers)))
        return statuses[-1]

    [link] = deployment.report("portal", "link", "globex")
    page = open_page(link=link["url"], **LOOKS["phone"])
    page.get_by_role("link", name="Endpoints").click()
    press(page, "Add endpoint")
    page.get_by_label("URL").fill("hooks.globex.example")
    page.get_by_label("Types of event").fill("email.bounced")
    page.keyboard.press("Enter")
    expect(page.get_by_label("URL")).to_have_attribute("aria-invalid", "true")
    check_page(page, "portal-add-endpoint")
    with receiving(on_post, MARKUP.encode() * 3) as url:
        page.get_by_label("URL").fill(url)
        page.get_by_role("dialog").get_by_role("button", name="Add endpoint").dblclick()
        secret = page.locator("pre").inner_text()
        [endpoint] = deployment.report("endpoints", "list")
        assert (endpoint["tenant"], endpoint["types"]) == ("globex", ["email.bounced"])
        page.get_by_role("link", name="Go to the endpoint").click()
        press(page, "Send a test")
        expect(page.get_by_role("row", name="A test event")).to_contain_text("200")
        Webhook(secret).verify(*received[0])

        statuses.append(500)
        deployment.ingest([hook := email_event("bounced", tenant="globex")])
        expect(page.get_by_text("Events that it has not taken")).to_be_visible()
        check_page(page, "portal-endpoint")
        console = open_page(**LOOKS["light"])
        console.goto(f"/endpoint?id={endpoint['id']}")
        check_page(console, "endpoint")
        console.close()

        statuses.append(200)
        tries = len(received)
        press(page, "Send again")
        wait_for(lambda: hook.body in [body for body, _ in received[tries:]])
        expect(page.get_by_text("Events that it has not taken")).to_be_hidden()
        tested = deployment.run("endpoints", "test", endpoint["id"], "--json")
        assert (tested.returncode, json.loads(tested.stdout)["status"]) == (0, 200)

        press(page, "Send a span again")
        page.get_by_label("Since").fill("1d")
        page.keyboard.press("Enter")
        resend = page.locator("#resends li")
        expect(resend).to_contain_text(re.compile(r"in its queue: [1-9].*Finished", re.DOTALL))

        press(page, "Edit")
        page.get_by_label("Types of event").fill("")
        press(page, "Save")
        expect(page.locator(".facts")).not_to_contain_text("email.bounced")
        confirm(page, "Disable", f"Disable {url}?")
        press(page, "Enable")
        confirm(page, "Delete", f"Delete {url}?")
        expect(page.get_by_text("There is no endpoint yet")).to_be_visible()
