"""Tenants and API keys, in Chromium."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from playwright.sync_api import expect

from sendtrail.local.jars import ensure_jars
from sendtrail.local.prerequisites import find_java
from tests.support.browser import LOOKS, check_page, confirm, press
from tests.support.webhooks import email_event

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("tenant pages")]


def prints(text, command, folder):
    """Paste a command into a shell, and return whether it prints the text."""
    path = os.pathsep.join([str(folder), str(Path(sys.executable).parent), os.environ["PATH"]])
    with subprocess.Popen(
        ["bash", "-ec", command],
        cwd=folder,
        env=os.environ | {"PATH": path},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as shell:
        try:
            return any(text in line for line in shell.stdout)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)


def install_kafkas_script(folder):
    jars = ensure_jars(Path(__file__).with_name("kafka_tools.pom.xml"))
    java = f"{find_java()} -cp '{jars}/*' org.apache.kafka.tools.consumer.ConsoleConsumer"
    (script := folder / "kafka-console-consumer.sh").write_text(f'#!/bin/sh\nexec {java} "$@"\n')
    script.chmod(0o755)


@pytest.mark.accounts
@pytest.mark.parametrize(
    ("format_", "client", "look"),
    [("json", "python", "phone"), ("avro", "java", "light")],
)
def test_the_hand_overs_commands_work_as_shown(scene, open_page, tmp_path, format_, client, look):
    name = f"{client}-{format_}"
    page = open_page(**LOOKS[look], permissions=["clipboard-read", "clipboard-write"])
    page.goto("/tenants")
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_label("Format").select_option(format_)
    page.get_by_role("button", name="Add tenant").dblclick()
    expect(page.locator("h1")).to_have_text(name, timeout=30_000)
    check_page(page, "handover")
    for button in page.get_by_role("button", name="Download").all():
        with page.expect_download() as download:
            button.click()
        download.value.save_as(tmp_path / download.value.suggested_filename)
    password = json.loads((tmp_path / f"{name}.json").read_text())["kafka"]["sasl.password"]
    page.reload()
    expect(page.locator("#kcat")).to_contain_text(password)

    scene.deployment.ingest([hook := email_event(tenant=name)])
    install_kafkas_script(tmp_path)
    for section in ("kcat", client):  # Debian's kcat needs the last of its commands.
        page.locator(f"#{section}").get_by_role("button", name="Copy").last.click()
        expect(page.locator(f"#{section}")).to_contain_text("Copied.")
        command = page.evaluate("navigator.clipboard.readText()")
        assert prints(hook.event_id, command, tmp_path), command


def test_a_tenant_is_managed_on_its_page(scene, open_page):
    page = open_page()
    page.goto("/tenants")
    page.get_by_role("link", name="initech").click()
    press(page, "Add domains")
    page.get_by_role("textbox", name="Domains").fill("mail.initech.example, oops")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("'oops' is not a domain")
    page.get_by_role("textbox", name="Domains").fill("mail.initech.example, z.initech.example")
    page.keyboard.press("Enter")
    expect(page.get_by_role("cell", name="z.initech.example").first).to_be_visible()
    confirm(page, "Take away", "Take mail.initech.example from initech?")
    expect(page.get_by_role("status")).to_contain_text("no longer owns mail.initech.example")
    confirm(page, "Pause its mail", "Pause the mail of initech?")
    expect(page.locator(".with-action", has_text="the mail of the tenant initech")).to_be_visible()
    check_page(page, "paused-tenant")
    press(page, "Resume")
    expect(page.get_by_text("This tenant is not paused")).to_be_visible()

    page.get_by_role("link", name="Make a key").click()
    page.get_by_label("Name", exact=True).fill("Billing")
    page.get_by_role("button", name="Make key").dblclick()
    expect(page.locator("pre")).to_contain_text("st_test_")
    check_page(page, "new-key")
    page.reload()
    [key] = [key for key in scene.deployment.report("keys", "list") if key["tenant"] == "initech"]
    page.goto("/tenant?name=initech")
    confirm(page, "Revoke", f"Revoke Billing ({key['id']})?")
    expect(page.get_by_role("row", name="Billing")).to_contain_text("revoked")

    stale = open_page()
    stale.goto("/tenant?name=initech")
    assert "loses its domains: z.initech.example" in confirm(page, "Remove", "Remove initech?")
    expect(page.get_by_role("status")).to_contain_text("Removed initech")
    press(stale, "Make account")
    expect(stale.get_by_role("alert")).to_contain_text("initech was removed")
    [tenant] = scene.deployment.report("tenants", "show", "initech")
    assert (tenant["removed"], tenant["account"]) == (True, None)


@pytest.mark.parametrize("look", ["phone", "dark"])
def test_an_admins_link_opens_the_portal(scene, open_page, look):
    page = open_page(**LOOKS[look])
    page.goto("/tenant?name=acme")
    check_page(page, "tenant")
    page.get_by_label("With its API keys").check()
    press(page, "Make a link")
    link = page.get_by_role("link", name="Open the portal").get_attribute("href")
    page = open_page(link=link, **LOOKS[look])
    for section in page.get_by_role("navigation", name="Sections").get_by_role("link").all():
        section.click()
        expect(section).to_have_attribute("aria-current", "page")
        check_page(page, f"portal-{section.inner_text().lower().replace(' ', '-')}")
    page.get_by_role("searchbox", name="Search", exact=True).fill(scene.email_id)
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("/email"))
    check_page(page, "portal-email")
    press(page, "Sign out")
    expect(page.locator("h1")).to_have_text("You are not signed in")
