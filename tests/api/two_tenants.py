"""An installation in which two tenants each have one of everything, and no service runs."""

import uuid
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from sendtrail.api import limits
from sendtrail.domain.access.keys import create_key
from sendtrail.infra.database import connect
from sendtrail.operations import replays
from tests.support.api import Api
from tests.support.deployment import Deployment
from tests.support.resend import Resend
from tests.support.sender import STEP, Application
from tests.support.waiting import wait_for
from tests.support.webhooks import email_body, webhook

SERVICES = ("archiver", "router", "gap-monitor", "sender")
SHARED_ADDRESS, SHARED_JOURNEY = "both@mail.example", "for-all"
SHARED_PARTIAL_ID = "footer"  # Each tenant has its own partial under this id.
# The log holds what the caller itself typed, and the others only tell when something last changed.
_UNOWNED_TABLES = ("activity", "lag_measurement", "rules_version")
_FAILED_ATTEMPT = """
    WITH attempt AS (
        INSERT INTO sendtrail.push_attempts (
            attempted_at, number, duration_ms, status, succeeded, type,
            endpoint_id, event_id, response)
        VALUES (now(), 1, 5, 500, false, 'email.sent', %s, %s, %s) RETURNING *)
    INSERT INTO sendtrail.push_queue (
        endpoint_id, event_id, type, received_at, attempts, first_failed_at, last_error)
    SELECT endpoint_id, event_id, type, now(), 1, now(), response FROM attempt
"""


def things_of(name):
    """Return what a tenant of this name could have. `nobody` never gets them."""
    return {
        "tenant": name,
        "domain": f"{name}.example",
        "address": f"{name}-ida@mail.example",
        "suppressed": f"{name}-gone@mail.example",
        "subject": f"{name}-subject",
        "tag": f"plan={name}-plan",
        "journey": f"{name}-journey",
        "trigger": f"{name}-trigger",
        "idempotency_key": f"{name}-order",
        "email": str(uuid.uuid4()),
        "event": f"msg_{uuid.uuid4().hex}",
        **{kind: uuid.uuid4().hex for kind in ("message", "unknown_message")},
        **{kind: uuid.uuid4().hex for kind in ("key", "job", "replay")},
        **{kind: uuid.uuid4().hex for kind in ("endpoint", "disabled_endpoint")},
    }


def mentions(text, things):
    return [thing for thing in things.values() if thing in text]


def stored_rows(deployment):
    tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'sendtrail'"
    with connect(deployment.settings) as db:
        # A row that names an endpoint is its tenant's.
        owners = dict(db.execute("SELECT id, tenant FROM sendtrail.endpoints").fetchall())
        return {
            " ".join([table, row, *(owners[id_] for id_ in owners if id_ in row)])
            for (table,) in db.execute(tables).fetchall()
            if table not in _UNOWNED_TABLES
            for (row,) in db.execute(f"SELECT t::text FROM sendtrail.{table} t")
        }


@contextmanager
def two_tenants(servers, folder):
    with (
        pytest.MonkeyPatch.context() as patch,
        closing(Resend()) as resend,
        closing(Deployment.installed(servers, folder)) as deployment,
    ):
        for name in ("UNBOUND_KEY", "BOUND_KEY", "TENANT"):
            patch.setattr(limits, name, limits.Limit(rate=10_000, open=100, running=4))
        patch.setattr(replays, "_ARCHIVER_PATIENCE", 0)
        deployment.sql("UPDATE sendtrail.installation SET installed_at = now() - interval '1 day'")
        deployment.use(resend)
        deployment.start(*SERVICES)
        with closing(Application(deployment, resend)) as app, closing(Api(deployment)) as api:
            app.journey(id=SHARED_JOURNEY)
            things = [_fill(app, things_of(name)) for name in ("acme", "globex")]
            deployment.settle()
            wait_for(lambda: len(deployment.sql("SELECT * FROM sendtrail.suppressions")) == 2)
            app.send(app.new_key("test", tenant="acme"), trigger_key=things[0]["trigger"])
            deployment.stop(*SERVICES)
            for own in things:
                _fill_when_stopped(api, own)
            yield api, *things


def _fill(app, own):
    name, deployment = own["tenant"], app.deployment
    sender = f"hello@{own['domain']}"
    deployment.add_tenant(name, "--domain", own["domain"])
    key, secret = create_key(app.db, "live", tenant=name, name=f"{name}-key")
    journey = {"id": own["journey"], "trigger_key": own["trigger"], "from": sender}
    app.journey(**journey, tenant=name, steps=[STEP | {"delay": "1h"}])
    send = {"trigger_key": own["trigger"], "to": own["address"]}
    [own["message"]] = app.send(secret, **send, idempotency_key=own["idempotency_key"])
    [own["unknown_message"]] = app.send(secret, **send | {"to": SHARED_ADDRESS})
    then = (datetime.now(UTC) - timedelta(hours=3)).isoformat()
    mail = {"from": sender, "subject": own["subject"], "created_at": then}
    mail["tags"] = {"tenant_id": name, "plan": f"{name}-plan"}
    bounce = {"type": "Permanent", "subType": "General", "message": f"{name} bounced"}
    hooks = [
        webhook(body | {"created_at": then})
        for body in [
            email_body("sent", email_id=own["email"], to=[own["address"]], **mail),  # a gap
            email_body("sent", to=[SHARED_ADDRESS], **mail),
            email_body("bounced", to=[own["suppressed"]], bounce=bounce, **mail),
        ]
    ]
    deployment.produce(hooks, received_at=datetime.fromisoformat(then))
    return own | {"event": hooks[0].event_id, "key": key.id}


def _fill_when_stopped(api, own):
    name = own["tenant"]
    bound = api.client(tenant=name)
    query = "UPDATE sendtrail.outgoing SET state = 'unknown' WHERE id = %s"
    api.deployment.sql(query, own["unknown_message"])
    api.admin.put(f"/slos/{name}", json={"duration": "20m"}).raise_for_status()
    bound.put(f"/partials/{SHARED_PARTIAL_ID}", json={"text": own["subject"]}).raise_for_status()
    bound.put(f"/tenants/{name}/sender", json={"from": f"a@{own['domain']}"}).raise_for_status()
    api.admin.put(f"/caps/{name}", json={"emails_per_hour": 9}).raise_for_status()
    bound.post("/gaps/dismiss", json={"recipient": SHARED_ADDRESS}).raise_for_status()
    bound.post("/pauses", json={"tenant": name}).raise_for_status()
    bound.post("/pauses", json={"journey": own["journey"]}).raise_for_status()
    replay = bound.post("/replays", json={"since": "1d"}).raise_for_status()
    own |= {"replay": replay.json()["replay_id"], "job": replay.json()["job"]["id"]}
    for kind in ("endpoint", "disabled_endpoint"):
        made = bound.post("/endpoints", json={"url": f"https://{own['domain']}/{kind}"})
        own[kind] = made.raise_for_status().json()["id"]
    bound.post(f"/endpoints/{own['disabled_endpoint']}/disable").raise_for_status()
    api.deployment.sql(_FAILED_ATTEMPT, own["endpoint"], own["event"], f"{name} refuses")
