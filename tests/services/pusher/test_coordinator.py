"""A pusher's rounds with Postgres, taken one at a time in this process."""

import asyncio
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

from sendtrail.domain.push import endpoints, leases
from sendtrail.domain.push.model import Endpoint, Position
from sendtrail.infra.database import connect
from sendtrail.infra.web import DatabaseThreads
from sendtrail_pusher.coordinator import Coordinator
from sendtrail_pusher.worker import Shared
from tests.support.deployment import Deployment

IDS = {f"ep_{number}" for number in range(30)}


@pytest.fixture(scope="module")
def settings(servers, tmp_path_factory):
    with closing(Deployment.installed(servers, tmp_path_factory.mktemp("rounds"))) as deployment:
        yield deployment.settings


@pytest.fixture
def db(settings):
    now = datetime.now(UTC)
    fields = {"tenant": "acme", "route": None, "url": "", "secret": ""}
    with closing(connect(settings)) as db:
        db.execute("DELETE FROM sendtrail.pushers; DELETE FROM sendtrail.tenants")
        db.execute("INSERT INTO sendtrail.tenants (name, format) VALUES ('acme', 'avro')")
        for id_ in IDS:
            endpoints.add(db, Endpoint(id=id_, **fields, starts_at=now, created_at=now))
            leases.begin(db, id_, Position("id", {}, now))
        yield db


def pusher(settings):
    return Coordinator(DatabaseThreads(settings), Shared(network=None))


def take_turns(*pushers):
    for one in pushers:
        asyncio.run(one.turn())


def test_what_a_pusher_drops_while_it_hands_over_still_reaches_the_other(settings, db):
    first, second = pusher(settings), pusher(settings)
    take_turns(first, second, first)
    # Its own clock says that its lease has lapsed, a moment before that of Postgres would.
    first._renewed_at = time.monotonic() - 2 * leases.LEASE.total_seconds()
    take_turns(first, second)
    assert first.workers.keys() ^ second.workers.keys() == IDS


def test_a_long_change_to_one_endpoint_holds_up_no_other(settings, db, monkeypatch):
    monkeypatch.setattr(leases, "_PATIENCE_SECONDS", 0.05)
    take_turns(only := pusher(settings))
    for worker in only.workers.values():
        worker.backlog.has_moved = True
    with db.transaction():
        endpoints.find(db, ["ep_0"], lock=True)
        take_turns(only)
        assert only.workers.keys() == IDS - {"ep_0"}
    take_turns(only)
    assert only.workers.keys() == IDS
