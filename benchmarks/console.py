"""The console's pages as the archive grows. See docs/performance.md."""

import argparse
import random
import statistics
import subprocess
import sys
import tempfile
import time
from hashlib import md5
from uuid import UUID

import httpx
import psutil

from sendtrail.consuming.positions import await_watermark
from sendtrail.database import connect, database_time
from sendtrail.service import console_url
from sendtrail_local.stack import running_stack
from sendtrail_ops.sign_ins import issue_link

REQUESTS = 30
EMAILS_TO_AN_ADDRESS = 10

# Emails spread over 30 days and 100 tenants, each with a send and an outcome.
EMAILS = f"""
    (SELECT n, md5('email' || n)::uuid::text AS email_id, 'shop-' || n %% 100 AS tenant,
            'person' || n / {EMAILS_TO_AN_ADDRESS} || '@mail.example' AS recipient,
            now() - interval '30 days' * (n::bigint * 2654435761 %% 1000003) / 1000003 AS at
     FROM generate_series(%(first)s::integer, %(last)s) AS n) AS emails
"""
FILL = [
    f"""
    INSERT INTO sendtrail.archive
        (received_at, created_at, event_id, type, source, tenant, email_id, recipients, tags, body)
    SELECT at, at, 'msg_' || md5(step || '.' || n), type, 'webhook', tenant, email_id,
           ARRAY[recipient], jsonb_build_object('tenant_id', tenant, 'category', 'receipt'),
           convert_to(format(
               '{{"type":"%%s","created_at":"%%s","data":{{"created_at":"%%2$s","email_id":"%%3$s",'
               '"from":"Example Shop <orders@example.com>","to":["%%s"],'
               '"subject":"Your receipt for order %%s","message_id":"<%%3$s@mail.example.com>",'
               '"tags":{{"tenant_id":"%%6$s","category":"receipt"}}}}}}',
               type, at, email_id, recipient, n, tenant), 'UTF8')
    FROM {EMAILS}, LATERAL (VALUES
        (0, 'email.sent'), (1, CASE n %% 53 WHEN 0 THEN 'email.bounced' ELSE 'email.delivered' END)
    ) AS steps (step, type)
    """,
    f"""
    INSERT INTO sendtrail.deliveries
        (email_id, recipient, tenant, email_created_at, sent_at, ended_at, answered_at)
    SELECT email_id, recipient, tenant, at, at, at, at FROM {EMAILS}
    """,
    f"""
    INSERT INTO sendtrail.new_counts (minute, seconds, events, tenant, type)
    SELECT date_trunc(CASE WHEN at > now() - interval '2 hours' THEN 'minute' ELSE 'hour' END, at),
           seconds, count(*), tenant, type
    FROM {EMAILS}, LATERAL (VALUES
        (0, 'email.sent'), ((ARRAY[1, 2, 3, 5, 10, 30, 60])[n %% 7 + 1], 'email.delivered')
    ) AS steps (seconds, type) GROUP BY 1, seconds, tenant, type
    """,
]


def main():
    parser = argparse.ArgumentParser(prog="make bench-console", description=__doc__)
    parser.add_argument("--events", type=int, nargs="+", default=[1_000_000, 10_000_000])
    sizes = parser.parse_args().events
    with tempfile.TemporaryDirectory(dir=".", prefix=".bench-") as folder:
        variables = {"SENDTRAIL_DATA_DIR": folder}
        with (
            running_stack(variables, 0, assume_yes=False, on_step=lambda _: None) as stack,
            connect(stack.settings) as db,
            httpx.Client(base_url=console_url(stack.settings), follow_redirects=True) as browser,
        ):
            browser.get(issue_link(db, stack.settings, "benchmark", "admin"))
            results = []
            for before, events in zip([0, *sizes], sizes, strict=False):
                fill(db, before // 2, events // 2)
                results.append(time_pages(browser, events // 2))
                time_export(folder, events)
    print(f"\nMedian and slowest of {REQUESTS}, in ms, at {' and '.join(map(str, sizes))} events")
    for name in results[0]:
        medians = [statistics.median(result[name]) for result in results]
        cells = (f"{m:6.1f} {max(r[name]):6.1f}" for m, r in zip(medians, results, strict=True))
        print(f"  {name:32}{'   '.join(cells)}   {medians[-1] / medians[0]:.2f} times")


def fill(db, first, end):
    """The archive's indexes are made afresh, which takes minutes in place of an hour."""
    with db.transaction():
        db.execute("SET LOCAL maintenance_work_mem = '1GB'")
        indexes = db.execute("""
            SELECT indexname, indexdef FROM pg_indexes
            WHERE tablename IN ('archive', 'deliveries') AND indexname NOT LIKE '%_pkey'
        """).fetchall()
        db.execute("LOCK sendtrail.archive, sendtrail.deliveries")
        for name, _ in indexes:
            db.execute(f"DROP INDEX sendtrail.{name}")
        for statement in FILL:
            db.execute(statement, {"first": first, "last": end - 1})
        for _, definition in indexes:
            db.execute(definition)
    while db.execute(
        "SELECT FROM sendtrail.new_counts WHERE minute < now() - '1h'::interval"
    ).rowcount:
        time.sleep(1)
    db.execute("VACUUM ANALYZE")
    if not await_watermark(db, "gap-monitor", database_time(db), 120):
        raise SystemExit("The gap monitor did not resume.")


def time_pages(browser, emails):
    def email_id(number):
        return UUID(md5(f"email{number}".encode()).hexdigest())

    # Each with the words that a right answer has.
    pages = {
        "search for an address": (
            lambda n: f"/search?q=person{n // EMAILS_TO_AN_ADDRESS}@mail.example",
            "order {}<",
        ),
        "search for an event id": (
            lambda n: f"/search?q=msg_{md5(f'1.{n}'.encode()).hexdigest()}",
            "order {}<",
        ),
        "timeline": (lambda n: f"/email?id={email_id(n)}", "order {}<"),
        "archive, a tenant's bounces": (
            lambda n: f"/events?tenant=shop-{n % 100}&type=email.bounced",
            "Your receipt",
        ),
        "archive, a tag that none has": (lambda n: f"/events?tag=order={n}", "further back"),
        "overview, all, 1h": (lambda _: "/", "Events by type. Latest"),
        "overview, all, 30d": (lambda _: "/?range=30d", "Events by type. Latest"),
        "overview, a tenant, 30d": (
            lambda n: f"/?range=30d&tenant=shop-{n % 100}",
            "Events by type. Latest",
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


def time_export(folder, events):
    command = [sys.executable, "-m", "sendtrail_cli", "events", "export", "--since", "3d"]
    started, lines, peak = time.perf_counter(), 0, 0
    with psutil.Popen(
        command, env={"SENDTRAIL_DATA_DIR": folder}, stdout=subprocess.PIPE
    ) as export:
        while chunk := export.stdout.read(2**22):
            lines, peak = lines + chunk.count(b"\n"), max(peak, export.memory_info().rss)
    rate = lines / (time.perf_counter() - started)
    print(f"Of {events} events, {lines} exported: {rate:.0f} a second, in {peak / 2**20:.0f} MB")


if __name__ == "__main__":
    main()
