"""Mail follows its events to the default tenant, and to the target of a merge."""

from datetime import UTC, datetime

import pytest

from sendtrail.domain.gaps.store import note_own_sends, set_slo
from sendtrail.domain.routing import default_tenant, merges
from sendtrail.domain.tenants.tenancy import Merge


@pytest.fixture(autouse=True)
def tidy(stores):
    yield
    for table in ("default_tenants", "merges", "deliveries"):
        stores.db.execute(f"DELETE FROM sendtrail.{table}")


def test_mail_that_can_be_no_others_is_the_default_tenants(stores):
    run = stores.deployment.report
    default_tenant.record(stores.db, "main")
    set_slo(stores.db, stores.deployment.settings.gap_slo)
    stores.add_tenant("acme", "acme.example", "both.example")
    stores.add_tenant("globex", "both.example")
    stores.add_tenant("gone", "gone.example")
    stores.remove_tenant("gone")
    own = stores.queue() + stores.queue(domain="other.example")
    others = stores.queue(tenant="acme")
    for name in ("acme", "both", "gone"):
        others += stores.queue(domain=f"{name}.example", created_at=datetime.now(UTC))

    run("dispatch", "pause", "--tenant", "main")
    assert sorted(stores.next_ids()) == sorted(others)
    assert stores.states(own) == [("held", "paused")] * 2
    run("dispatch", "resume", "--tenant", "main")
    assert sorted(stores.next_ids()) == sorted(own)

    stores.add_tenant("late", "other.example")
    assert {message.id for message in stores.listed("main")} == set(own)
    note_own_sends(stores.db)
    query = "SELECT tenant, count(*) FROM sendtrail.deliveries GROUP BY 1 ORDER BY 1"
    assert stores.db.execute(query).fetchall() == [("acme", 2), ("main", 2), (None, 2)]


def test_removing_the_default_tenant_does_not_cancel_mail_that_names_none(stores):
    default_tenant.record(stores.db, "main")
    stores.remove_tenant("main")
    assert stores.queue() == stores.next_ids()


def test_a_pause_holds_the_mail_of_tenants_that_were_merged_into_its_own(stores):
    stores.add_tenant("globex")
    for name, target in [("glbx", "globx"), ("globx", "globex")]:
        merges.save(stores.db, name, Merge(target, datetime.now(UTC)))
    misspelt = stores.queue(tenant="globx") + stores.queue(tenant="glbx")
    others = stores.queue(tenant="acme") + stores.queue()
    stores.deployment.report("dispatch", "pause", "--tenant", "globex")
    assert sorted(stores.next_ids()) == sorted(others)
    stores.deployment.report("dispatch", "resume", "--tenant", "globex")
    assert sorted(stores.next_ids()) == sorted(misspelt)
