"""In Chromium: what the pages about events say is so, and each job can be finished there."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from sendtrail.domain.suppressions import store as suppressions
from tests.support.browser import LOOKS, check_page
from tests.support.waiting import wait_for
from tests.support.webhooks import email_body, email_event, webhook

pytestmark = pytest.mark.slow
MARIA = "maria.lopez@customer.example"
SOON = {"timeout": 60_000}  # for what a service does


def ingest(scene, hooks, **options):
    scene.deployment.produce(hooks, **options)
    scene.deployment.settle()


def created(ago, kind, **fields):
    return webhook(
        email_body(kind, **fields) | {"created_at": (datetime.now(UTC) - ago).isoformat()}
    )


def press(within, name):
    within.get_by_role("button", name=name, exact=True).first.click()


def follow(within, name):
    within.get_by_role("link", name=name, exact=True).first.click()


def filter_by(page, **fields):
    for label, text in fields.items():
        page.locator(".filters").get_by_label(label, exact=True).fill(text)
    with page.expect_navigation():
        page.locator(".filters button").click()


def stuck(scene, tenant, count=1, to=("ida@mail.example",)):
    """Return emails whose gaps are open and diagnosed."""
    emails = [scene.resend.new_email(tenant, to) for _ in range(count)]
    for email in emails:
        scene.resend.play("sent", email=email)
    query = "SELECT 1 FROM sendtrail.diagnosed_gaps WHERE email_id = ANY(%s) AND diagnosis <> ''"
    wait_for(lambda: len(scene.deployment.sql(query, [e.id for e in emails])) == count)
    return emails


def test_a_search_takes_a_start_a_domain_and_whatever_was_pasted(scene, open_page):
    ingest(scene, [email_event("failed", to=[to]) for to in (MARIA, "bo@customer.example")])
    page = open_page()
    box = page.get_by_role("searchbox")
    for text in ("Maria.Lopez", f"Maria [mailto:{MARIA}],", f'"{MARIA}"\u200b'):
        box.fill(text)
        box.press("Enter")
        page.wait_for_url(lambda url: "/address" in url)
        expect(page.locator("h1")).to_have_text(MARIA)
        expect(box).to_have_value(text)
        page.goto("/search?q=nothing")
    box.fill("customer.example")
    box.press("Enter")
    expect(page.locator("tbody tr")).to_have_text(["bo@customer.example", MARIA])
    check_page(page, "addresses")
    follow(page, "All their events")
    expect(page.locator(".pager")).to_contain_text("2 events")
    page.goto("/search?q=person")
    follow(page, "Next")
    expect(page.locator(".pager")).to_contain_text("51\u2013100 of at least")


def test_a_list_has_a_total_and_pages_both_ways(scene, open_page):
    now = datetime.now(UTC)
    updates = [suppressions.Update(f"s{n:03}@list.example", now, "manual") for n in range(120)]
    suppressions.record(scene.app.db, updates)
    page = open_page()
    page.goto("/suppressions")
    filter_by(page, Address="@List.example")
    for link, first, last in [("Next", 51, 100), ("Next", 101, 120), ("Previous", 51, 100)]:
        follow(page, link)
        expect(page.locator(".pager")).to_contain_text(f"{first}\u2013{last} of 120 suppressions")
        expect(page.locator("tbody a").first).to_have_text(f"s{first - 1:03}@list.example")
    filter_by(page, Address="nobody")
    expect(page.locator(".empty h2")).to_have_text("No suppression matches")


def test_filters_take_any_case_and_a_date_as_the_persons_whole_day(scene, open_page):
    day = (datetime.now(UTC) - timedelta(days=3)).replace(hour=0, minute=0)
    for hours in (-10, -8, 14, 16):  # Tokyo's day runs from -9 to 15.
        hook = email_event("failed", tenant="dated")
        scene.deployment.produce([hook], received_at=day + timedelta(hours=hours))
    scene.deployment.settle()
    link = scene.link("tomo")
    scene.deployment.sql(
        "UPDATE sendtrail.sign_ins SET time_zone = 'Asia/Tokyo' WHERE name = 'tomo'"
    )
    page, date = open_page(link=link), f"{day:%Y-%m-%d}"
    for path, words in [("/events", "2 events"), ("/replay", "2 events would be replayed")]:
        page.goto(path)
        kind = {"Type" if path == "/events" else "Types": "FAILED"}
        filter_by(page, Tenant="Dated", From=date, To=date, **kind)
        expect(page.locator("main")).to_contain_text(words)
    page.goto("/events?tenant=datde")
    expect(page.locator(".fault")).to_contain_text("There is no tenant 'datde'")


def test_each_figure_of_the_overview_opens_a_list_of_that_many(scene, open_page):
    ages = [timedelta(hours=hours) for hours in (0, 5, 6.9 * 24, 9 * 24)]
    ingest(scene, [created(age, "complained", tenant="late", to=[]) for age in ages])
    page = open_page()
    for chosen, count in [("1h", 1), ("24h", 2), ("7d", 3), ("30d", 4)]:
        page.goto(f"/?tenant=LATE&range={chosen}")
        expect(page.get_by_label("Tenant", exact=True)).to_have_value("late")
        follow(page.locator(".figures .card", has_text="Complained"), str(count))
        expect(page.locator("tbody tr")).to_have_count(count)
    said = re.search(r"reached no tenant: (\d+)", page.goto("/").text())[1]
    follow(page, "See unrouted")
    expect(page.locator("tbody tr")).to_have_count(int(said))
    page.goto("/")
    finding = page.locator(".health li", has_text="Sends with no outcome")
    said = re.search(r"\d+", finding.inner_text())[0]
    follow(finding, "See gaps")
    expect(page.locator("tbody tr")).to_have_count(int(said))
    assert page.goto("/?tenant=nobody").status == 404
    expect(page.get_by_role("alert")).to_contain_text("There is no tenant 'nobody'")


def test_a_chart_gives_its_values_by_tap_and_by_keyboard(scene, open_page):
    ingest(scene, [created(timedelta(days=7), "failed", tenant="charted")])
    page = open_page(**LOOKS["phone"])
    page.goto("/?tenant=charted&range=7d")
    chart = page.locator(".chart").first
    chart.locator(".area").tap(position={"x": 4, "y": 40})
    week_ago = f"{datetime.now(UTC) - timedelta(days=7):%Y-%m-%d}, UTC"
    expect(chart.locator(".legend")).to_contain_text(
        re.compile(rf"{week_ago}.*other 1 event", re.DOTALL)
    )
    chart.get_by_role("slider").press("ArrowRight")
    expect(chart.get_by_role("slider")).to_have_attribute(
        "aria-valuetext", re.compile("other 0 ev")
    )


def test_an_addresss_page_tells_what_became_of_each_email(scene, open_page):
    to, resend = ["fates@mail.example"], scene.resend
    full = {"type": "Transient", "subType": "MailboxFull", "message": "Mailbox is full"}
    soft = {"to": to, "email_id": "soft", "subject": "Arrived"}
    gone = {"type": "Permanent", "message": "No such user"}
    canceled = resend.new_email(to=to)
    canceled.last_event = "canceled"
    hooks = [email_event("sent", **soft), email_event("bounced", bounce=full, **soft)]
    hooks += [email_event("delivered", **soft), email_event("opened", **soft)]
    hooks += [email_event("bounced", to=to, subject="Returned", bounce=gone)]
    hooks += [email_event("scheduled", to=to, subject="Withdrawn", email_id=canceled.id)]
    ingest(scene, hooks)
    stuck(scene, "acme", to=to)
    page = open_page()
    page.goto(f"/address?address={to[0]}")
    for subject, outcome, detail in [
        ("Arrived", "opened", "Mailbox is full"),
        ("Returned", "bounced", "No such user"),
        ("Withdrawn", "canceled", "scheduled"),
        ("Hello", "sent", "the mail itself is stuck"),
    ]:
        row = page.locator("tr", has=page.get_by_role("link", name=subject))
        expect(row.locator(".badge").first).to_have_text(outcome, **SOON)
        expect(row).to_contain_text(detail)
    check_page(page, "fates")


def test_messages_shows_a_transient_bounce_until_the_email_is_delivered(scene, open_page):
    to, app = "full@mail.example", scene.app
    app.await_state(ids := app.send(to=to), "sent")
    scene.resend.await_first_tries()
    email = {"to": [to], "email_id": app.get(ids[0])[1]["email_id"]}
    page = open_page()
    for kind, more in [("bounced", {"bounce": {"type": "Transient"}}), ("delivered", {})]:
        ingest(scene, [created(timedelta(), kind, **email, **more)])
        page.goto(f"/messages?to={to}")
        expect(page.locator("tbody .badge")).to_have_text(kind)


def test_only_the_gaps_that_were_counted_are_dismissed_and_that_can_be_undone(scene, open_page):
    emails = stuck(scene, "gapped", 3)
    answer = """
        UPDATE sendtrail.inquiries SET last_event = %s, answered_at = now(), due_at = 'infinity'
        WHERE email_id = %s
    """
    scene.deployment.sql(answer, None, emails[2].id)
    page = open_page()
    page.goto("/gaps?tenant=gapped&diagnosis=mail_stuck")
    expect(page.locator("main")).to_contain_text("ask Resend's support")
    scene.deployment.sql(answer, "sent", emails[2].id)
    press(page, "Dismiss all 2")
    press(page.get_by_role("dialog", name="Dismiss these 2 gaps of gapped?"), "Dismiss all 2")
    expect(page.get_by_role("status")).to_contain_text("2 (of gapped, diagnosed as “mail stuck”)")
    expect(page.locator("tbody tr")).to_have_count(1)
    check_page(page, "gaps-dismissed")
    other = open_page()
    other.goto(f"/email?id={emails[0].id}")
    expect(other.locator(".timeline")).to_contain_text("Gap dismissed")
    press(page, "Undo the dismissal")
    expect(page.locator("tbody tr")).to_have_count(3)


def test_recover_shows_its_result_and_leaves_the_proof_standing(scene, open_page):
    [email], deployment = stuck(scene, "recovering"), scene.deployment
    [event] = scene.resend.play("opened")
    wait_for(lambda: deployment.completeness().checked_until > event.created_at)
    for table in ("archive", "missing"):  # as if Resend had listed it too late
        deployment.sql(f"DELETE FROM sendtrail.{table} WHERE event_id = %s", event.id)
    deployment.stop("reconciler")
    proven = deployment.completeness().checked_until
    deployment.sql("UPDATE sendtrail.reconciler SET worked_at = now()")
    page = open_page()
    page.goto(f"/gaps?email_id={email.id}")
    press(page, "Recover")
    expect(page.locator("#recoveries")).to_contain_text("Waiting to start")
    assert deployment.completeness().checked_until == proven
    deployment.start("reconciler")
    expect(page.locator("#recoveries")).to_contain_text("Finished", **SOON)
    expect(page.locator("#recoveries")).to_contain_text("Missing events found: 1. Brought back: 1.")
    assert event.id in deployment.archived()


def test_a_replay_shows_its_total_and_its_end_or_its_failure(scene, open_page):
    page = open_page()
    page.goto(f"/replay?what=archived&email_id={scene.email_id}&type=Clicked")
    press(page, "Replay 1")
    row = page.locator("tbody tr").first
    expect(row).to_contain_text(re.compile(r"clicked, email.*1 of 1.*Finished", re.DOTALL), **SOON)
    scene.deployment.sql(
        "UPDATE sendtrail.jobs SET state = 'failed', error = 'Kafka is away.' WHERE kind = 'replay'"
    )
    page.reload()
    expect(row).to_contain_text(re.compile(r"Failed.*Kafka is away", re.DOTALL))
    check_page(page, "replays")


def test_unrouted_events_are_explained_and_cured_on_their_page(scene, open_page):
    two = [{"name": "tenant_id", "value": name} for name in ("acme", "globex")]
    hooks = [email_event("received", tenant=None, tags=two)]
    hooks += [email_event("suppressed", tenant=None, **{"from": "Shop <hi@shop.example>"})]
    scene.deployment.add_tenant("gone")
    scene.visitor().submit("/tenants/remove", name="gone").raise_for_status()
    ingest(scene, [*hooks, email_event("failed", tenant="gone")])
    page = open_page()
    page.goto("/unrouted")
    check_page(page, "unrouted-cures")
    follow(page, "Try them again")
    expect(page.locator("main h2").first).to_have_text(
        re.compile(r"None of \d+ can reach a tenant")
    )
    page.go_back()
    tagged = page.locator("tbody tr", has_text="Several tenant tags")
    expect(tagged).to_contain_text("acme, globex")
    for cure, label, submit, row in [
        ("Give the domain to a tenant", "Tenant", "Give it", "shop.example"),
        ("Merge into a tenant", "Into", "Merge", "gone"),
    ]:
        press(page.locator(".cures li", has_text=row), cure)
        page.get_by_role("dialog").get_by_label(label, exact=True).fill("Initech")
        press(page.get_by_role("dialog"), submit)
        expect(page.get_by_role("status")).to_contain_text("initech")
        expect(page.locator("tbody tr", has_text=row)).to_have_count(0, **SOON)
    on_topic = scene.deployment.events_on(scene.deployment.topics.of_tenant("initech"))
    assert hooks[1].event_id in [event.event_id for event in on_topic]
    press(tagged, "Dismiss")
    press(page.get_by_role("dialog"), "Dismiss")
    expect(tagged).to_have_count(0, **SOON)


def test_an_empty_list_of_gaps_claims_no_more_than_is_known(scene, open_page):
    """It comes last, since it stops the gap monitor."""
    deployment, page = scene.deployment, open_page()
    deployment.stop("gap-monitor")
    deployment.report("gaps", "dismiss", "--yes")
    page.goto("/gaps")
    expect(page.locator(".empty")).to_contain_text("Dismissed gaps that still lack their event")
    deployment.sql("DELETE FROM sendtrail.watermarks WHERE consumer = 'gap-monitor'")
    page.reload()
    expect(page.locator(".empty h2")).to_have_text("It is not known whether a gap is open")
