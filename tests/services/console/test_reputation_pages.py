from contextlib import closing
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from sendtrail.domain.access.sign_ins import issue_link
from sendtrail.domain.sending import caps, holds
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.infra.database import connect
from tests.services.sender.stores import Stores
from tests.services.sender.test_reputation import count, mail
from tests.support.browser import LOOKS, check_page
from tests.support.console import MARKUP
from tests.support.deployment import Deployment

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def scene(servers, tmp_path_factory):
    """Only the console runs, and acme's digest bounces."""
    folder = tmp_path_factory.mktemp("reputation")
    with (
        closing(Deployment.installed(servers, folder)) as deployment,
        connect(deployment.settings) as db,
    ):
        stores = Stores(deployment, db)
        stores.add_tenant("acme")
        mail(stores, 40, 60, category="digest")
        mail(stores, 50, 0, category="reset")
        count(stores, "globex", delivered=1_200_000, bounced=9000, complained=80)
        count(stores, MARKUP, delivered=3)
        deployment.start("console")
        yield SimpleNamespace(db=db, link=lambda *who: issue_link(db, deployment.settings, *who))


def test_an_operator_goes_from_the_ranking_to_pausing_the_tag_at_fault(scene, open_page):
    page = open_page(**LOOKS["light"])

    def confirm(button, again):
        button.click()
        page.get_by_role("dialog").get_by_role("button", name=again, exact=True).click()

    page.get_by_role("link", name="Reputation", exact=True).click()
    expect(worst := page.locator("tbody tr").first).to_contain_text("40.00%, over")
    check_page(page, "reputation-offender")
    worst.get_by_role("link", name="acme").click()
    digest = page.get_by_role("row").filter(has_text="category=digest")
    confirm(digest.get_by_role("button", name="Pause"), "Pause")
    expect(digest).to_contain_text("paused")
    [pause] = holds.list_pauses(scene.db, ALL_TENANTS)
    assert pause.target == ("tag", "category=digest", "acme")

    page.get_by_role("button", name="Set a cap").click()
    for typed in ("0", "500"):
        page.get_by_label("Emails an hour").fill(typed)
        page.get_by_role("button", name="Save").click()
        if typed == "0":
            expect(page.get_by_label("Emails an hour")).to_have_attribute("aria-invalid", "true")
    expect(page.locator("main")).to_contain_text("Its cap is 500 an hour")
    check_page(page, "reputation-paused")
    phone = open_page(**LOOKS["phone"])
    phone.goto("/reputation/tenant?tenant=acme")
    check_page(phone, "reputation-paused")

    confirm(page.get_by_role("button", name="Remove the cap"), "Remove the cap")
    expect(page.get_by_role("button", name="Set a cap")).to_be_visible()
    page.goto("/messages")
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("main")).to_contain_text("Resumed acme's mail with the tag")
    assert holds.list_pauses(scene.db, ALL_TENANTS) == caps.list_caps(scene.db, ALL_TENANTS) == []
