"""The console's pages, over HTTP, while nothing is taken in."""

import random
import time
from statistics import median

import httpx

from benchmarks import report
from benchmarks.filling import address_of, email_id_of, event_id_of
from sendtrail.domain.access.sign_ins import issue_link
from sendtrail.infra.service import console_url

REQUESTS = 30


def time_pages(rig, emails):
    with httpx.Client(base_url=console_url(rig.settings), follow_redirects=True) as browser:
        browser.get(issue_link(rig.db, rig.settings, "benchmark", "admin"))
        return _time_pages(browser, emails)


def report_pages(results):
    report.heading(f"The console: median and slowest of {REQUESTS}, in ms, at each size")
    for name in results[0]:
        medians = [median(result[name]) for result in results]
        cells = (f"{m:6.1f} {max(r[name]):6.1f}" for m, r in zip(medians, results, strict=True))
        print(f"  {name:32}{'   '.join(cells)}   {medians[-1] / medians[0]:.2f} times")


def _time_pages(browser, emails):
    # Each with the words that a right answer has.
    pages = {
        "search for an address": (
            lambda n: f"/search?q={address_of(n)}",
            "order {}<",
        ),
        "search for an event id": (
            lambda n: f"/search?q={event_id_of(n)}",
            "order {}<",
        ),
        "timeline": (lambda n: f"/email?id={email_id_of(n)}", "order {}<"),
        "archive, a tenant's bounces": (
            lambda n: f"/events?tenant=shop-{n % 100}&type=email.bounced",
            "Your receipt",
        ),
        "archive, a tag that none has": (lambda n: f"/events?tag=order={n}", "further back"),
        "overview, all, 1h": (lambda _: "/", "Events by type: the period"),
        "overview, all, 30d": (lambda _: "/?range=30d", "Events by type: the period"),
        "overview, a tenant, 30d": (
            lambda n: f"/?range=30d&tenant=shop-{n % 100}",
            "Events by type: the period",
        ),
    }
    times = {name: [] for name in pages}
    for name, (path, words) in pages.items():
        for number in random.sample(range(emails), REQUESTS):
            started = time.perf_counter()
            page = browser.get(path(number))
            times[name].append((time.perf_counter() - started) * 1000)
            if words.format(number) not in page.text:
                raise SystemExit(f"{path(number)} gave a wrong page: {page.status_code}")
    return times
