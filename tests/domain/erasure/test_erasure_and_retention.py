"""Erasure and retention, on the stores themselves and through the router."""

import json
import runpy
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from sendtrail.domain.access import activity
from sendtrail.domain.archive import retention as retention
from sendtrail.domain.archive import store
from sendtrail.domain.erasure.redaction import PLACEHOLDER
from sendtrail.domain.events.model import read_event
from sendtrail.domain.jobs import store as jobs
from sendtrail.domain.jobs.runner import run_job
from sendtrail.domain.sending import sends
from sendtrail.domain.sending.retention import Retention
from sendtrail.domain.suppressions import store as suppressions
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.domain.tenants.tenancy import Tenancy
from sendtrail.infra.database import connect, try_advisory_lock
from sendtrail.infra.kafka.publisher import Publisher
from sendtrail.infra.kafka.raw import Replayed, replay_headers
from sendtrail.infra.migrations import MIGRATIONS
from sendtrail.operations import erasure
from sendtrail.operations.caller import Caller, Context
from tests.support.sender import Application
from tests.support.spellings import IDA, KIM, OTHERS, SPELLINGS
from tests.support.waiting import wait_for
from tests.support.webhooks import email_body, email_event, raw_event, webhook

BO = "bo@y.example"


@pytest.fixture
def db(deployment):
    with connect(deployment.settings) as db:
        yield db


def add_message(db, key, *, to=BO, text="", state="sent", days_old=0):
    at = datetime.now(UTC) - timedelta(days=days_old)
    message_id = f"stm_{int(at.timestamp() * 1e6):x}"
    sends.claim_sends(db, {(key, "live", ""): sends.Send(b"f", "queued", [message_id])})
    db.execute(
        """
        INSERT INTO sendtrail.outgoing (
            id, created_at, due_at, ended_at, step, mode, idempotency_key, journey_id, recipient,
            domain, state, email, variables)
        VALUES (%s, %s, %s, %s, 1, 'live', %s, 'j', %s, 'acme.example', %s, %s, '{}')
        """,
        [message_id, at, at, at if state == "sent" else None, key, to, state, json.dumps([text])],
    )


def add_event(db, received_at=None, **fields):
    raw = raw_event(email_body(**fields), received_at)
    store.add(db, [read_event(raw, Tenancy("tenant_id"))])
    return raw.event_id


def add_unrouted(db, event_id):
    db.execute("INSERT INTO sendtrail.strays VALUES (%s, false, 'no_tenant', 0, 0)", [event_id])


def start_erasure(deployment, db, address):
    context = Context(db, deployment.settings, Caller("test", ["admin"], ALL_TENANTS))
    return erasure.start_erasure(context, erasure.StartErasure(address=address)).job.id


def erase(deployment, db, address):
    held = jobs.lease(db, start_erasure(deployment, db, address))
    run_job(db, deployment.settings, held, erasure.JOBS, seconds=60)


def column(db, query):
    return [value for (value,) in db.execute(query)]


def test_events_messages_and_activity_lose_every_spelling_and_keep_other_addresses(deployment, db):
    texts = {b + spelt + a: b + PLACEHOLDER + a for _, b, spelt, a in SPELLINGS}
    texts |= {other: other for other in OTHERS}
    for number, text in enumerate(texts):
        add_event(db, to=[BO], subject=text)
        add_message(db, f"key-{number}", text=text)
        activity.conclude(db, activity.begin(db, "ada", "Suppress"), text)
    for address in {address for address, *_ in SPELLINGS}:
        erase(deployment, db, address)
    bodies = column(db, "SELECT body FROM sendtrail.events ORDER BY received_at")
    assert [json.loads(body)["data"]["subject"] for body in bodies] == list(texts.values())
    assert column(
        db, "SELECT outcome FROM sendtrail.activity WHERE name = 'ada' ORDER BY id"
    ) == list(texts.values())
    kept = column(db, "SELECT email FROM sendtrail.outgoing WHERE email IS NOT NULL ORDER BY id")
    assert [json.loads(email)[0] for email in kept] == OTHERS


def test_a_key_loses_the_address_and_stays_used(deployment, db):
    keys = {f"welcome-{IDA}": IDA, "invite:IDA%40x.example:7": BO, "welcome-frida@x.example": BO}
    for key, to in keys.items():
        add_message(db, key, to=to)
    add_unrouted(db, add_event(db, to=[IDA]))
    identities = [(key, "live", "") for key in keys]
    before = sends.find_sends(db, identities)
    for _ in range(2):
        assert b"(WAL)" in deployment.run("events", "erase", IDA, "--yes").stderr
    for table in ("sends", "outgoing"):
        stored = column(db, f"SELECT idempotency_key FROM sendtrail.{table}")
        assert [key for key in stored if "example" in key] == ["welcome-frida@x.example"]
    assert (sends.find_sends(db, identities), len(before)) == (before, 3)
    assert column(db, "SELECT event_id FROM sendtrail.unrouted") == []


def test_events_and_sends_do_not_wait_while_messages_are_erased(deployment, db):
    add_message(db, "key", to=IDA)
    with connect(deployment.settings) as eraser:
        erasing = threading.Thread(target=erase, args=[deployment, eraser, IDA])
        with db.transaction():
            db.execute("SELECT FROM sendtrail.outgoing FOR UPDATE")
            erasing.start()
            waits = f"SELECT 1 WHERE pg_blocking_pids({eraser.info.backend_pid}) <> '{{}}'"
            wait_for(lambda: column(db, waits))
            are_free = [try_advisory_lock(db, lock, shared=True) for lock in ("routing", "rules")]
        erasing.join()
    assert (are_free, column(db, "SELECT id FROM sendtrail.outgoing")) == ([True, True], [])


