"""A deployment with something to show on every page of its console."""

import json
import random
import re
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import httpx

from sendtrail.domain.access.sign_ins import issue_link
from sendtrail.domain.health.services import SERVICES
from sendtrail.infra.service import console_url, webhook_url
from tests.support.sender import VARIABLES, Application
from tests.support.waiting import wait_for
from tests.support.webhooks import SECRET, email_body, email_event, webhook

MARKUP = '"><img src=x onerror=alert(1)><script>alert(1)</script>'
SECRET_PATH = "reset/live-token"
IDA = "ida@mail.example"


class Scene:
    def __init__(self, deployment, resend):
        self.deployment, self.resend = deployment, resend
        deployment.use(resend)
        deployment.configure(SENDTRAIL_GAP_SLO="1s", SENDTRAIL_PUSH_ALLOWED_NETWORKS="127.0.0.0/8")
        resend.ours = resend.add_webhook(webhook_url(deployment.settings), secret=SECRET)
        deployment.start(*SERVICES)
        self.url = console_url(deployment.settings)
        self.app = app = Application(deployment, resend)
        app.journey(id="password-reset", trigger_key="password_reset", name="Password reset")
        variables = VARIABLES | {"action_url": f"https://acme.example/{SECRET_PATH}"}
        request = {"trigger_key": "password_reset", "variables": variables, "tenant": "acme"}
        [self.message_id] = app.send(to=IDA, idempotency_key="password-reset-1042", **request)
        app.send(app.new_key("test", name="Staging"), to=IDA, **request)
        app.send(to="bounced@resend.dev", **request)
        markup = app.send(to="markup@mail.example", variables=dict.fromkeys(VARIABLES, MARKUP))
        app.await_state([self.message_id, *markup], "sent")
        resend.await_first_tries()
        self.email_id = app.get(self.message_id)[1]["email_id"]
        click = {"link": f"https://user:pass@acme.example/{SECRET_PATH}"}
        self.click = email_event("clicked", email_id=self.email_id, to=[IDA], click=click)
        self.hostile = email_event(
            "bounced",
            to=[f"{MARKUP.replace('<', '')}@x.example", IDA],
            subject=MARKUP,
            tags={"tenant_id": MARKUP, MARKUP: MARKUP},
            bounce={"message": MARKUP},
        )
        self.dead = webhook(b"<script>alert(1)</script>")
        self.stuck = resend.new_email(to=["stuck@mail.example"])
        resend.play("sent", email=self.stuck)
        unrouted = email_event("failed", tenant=None)
        deployment.produce([*_last_hour(), self.click, self.hostile, self.dead, unrouted])
        deployment.settle()
        wait_for(
            lambda: deployment.sql("SELECT 1 FROM sendtrail.diagnosed_gaps WHERE diagnosis <> ''")
        )

    def link(self, name="ada", role="admin"):
        return issue_link(self.app.db, self.deployment.settings, name, role)

    def visitor(self, name="ada", role="admin"):
        return Visitor(self.url, self.link(name, role))

    def pages(self):
        hostile_email = json.loads(self.hostile.body)["data"]["email_id"]
        return {
            "overview": "/",
            "archive": "/events",
            "nothing-found": "/search?q=nothing",
            "address": f"/address?address={IDA}",
            "suppressed-address": "/address?address=bounced@resend.dev",
            "timeline": f"/email?id={self.email_id}",
            "hostile-timeline": f"/email?id={hostile_email}",
            "event": f"/event?id={self.click.event_id}",
            "dead-event": f"/event?id={self.dead.event_id}",
            "gaps": "/gaps",
            "unrouted": "/unrouted",
            "dead": "/unrouted?dead=1",
            "replay": "/replay?what=archived&tenant=acme",
            "messages": "/messages",
            "journeys": "/journeys",
            "journey": "/journey?id=password-reset",
            "journey-versions": "/journey/versions?id=password-reset&number=1",
            "partials": "/partials",
            "new-partial": "/partial",
            "senders": "/senders",
            "new-journey": "/journey",
            "reputation": "/reputation",
            "tenants-reputation": "/reputation/tenant?tenant=acme",
            "suppressions": "/suppressions",
            "tenants": "/tenants",
            "tenant": "/tenant?name=acme",
            "endpoints": "/endpoints",
            "keys": "/keys",
            "people": "/people",
            "activity": "/activity",
        }


class Visitor(httpx.Client):
    def __init__(self, url, link):
        super().__init__(base_url=url, follow_redirects=True, timeout=30)
        self.csrf_token = re.search(r'name="csrf_token" value="(\w+)"', self.get(link).text)[1]

    def submit(self, path, **fields):
        tokens = {"csrf_token": self.csrf_token, "form_token": uuid4().hex}
        return self.post(path, data=tokens | fields)


def _last_hour():
    dice, now = random.Random(1), datetime.now(UTC)
    subjects = ["Your receipt", "Welcome aboard", "Your order has shipped"]
    for number in range(1500):
        sent_at = now - timedelta(
            minutes=dice.triangular(1, 62, 18) if number % 2 else dice.uniform(1, 62)
        )
        fields = {
            "email_id": f"{dice.getrandbits(128):032x}",
            "tenant": dice.choice(["acme", "globex", "initech"]),
            "to": [f"person{dice.randrange(500)}@mail.example"],
            "subject": dice.choice(subjects),
            "created_at": sent_at.isoformat(),
        }
        course = [
            ["delivered"],
            ["delivered", "opened"],
            ["delivered", "opened", "clicked"],
            ["bounced"],
        ]
        for kind in ["sent", *dice.choices(course, [60, 28, 10, 1.5])[0]]:
            yield webhook(email_body(kind, **fields) | {"created_at": sent_at.isoformat()})
            sent_at += timedelta(seconds=dice.lognormvariate(0.6, 0.6))
