"""An application that sends through a deployment."""

import uuid

import httpx

from sendtrail.domain.access.keys import create_key
from sendtrail.domain.journeys.journey import parse_journey
from sendtrail.domain.journeys.store import apply_journey
from sendtrail.infra.database import connect
from sendtrail.infra.service import sender_url
from tests.support.waiting import wait_for

BATCH = "POST /emails/batch"
STEP = {
    "subject": "Reset your password, {{ name }}",
    "html": '<a href="{{ action_url }}">Reset it</a>',
}
VARIABLES = {"name": "Ida", "action_url": "https://acme.example/reset?a=1&b=2"}


def unique():
    return uuid.uuid4().hex


def an_email(**fields):
    usual = {"from": "Acme <hello@acme.example>", "subject": "Hello", "html": "<p>A &amp; B</p>"}
    return usual | {"to": [f"{unique()}@mail.example"]} | fields


class Application:
    def __init__(self, deployment, resend):
        self.deployment, self.resend = deployment, resend
        self.db = connect(deployment.settings)
        self.url = sender_url(deployment.settings)
        self.http = httpx.Client(base_url=self.url, timeout=30)
        self.key = self.new_key()
        self.trigger = self.journey()["trigger_key"]

    def new_key(self, mode="live", **options):
        return create_key(self.db, mode, **options)[1]

    def journey(self, like=None, **fields):
        """Apply a new journey, or a changed one. Return its fields."""
        name = unique()
        usual = {"id": name, "trigger_key": name, "status": "active", "steps": [STEP]}
        fields = (like or usual | {"from": "Acme <hello@acme.example>"}) | fields
        apply_journey(self.db, self.deployment.settings, parse_journey(fields))
        return fields

    def body(self, **fields):
        usual = {"trigger_key": self.trigger, "variables": VARIABLES, "idempotency_key": unique()}
        return usual | {"to": f"{unique()}@mail.example"} | fields

    def post(self, body, key=None, **headers):
        headers = {"authorization": f"Bearer {key or self.key}"} | headers
        content = {"content": body} if isinstance(body, bytes) else {"json": body}
        response = self.http.post("/api/transactional/send", headers=headers, **content)
        return response.status_code, response.json()

    def call(self, method, path, body=None, key=None, **headers):
        """Call Resend's own API on the sender."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers["authorization"] = f"Bearer {key or self.key}"
        response = self.http.request(method, path, json=body, headers=headers)
        return response.status_code, response.json()

    def send_email(self, key=None, **fields):
        status, answer = self.call("POST", "/emails", an_email(**fields), key)
        assert status == 200, answer
        return answer["id"]

    def outcome(self, body, key=None):
        status, answer = self.post(body, key)
        return status, answer.get("status") or answer["code"]

    def send(self, key=None, **fields):
        """Return the ids of a request's messages."""
        status, answer = self.post(self.body(**fields), key)
        assert (status, answer.get("status")) == (202, "queued"), answer
        return answer["message_ids"]

    def send_many(self, count, **fields):
        return [message_id for _ in range(count) for message_id in self.send(**fields)]

    def get(self, message_id, key=None):
        headers = {"authorization": f"Bearer {key or self.key}"}
        response = self.http.get(f"/api/messages/{message_id}", headers=headers)
        return response.status_code, response.json()

    def states(self, ids):
        query = "SELECT id, state, reason FROM sendtrail.messages WHERE id = ANY(%s)"
        found = {id_: (state, reason) for id_, state, reason in self.db.execute(query, [ids])}
        return [found[message_id] for message_id in ids]

    def await_state(self, ids, state, reason=None):
        wait_for(lambda: set(self.states(ids)) == {(state, reason)})

    def mail(self, to=None):
        emails = self.resend.do(lambda: [email.request for email in self.resend.account.sent])
        return [email for email in emails if to is None or email["to"] == [to]]

    def sent_ids(self):
        """Return the message id of every email that Resend has sent, in order."""
        return [email["tags"][-1]["value"] for email in self.mail()]

    def close(self):
        self.http.close()
        self.db.close()