def test_an_erased_persons_late_and_replayed_events_reach_nobody(deployment):
    deployment.start("router")
    deployment.report("routes", "add", "all", "--type", "email.opened")
    own = [email_event("opened", to=[to]) for to in (IDA, "Kim@Bücher.example")]
    own += [email_event(to=[IDA], tenant=None), webhook(b"{" + IDA.encode())]
    shared, others = email_event("opened", to=[IDA, BO]), email_event(to=["frida@x.example"])
    received_at = datetime.now(UTC)
    for address in (IDA, KIM):
        deployment.report("events", "erase", address, "--yes")
    later = email_event(to=[IDA])
    deployment.produce([*own, shared, others], received_at=received_at, partition=0)
    deployment.produce([later], partition=0)
    deployment.settle("router")
    # A replay had read these from the archive just before the erasure.
    headers = replay_headers(received_at, "webhook", Replayed("r", "acme", False, None, None))
    publisher = Publisher(deployment.settings, deployment.topics.replay, partition=0)
    publisher.send((hook.event_id, hook.body, headers) for hook in (own[0], shared))
    deployment.settle("router-replay")

    acme, route = deployment.topics.of_tenant("acme"), deployment.topics.of_route("all")
    assert {topic: sorted(ids) for topic, ids in deployment.routed_ids().items()} == {
        acme: sorted(hook.event_id for hook in (shared, shared, others, later)),
        route: [shared.event_id] * 2,
    }
    records = deployment.records(acme) + deployment.records(route)
    named = [r for r in records if IDA.encode() in r.value().replace(b"frida", b"") + r.key()]
    assert [dict(r.headers())["ce_id"].decode() for r in named] == [later.event_id]
    assert deployment.metric("router", "router_records_total", result="erased") == 5


def test_retention_leaves_no_old_recipient_but_of_open_mail_and_suppressions(deployment, db):
    now, month = datetime.now(UTC), timedelta(days=30)
    add_message(db, "open", state="unknown", days_old=70)
    for key in (f"welcome-{IDA}", "plain"):
        add_message(db, key, to=IDA, days_old=60)
    add_message(db, "new", days_old=29)
    add_unrouted(db, add_event(db, now - 2 * month, to=[IDA]))
    add_unrouted(db, new_event := add_event(db, to=[BO]))
    activity.conclude(db, activity.begin(db, "ada", "Lift"), f"Lifted {IDA}.")
    db.execute("UPDATE sendtrail.activity SET at = %s", [now - 2 * month])
    updates = [(IDA, now - 2 * month, ""), (BO, now - 2 * month, "bounce"), (KIM, now, "")]
    suppressions.record(db, [suppressions.Update(*item) for item in updates])

    deployment.configure(SENDTRAIL_ARCHIVE_RETENTION="30d")
    Retention(deployment.settings)(db)
    retention.prune(db, now, month)
    retention.prune_activity(db, now, month)
    assert column(db, "SELECT idempotency_key FROM sendtrail.outgoing ORDER BY id") == [
        "open",
        "new",
    ]
    assert column(db, "SELECT event_id FROM sendtrail.strays") == [new_event]
    assert column(db, "SELECT outcome FROM sendtrail.activity") == ["Lifted …."]
    assert column(db, "SELECT address FROM sendtrail.suppressions ORDER BY 1") == [BO, KIM]
    assert IDA not in str(column(db, "SELECT idempotency_key FROM sendtrail.sends"))
    assert len(sends.find_sends(db, [(k, "live", "") for k in (f"welcome-{IDA}", "plain")])) == 2


def test_the_upgrade_deletes_the_notes_of_events_that_are_gone(db):
    for event_id in (archived := add_event(db), "erased", "pruned", "under-way"):
        add_unrouted(db, event_id)
    db.execute("INSERT INTO sendtrail.forgotten VALUES ('erased')")
    db.execute(
        "INSERT INTO sendtrail.claims VALUES (now(), 0, 0, 'under-way'), (now(), 1, 0, 'erased')"
    )
    [script] = MIGRATIONS.glob("*_notes_of_forgotten_events.py")
    runpy.run_path(str(script))["migrate"](db)
    assert column(db, "SELECT event_id FROM sendtrail.strays ORDER BY 1") == [archived, "under-way"]


@pytest.mark.slow
def test_a_retry_is_a_duplicate_after_erasure_and_after_retention(deployment, resend):
    deployment.start("sender")
    with closing(Application(deployment, resend)) as app:
        bodies = [app.body(to=to, idempotency_key=f"welcome-{to}") for to in (IDA, BO)]
        app.await_state([app.post(body)[1]["message_ids"][0] for body in bodies], "sent")
        deployment.report("events", "erase", IDA, "--yes")
        deployment.stop("sender")
        deployment.start("sender", SENDTRAIL_ARCHIVE_RETENTION="0.1s")
        wait_for(lambda: not deployment.sql("SELECT id FROM sendtrail.outgoing"))
        assert [app.post(body)[1]["status"] for body in bodies] == ["duplicate"] * 2
    assert "@" not in str(deployment.sql("SELECT idempotency_key FROM sendtrail.sends"))
    assert deployment.sql("SELECT id FROM sendtrail.outgoing") == []
