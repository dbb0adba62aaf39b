"""The operations on endpoints, with no pusher running."""

import uuid
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from sendtrail.domain.archive import store as archive
from sendtrail.domain.events.model import read_event
from sendtrail.domain.push import attempts, leases, queue
from sendtrail.domain.push.attempts import NewAttempt
from sendtrail.domain.tenants.tenancy import Tenancy
from sendtrail.errors import RefusedError
from sendtrail.operations import endpoint_attempts as sending
from sendtrail.operations import endpoints, erasure, tenant_removal
from sendtrail.operations.endpoints import AddEndpoint, EndpointId, UpdateEndpoint
from sendtrail.operations.job_kinds import run_here
from tests.support.api import calling
from tests.support.deployment import Deployment
from tests.support.webhooks import email_body, raw_event

URL = "https://hooks.example.com/events?token=hidden"


@pytest.fixture(scope="module")
def context(servers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("push")
    with closing(Deployment.installed(servers, folder)) as deployment, calling(deployment) as made:
        yield made


@pytest.fixture
def tenant(context):
    name = f"shop-{uuid.uuid4().hex[:8]}"
    context.db.execute("INSERT INTO sendtrail.tenants (name, format) VALUES (%s, 'avro')", [name])
    return name


def add(context, tenant, **fields):
    request = AddEndpoint.parse({"tenant": tenant, "url": URL} | fields)
    return endpoints.add_endpoint(context, request)


def as_caller(context, **changes):
    return replace(context, caller=replace(context.caller, **changes))


def archived(context, tenant, kind="sent", **fields):
    event = read_event(raw_event(email_body(kind, tenant=tenant, **fields)), Tenancy("tenant_id"))
    archive.add(context.db, [event])
    return event.raw.event_id


def log_attempt(context, endpoint, event_id, response, age=timedelta()):
    at = datetime.now(UTC) - age
    row = NewAttempt(endpoint.id, event_id, "email.sent", at, 1, False, 500, 3, response, "No.")
    attempts.add(context.db, [row])


def responses(context, endpoint):
    page = sending.list_attempts(context, sending.ListAttempts(id=endpoint.id))
    return [attempt.response for attempt in page.data]


def queued(context, endpoint):
    return [d.event_id for d in queue.load(context.db, endpoint.id, "due", 100, 10**6, [])]


def test_an_update_changes_only_what_is_given_and_no_secret_is_logged(context, tenant):
    made = add(context, tenant, types=["email.*"], headers={"X-Key": "hidden"}, rate_limit=5)
    changed = endpoints.update_endpoint(
        context, UpdateEndpoint(id=made.id, tags=["plan=pro"], rate_limit=0)
    )
    assert (changed.types, changed.header_names) == (["email.*"], ["X-Key"])
    assert (changed.tags, changed.rate_limit, changed.state) == ({"plan": ["pro"]}, None, "active")
    rotated = endpoints.rotate_secret(context, endpoints.RotateSecret(id=made.id))
    revealed = endpoints.reveal_secret(context, EndpointId(id=made.id))
    assert made.secret != rotated.secret == revealed.secret
    log = str(context.db.execute("SELECT * FROM sendtrail.activity").fetchall())
    assert made.id in log
    assert "whsec_" not in log
    assert "hidden" not in log


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"url": "http://hooks.example.com"}, "https://"),
        ({"types": ["email.bounce"]}, "there is email.bounced"),
        ({"tags": ["pro"]}, "not one tag"),
        ({"since": "2999-01-01"}, "in the future"),
        ({"route": "clicks"}, "not both"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(context, tenant, fields, cause):
    with pytest.raises(RefusedError, match=cause):
        add(context, tenant, **fields)


def test_a_tenant_has_at_most_20_endpoints(context, tenant):
    made = [add(context, tenant) for _ in range(20)]
    with pytest.raises(RefusedError, match="at most 20"):
        add(context, tenant)
    endpoints.delete_endpoint(context, EndpointId(id=made[0].id))
    add(context, tenant)
    assert leases.read_status(context.db).endpoints >= 20


def test_a_viewer_sees_no_token_and_no_answer(context, tenant):
    made, viewer = add(context, tenant), as_caller(context, masked=True)
    log_attempt(context, made, "msg_1", "Your code is 1234")
    assert "hidden" not in endpoints.get_endpoint(viewer, EndpointId(id=made.id)).url
    assert responses(viewer, made) == [None]


def test_a_span_queues_what_passes_the_filter_and_no_other_tenants_event(context, tenant):
    made = add(context, tenant, types=["email.bounced"])
    bounce, other = archived(context, tenant, "bounced"), archived(context, "other", "bounced")
    archived(context, tenant)
    job = sending.resend_span(context, sending.ResendSpan(id=made.id, since="1h")).job
    assert run_here(context, job.id, lambda _: None)
    assert queued(context, made) == [bounce]
    [resend] = sending.list_resends(context, EndpointId(id=made.id))
    assert (resend.id, resend.state, resend.done) == (job.id, "done", 1)
    assert sending.list_resends(context, EndpointId(id=add(context, tenant).id)) == []
    with pytest.raises(RefusedError, match="no event"):
        sending.resend_event(context, sending.ResendEvent(id=made.id, event_id=other))


def test_erasure_reaches_the_answers_and_the_queue(context, tenant):
    made = add(context, tenant)
    hers, his = archived(context, tenant, to=["eva@example.com"]), archived(context, tenant)
    log_attempt(context, made, hers, "Cannot read Eva's subject")
    log_attempt(context, made, his, "Locked by EVA@example.com")
    log_attempt(context, made, his, "Busy")
    job = sending.resend_span(context, sending.ResendSpan(id=made.id, since="1h")).job
    run_here(context, job.id, lambda _: None)
    job = erasure.start_erasure(context, erasure.StartErasure(address="eva@example.com")).job
    run_here(context, job.id, lambda _: None)
    assert responses(context, made) == ["Busy", None, None]
    assert endpoints.get_endpoint(context, EndpointId(id=made.id)).retrying == 1
    assert queued(context, made) == [his]


def test_an_event_that_has_left_the_archive_is_listed_as_failed(context, tenant):
    made, event_id = add(context, tenant), archived(context, tenant)
    sending.resend_event(context, sending.ResendEvent(id=made.id, event_id=event_id))
    context.db.execute("DELETE FROM sendtrail.archive WHERE event_id = %s", [event_id])
    context.db.execute("INSERT INTO sendtrail.forgotten VALUES (%s, now())", [event_id])
    assert queue.load(context.db, made.id, "urgent", 10, 10**6, []) == []
    [failure] = sending.list_failures(context, sending.ListFailures(id=made.id)).data
    assert (failure.state, failure.last_error) == ("failed", queue.NOT_ARCHIVED)


def test_old_attempts_are_pruned(context, tenant):
    made = add(context, tenant)
    log_attempt(context, made, "msg_1", "old", timedelta(days=8))
    log_attempt(context, made, "msg_1", "new")
    attempts.prune(context.db, datetime.now(UTC) - timedelta(days=7))
    assert responses(context, made) == ["new"]


def test_removing_a_tenant_disables_its_endpoints_and_deleting_it_leaves_nothing(context, tenant):
    made = add(context, tenant)
    named = EndpointId(id=made.id)
    log_attempt(context, made, sending.send_test_event(context, named).event_id, "No")
    tenant_removal.remove_tenant(context, tenant_removal.RemoveTenant(name=tenant))
    assert endpoints.get_endpoint(context, named).disabled_reason == "removed"
    with pytest.raises(RefusedError, match="was removed"):
        endpoints.enable_endpoint(context, named)
    tenant_removal.delete_tenant(context, tenant_removal.TenantName(name=tenant))
    attempts.prune_orphans(context.db)
    for table in ("endpoint_progress", "push_queue", "push_attempts"):
        query = f"SELECT FROM sendtrail.{table} WHERE endpoint_id = %s"
        assert context.db.execute(query, [made.id]).rowcount == 0
