"""Mail that must wait, or never leave."""

import runpy
from datetime import UTC, datetime

import pytest

from sendtrail.domain.routing import merges
from sendtrail.domain.sending import holds, log, messages, restoring
from sendtrail.domain.suppressions import store as suppressions
from sendtrail.domain.tenants import store as tenants
from sendtrail.domain.tenants.tenancy import Merge
from sendtrail.errors import SendtrailError
from sendtrail.infra.migrations import MIGRATIONS
from sendtrail.operations.messages import ResolveMessage, resolve_message
from sendtrail_sender.settling import settle
from sendtrail_sender.transport import Accepted, Failure
from tests.support.api import calling

REMOVED = ("canceled", "tenant_removed")


def test_mail_from_a_tenants_domain_is_its_own_even_if_queued_before(stores):
    run, by_domain = stores.deployment.report, stores.queue(2, domain="acme.example")
    others = stores.queue() + stores.queue(domain="both.example")
    stores.add_tenant("acme", "acme.example", "both.example")
    stores.add_tenant("globex", "both.example")
    run("dispatch", "pause", "--tenant", "acme")
    assert sorted(stores.next_ids()) == sorted(others)
    assert stores.states(by_domain) == [("held", "paused")] * 2
    assert {row["id"] for row in run("messages", "list", "--tenant", "acme")} == set(by_domain)
    assert run("messages", "cancel", by_domain[0], "--tenant", "acme")[0]["changed"] == 1
    run("dispatch", "resume", "--tenant", "acme")
    assert stores.next_ids() == by_domain[1:]

    tenants.disown(stores.db, "acme", "acme.example", None)
    stores.add_tenant("globex", "acme.example")
    query = "SELECT tenant FROM sendtrail.accepted_emails ORDER BY 1"
    assert stores.db.execute(query).fetchall() == [("acme",), (None,), (None,)]
    assert stores.db.execute("SELECT DISTINCT tenant FROM sendtrail.sends").fetchall() == [("",)]


def upgrade(db):
    [script] = MIGRATIONS.glob("*_mend_the_senders_state.py")
    runpy.run_path(str(script))["migrate"](db)


@pytest.mark.parametrize("cancel", [messages.cancel_of_removed_tenants, upgrade])
def test_a_removed_tenants_waiting_mail_is_canceled(stores, cancel):
    stores.add_tenant("acme", "acme.example", "sold.example")
    its = stores.queue(tenant="acme", due_at=datetime(2099, 1, 1, tzinfo=UTC))
    its += stores.queue(domain="acme.example", state="held", reason="paused")
    its += stores.queue(domain="acme.example")
    others = stores.queue(tenant="globex") + stores.queue(domain="sold.example") + stores.queue()
    tenants.disown(stores.db, "acme", "sold.example", None)
    stores.add_tenant("globex", "sold.example")
    stores.remove_tenant("acme")
    cancel(stores.db)
    assert stores.states(its + others) == [REMOVED] * 3 + [("queued", None)] * 3
    assert {row.id for row in stores.listed("acme")} == set(its)


def test_so_is_that_of_names_merged_into_it_unless_it_was_merged_on(stores):
    for name, target in [("acm", "acmee"), ("acmee", "acme")]:
        merges.save(stores.db, name, Merge(target, datetime.now(UTC)))
    ids = stores.queue(tenant="acm")
    stores.remove_tenant("acmee")
    assert messages.cancel_of_removed_tenants(stores.db) == 0
    stores.remove_tenant("acme")
    assert messages.cancel_of_removed_tenants(stores.db) == 1
    assert stores.states(ids) == [REMOVED]


@pytest.mark.parametrize("trouble", ["rate_limited", "domain", "rejected"])
def test_so_is_what_comes_back_from_a_batch_or_was_missed(stores, trouble):
    stores.add_tenant("acme", "shop.example")
    ids = stores.queue(tenant="acme") + stores.queue()
    batch, missed = stores.freeze(), stores.queue()
    stores.remove_tenant("acme")
    rejected = Accepted({}, dict.fromkeys(ids, "The domain is not verified."))
    settle(stores.db, batch, rejected if trouble == "rejected" else Failure(trouble, "No.", True))
    assert stores.states(ids) == [REMOVED] * 2
    assert (stores.freeze(), stores.states(missed)) == (None, [REMOVED])


def archive_journey(stores):
    stores.db.execute("""
        INSERT INTO sendtrail.journeys (id, trigger_key, definition, archived_at)
        VALUES ('doomed', 'doomed', '{}', now() - interval '1 day')
    """)


def change(assignment):
    query = f"UPDATE sendtrail.outgoing SET {assignment} WHERE tenant = 'acme'"
    return lambda stores: stores.db.execute(query)


OBSTACLES = {
    "expires_after": change("expires_at = now()"),
    "suppressed": lambda stores: suppressions.set_by_hand(stores.db, ["bo@x.example"], "manual"),
    "archived": archive_journey,
    "removed": lambda stores: stores.remove_tenant("acme"),
    "dropped": change("email = NULL"),
}


def doomed(stores):
    return stores.queue(
        state="unknown", tenant="acme", journey_id="doomed", recipient="bo@x.example"
    )


@pytest.mark.parametrize("cause", OBSTACLES)
def test_a_resend_that_cannot_leave_says_why_and_stays_unknown(stores, cause):
    stuck, free = doomed(stores), stores.queue(state="unknown")
    OBSTACLES[cause](stores)
    for _ in range(2):
        result = stores.deployment.run("messages", "resolve", "--as", "resend", "--yes")
        assert (result.returncode, cause.encode() in result.stderr) == (1, True)
    with calling(stores.deployment) as context, pytest.raises(SendtrailError, match=cause):
        resolve_message(context, ResolveMessage(id=stuck[0], resolution="resend"))
    assert (stores.next_ids(), stores.states(stuck)) == (free, [("unknown", None)])
    assert log.resolve_messages(stores.db, stuck, "failed") == (1, None)


@pytest.mark.parametrize("cause", [cause for cause in OBSTACLES if cause != "dropped"])
def test_a_resend_that_is_stopped_later_is_unknown_again(stores, cause):
    ids = doomed(stores)
    holds.pause(stores.db, "all")
    assert log.resolve_messages(stores.db, ids, "resend") == (1, None)
    assert (stores.freeze(), stores.states(ids)) == (None, [("held", "paused")])
    OBSTACLES[cause](stores)
    holds.resume(stores.db, "all")
    assert (stores.freeze(), stores.states(ids)[0][0]) == (None, "unknown")
    log.resolve_messages(stores.db, ids, "failed")
    assert stores.states(ids) == [("failed", "by_operator")]


def test_nothing_is_resent_until_the_webhooks_before_a_repair_are_read(stores):
    ids, before = stores.queue(state="unknown"), datetime.now(UTC)
    restoring.note_restore(stores.db)
    stores.listener.upkeep(stores.db, before)
    with pytest.raises(SendtrailError, match="caught up"):
        log.resolve_messages(stores.db, ids, "resend")
    stores.listener.upkeep(stores.db, datetime.now(UTC))
    assert log.resolve_messages(stores.db, ids, "resend") == (1, None)
