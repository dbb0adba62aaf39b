"""The HTTP API with many events stored: look-ups, the feed, and what each costs the sends."""

import multiprocessing
import random
import time
import uuid
from contextlib import contextmanager
from functools import partial
from itertools import cycle, islice
from statistics import median

import httpx

import sendtrail
from benchmarks import report
from benchmarks.filling import address_of, email_id_of, event_id_of, fill
from benchmarks.rig import account, fresh_rig
from benchmarks.sending import Bench
from benchmarks.subscribing import Counter, with_subscribe
from benchmarks.workload import Workload, count_distinct
from sendtrail.domain.access.keys import create_key

MOST_LOOK_UPS = 1000  # of each kind
# For an email's number: the path, and words that the right answer has.
LOOK_UPS = {
    "an event by its id": lambda n: (f"/events/{event_id_of(n)}", email_id_of(n)),
    "an email's events": lambda n: (f"/events?email_id={email_id_of(n)}", event_id_of(n)),
    "an address's events": lambda n: (f"/events?recipient={address_of(n)}", event_id_of(n)),
    "an email's timeline": lambda n: (f"/emails/{email_id_of(n)}", event_id_of(n)),
    "a tenant's newest events": lambda n: (f"/events?tenant=shop-{n % 100}", f"shop-{n % 100}"),
    "a tenant's bounces": lambda n: (
        f"/events?tenant=shop-{n % 100}&type=email.bounced",
        "email.bounced",
    ),
}
# Every address begins with "person". Half have one domain, and the rest many small ones.
SEARCHES = {
    "the start of an address": lambda n: (f"/search?q={_start_of(n)}", address_of(n)),
    "a start that all have": lambda n: ("/search?q=person", "person0@"),
    "a small domain": lambda n: (f"/search?q=@{_domain_of(n)}", _domain_of(n)),
    "the largest domain": lambda n: ("/search?q=mail.example", "@mail.example"),
    "a domain that none has": lambda n: (f"/search?q=none{n}.example", '"hits"'),
    "a domain's events": lambda n: (f"/events?search=@{_domain_of(n)}", _domain_of(n)),
    "the largest domain's events": lambda n: ("/events?search=@mail.example", "@mail.example"),
}


def _start_of(number):
    return address_of(number).partition("@")[0] + "@"


def _domain_of(number):
    """That of an address near the email's, which is not at the largest domain."""
    return address_of(number // 20 * 20 + 10).partition("@")[2]


def run(options):
    emails, workload = options.stored[-1] // 2, Workload(tenants=1)
    with fresh_rig(sandbox=True) as rig:
        report.heading(f"The HTTP API, with {2 * emails:,} events stored")
        fill(rig, 0, emails)
        url = f"http://127.0.0.1:{rig.settings.sender_api_port}"

        def new_key(tenant=None):  # Each has a rate limit of its own.
            return create_key(rig.db, "live", scopes=["events:read"], tenant=tenant)[1]

        count = min(MOST_LOOK_UPS, options.events // 20)
        time_look_ups(url, new_key, emails, count, LOOK_UPS, goal=50)
        time_look_ups(url, new_key, emails, count, SEARCHES, goal=200)
        # A tenant with no mail must not pass every other tenant's entries in the index.
        bound = {
            "a new tenant, common start": lambda n: ("/search?q=person", '"hits"'),
            "a new tenant, large domain": lambda n: ("/search?q=@mail.example", '"hits"'),
        }
        time_look_ups(url, partial(new_key, "newcomer"), emails, min(count, 50), bound, goal=200)
        rig.put_on_raw_topic(webhooks := workload.webhooks(options.events))
        rig.catch_up()
        [tenant], events = workload.tenant_names, count_distinct(webhooks)
        report.heading(f"A tenant reading {events:,} events: {workload}")
        time_feed(rig, url, new_key(), tenant, events, options.rounds)
        neighbours = {
            "look-ups": partial(looking_up, url, new_key(), emails),
            "the feed": partial(reading_feed, url, new_key(), tenant),
        }
        time_sends(Bench(rig, options.events // 7), neighbours, options.rounds)


def time_look_ups(url, new_key, emails, count, look_ups, goal):
    print(f"  Median and p99 of {count:,} look-ups, in ms. The goal for p99 is {goal}.")
    for name, look_up in look_ups.items():
        times = []
        with _open(url, new_key()) as http:
            for number in random.choices(range(emails), k=count):
                started = time.perf_counter()
                _ask(http, *look_up(number))
                times.append((time.perf_counter() - started) * 1000)
        print(f"  {name:28}{median(times):7.1f}{report.p99(times):7.1f}", flush=True)


def time_feed(rig, url, key, tenant, events, rounds):
    """The feed's clock starts before its first request, and `subscribe`'s at its first event."""
    topic, ours, theirs = rig.topics.of_tenant(tenant), [], []
    for _ in range(rounds):
        counter = Counter(events)
        with_subscribe(topic, rig.settings.kafka | {"group.id": str(uuid.uuid4())}, counter)
        theirs.append(counter.rate())
        with sendtrail.Client(url, key) as client:
            started = time.monotonic()
            ids = [event.event_id for event in client.feed(tenant, follow=False)]
            ours.append(events / (time.monotonic() - started))
        account(events, {"read": len(ids), "distinct": len(set(ids))})
    report.figure("subscribe()", theirs)
    report.figure("the feed, through sendtrail.Client", ours)
    report.ratio("the feed beside subscribe(), with 0.5 as the goal", ours, theirs)


def time_sends(bench, neighbours, rounds):
    report.heading("Sends alone, and while one client reads as fast as it is allowed to")
    bench.accept_once()  # to warm up
    alone, beside = [], {name: ([], []) for name in neighbours}
    for _ in range(rounds):
        alone.append(bench.accept_once())
        for name, (sends, reads) in beside.items():
            with _running(neighbours[name]) as done:
                before, started = done.value, time.monotonic()
                sends.append(bench.accept_once())
                reads.append((done.value - before) / (time.monotonic() - started))
    report.figure("sends alone", alone)
    for name, (sends, reads) in beside.items():
        report.figure(f"sends during {name}", sends)
        report.figure(f"{name} meanwhile", reads)
        report.ratio(f"sends during {name}, beside sends alone", sends, alone)


def looking_up(url, key, emails, done):
    with _open(url, key) as http:
        for look_up in cycle(LOOK_UPS.values()):
            _ask(http, *look_up(random.randrange(emails)))
            done.value += 1


def reading_feed(url, key, tenant, done):
    with sendtrail.Client(url, key) as client:
        while True:
            feed = client.feed(tenant, follow=False)
            while some := list(islice(feed, 100)):
                done.value += len(some)


@contextmanager
def _running(work):
    """Run it in a process of its own, which does not share the load generator's GIL."""
    spawning = multiprocessing.get_context("spawn")
    done = spawning.RawValue("q")
    (process := spawning.Process(target=work, args=[done])).start()
    try:
        while process.is_alive() and not done.value:
            time.sleep(0.01)
        yield done
        if not process.is_alive():
            raise SystemExit("The client that was to read meanwhile has failed.")
    finally:
        process.kill()
        process.join()


def _open(url, key):
    headers = {"authorization": f"Bearer {key}"}
    return httpx.Client(base_url=f"{url}/api/v1", headers=headers, timeout=60, trust_env=False)


def _ask(http, path, words):
    while (answer := http.get(path)).status_code == 429:
        time.sleep(0.01)
    if not (answer.is_success and words in answer.text):
        raise SystemExit(f"{path} gave a wrong answer: {answer.status_code} {answer.text[:300]}")
