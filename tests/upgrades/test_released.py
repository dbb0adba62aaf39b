"""An installation that a released version filled, opened by today's code."""

import json
import os
import subprocess
import threading
from contextlib import closing

import httpx
import pytest

import sendtrail
from sendtrail.infra.migrations import MIGRATIONS
from tests.support.installs import ROOT, install_commit
from tests.support.ports import free_ports
from tests.support.resend import Resend
from tests.support.up import Up
from tests.support.waiting import wait_for
from tests.support.webhooks import SECRET, Load, email_event, post, webhook

RELEASES = ["777cc81"]
JOURNEY = """
id = "welcome"
trigger_key = "welcome"
status = "active"
from = "Acme <hello@acme.example>"

[[steps]]
subject = "Welcome, {{ name }}"
html = "<p>Hello {{ name }}{# a comment #}</p>"
"""
# Each idempotency key's recipient and tenant.
SENDS = {
    "left": ("ida@mail.example", "acme"),
    "unicode": ("Bo <bo@bücher.example>", "globex"),
    "erased": ("gone@mail.example", "acme"),
    "held": ("held@mail.example", "globex"),
}
ERASED = ["gone@mail.example", "weg@bücher.example"]
SUPPRESSED = ["stop@mail.example", "kim@bücher.example", "weg@bücher.example"]


class Installation:
    """A data folder and a Resend account, which either version can run."""

    def __init__(self, folder, resend):
        self.folder, self.resend, self.port = folder, resend, free_ports().gateway
        variables = {
            "RESEND_WEBHOOK_SECRET": SECRET,
            "SENDTRAIL_GAP_SLO": "2s",
            "SENDTRAIL_RESEND_RATE": "1000",
            "SENDTRAIL_RECONCILE_INTERVAL": "1s",
        }
        (folder / ".env").write_text("".join(f"{k}={v}\n" for k, v in variables.items()))
        (folder / "welcome.toml").write_text(JOURNEY)
        resend.add_webhook(f"http://127.0.0.1:{self.port}/webhooks/resend", secret=SECRET)

    def start(self, up):
        self.up = up.start(port=self.port)
        self.observer = up.observer()

    def do(self, *arguments):
        result = self.up.run(*arguments, "--json")
        assert result.returncode == 0, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    def send(self, key, to, tenant="acme"):
        with sendtrail.Client(f"http://127.0.0.1:{self.port + 1}", self.key["key"]) as client:
            return client.send("welcome", to, {"name": "Ida"}, idempotency_key=key, tenant=tenant)

    def recipients(self):
        sent = self.resend.do(lambda: [email.request["to"] for email in self.resend.account.sent])
        return sorted(address for to in sent for address in to)

    def settle(self):
        self.resend.await_first_tries()
        self.observer.settle()

    def fill(self):
        [self.acme] = self.do("tenants", "add", "acme", "--domain", "xn--bcher-kva.example")
        self.do("tenants", "add", "globex", "--format", "json")
        self.do("routes", "add", "outcomes", "--type", "email.delivered")
        [self.key] = self.do("keys", "create", "--mode", "live")
        [self.sign_in] = self.do("sign-ins", "add", "support", "--role", "viewer")
        self.do("journeys", "apply", "welcome.toml")
        self.do("dispatch", "pause", "--tenant", "globex")
        self.do("suppressions", "add", *SUPPRESSED)
        self.ids = {key: self.send(key, *send).message_ids for key, send in SENDS.items()}
        wait_for(lambda: len(self.recipients()) == 2)
        wait_for(lambda: len(self.do("messages", "list", "--state", "held")) == 2)
        self.stuck = email_event(to=["stuck@bücher.example"])
        self.about_the_erased = [email_event("delivered", to=[address]) for address in ERASED]
        post(self.port, [self.stuck, *self.about_the_erased])
        wait_for(lambda: len(self.do("events", "list", "--type", "email.delivered")) == 4)
        self.settle()
        for address in ERASED:
            self.do("events", "erase", address, "--yes")
        wait_for(lambda: self.do("gaps", "list"))

    def read_as_acme(self, count):
        """Return the next event ids, through the account and the group that it was handed."""
        stop, ids = threading.Event(), []

        def handle(event):
            ids.append(event.event_id)
            if len(ids) == count:
                stop.set()

        topic, kafka = self.acme["topic"], self.acme["kafka"]
        sendtrail.subscribe(handle, topic=topic, kafka=kafka, stop=stop, on_failure="stop")
        return ids


@pytest.mark.parametrize("release", RELEASES)
def test_no_released_migration_is_edited(release):
    listing = subprocess.check_output(["git", "ls-tree", "-r", release], cwd=ROOT, text=True)
    lines = [line.split() for line in listing.splitlines() if "/migrations/0" in line]
    released = {path.rpartition("/")[2]: blob for _, _, blob, path in lines}
    command = ["git", "hash-object", *released]
    today = subprocess.check_output(command, cwd=MIGRATIONS, text=True).split()
    assert today == list(released.values()) != []


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("release", RELEASES)
def test_all_that_a_release_stored_works_after_an_upgrade(release, tmp_path):
    (folder := tmp_path / "site").mkdir(mode=0o700)
    with (
        closing(Resend()) as resend,
        closing(
            Up(folder, install_commit(tmp_path, release), env=os.environ | resend.variables)
        ) as old,
        closing(Up(folder, env=os.environ | resend.variables)) as new,
    ):
        site = Installation(folder, resend)
        site.start(old)
        site.fill()
        acme_topic = site.acme["topic"]
        read = site.read_as_acme(len(site.observer.routed_ids()[acme_topic]))

        # As the manual says: the new `init` first, while the old services work.
        with Load(site.port, most_emails=5000) as load:
            wait_for(lambda: load.posted)
            assert new.run("init").returncode == 0
            posted = len(load.posted)
            wait_for(lambda: len(load.posted) > min(posted + 50, 9000))
        site.ids["during"] = site.send("during", "during@mail.example").message_ids
        wait_for(lambda: len(site.do("events", "list", "during@mail.example")) == 2)
        site.settle()
        archived, routed = site.observer.archived(), site.observer.routed_ids()
        assert {hook.event_id for hook in load.posted} <= archived.keys()
        mailed = site.recipients()
        old.stop()
        assert "restarting it" not in old.output()

        site.start(new)
        post(site.port, [*load.posted[:20], site.stuck, *site.about_the_erased])
        site.settle()
        assert site.observer.archived() == archived
        assert site.observer.routed_ids() == routed
        check_sending(site, mailed)
        check_erasure(site)
        check_gap(site)
        check_tenants(site, read)
        assert (
            "Events by type" in httpx.Client(follow_redirects=True).get(site.sign_in["link"]).text
        )
        new.stop()
        assert "restarting it" not in new.output()


def check_sending(site, mailed):
    for key, send in (SENDS | {"during": ("during@mail.example",)}).items():
        retry = site.send(key, *send)
        assert (retry.status, retry.message_ids) == ("duplicate", site.ids[key])
    for address in (*SUPPRESSED, "kim@xn--bcher-kva.example", "weg@xn--bcher-kva.example"):
        assert site.send(f"to {address}", address).status == "suppressed", address
    held = {message["id"] for message in site.do("messages", "list", "--state", "held")}
    assert held == {*site.ids["held"], *site.ids["unicode"]}
    site.do("dispatch", "resume", "--tenant", "globex")
    assert site.send("after", "after@mail.example").status == "queued"
    new = ["held@mail.example", "Bo <bo@xn--bcher-kva.example>", "after@mail.example"]
    expected = sorted([*mailed, *new])
    wait_for(lambda: site.recipients() == expected)
    assert {email.request["html"] for email in site.resend.account.sent} == {"<p>Hello Ida</p>"}


def check_erasure(site):
    """Another event from before the erasure stays out too."""
    before = [json.loads(hook.body) for hook in site.about_the_erased]
    post(site.port, [webhook(body | {"type": "email.opened"}) for body in before])
    site.settle()
    exported = site.up.run("events", "export", "--type", "email.opened").stdout
    assert "gone@" not in exported
    assert "weg@" not in exported
    assert site.do("events", "list", "gone@mail.example") == []


def check_gap(site):
    email_id = json.loads(site.stuck.body)["data"]["email_id"]
    assert site.do("gaps", "list", "--email-id", email_id)
    for spelling in ("stuck@bücher.example", "stuck@xn--bcher-kva.example"):
        assert [e["event_id"] for e in site.do("events", "list", spelling)] == [site.stuck.event_id]
    post(site.port, [email_event("delivered", email_id=email_id, to=["stuck@bücher.example"])])
    site.settle()
    assert site.do("gaps", "list", "--email-id", email_id) == []


def check_tenants(site, read):
    by_domain = email_event("delivered", tenant=None, **{"from": "shop@bücher.example"})
    post(site.port, [by_domain, in_json := email_event("delivered", tenant="globex")])
    site.settle()
    routed, topics = site.observer.routed_ids(), site.observer.topics
    on_topic = routed[site.acme["topic"]]
    assert by_domain.event_id in on_topic
    assert read + site.read_as_acme(len(on_topic) - len(read)) == on_topic
    assert {by_domain.event_id, in_json.event_id} <= set(routed[topics.of_route("outcomes")])
    values = [record.value() for record in site.observer.records(topics.of_tenant("globex"))]
    assert in_json.event_id in {json.loads(value)["event_id"] for value in values}
