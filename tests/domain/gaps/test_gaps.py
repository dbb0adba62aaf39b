"""The gap rules, on the real database, with the times of receipt and the watermark given."""

from contextlib import closing
from dataclasses import asdict
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sendtrail.domain.events.model import read_event
from sendtrail.domain.gaps import store
from sendtrail.domain.gaps.deliveries import deliveries_in
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.domain.tenants.tenancy import Tenancy
from sendtrail.infra.consuming.positions import raise_watermark
from sendtrail.infra.database import connect
from tests.support.deployment import Deployment
from tests.support.webhooks import email_body, raw_event

START = datetime(2026, 6, 1, tzinfo=UTC)
SLO = 15
HOURS, DAYS = 60, 24 * 60
IDA, BO = "ida@example.com", "bo@example.com"


def minute(number):
    return START + timedelta(minutes=number)


class Monitor:
    def __init__(self, db):
        self._db = db

    def forget(self):
        self._db.execute("DELETE FROM sendtrail.deliveries; DELETE FROM sendtrail.watermarks")

    def hear(self, kind, *, at=0, to=(IDA,), created=0):
        self.hear_batch([(kind, at, to)], created)

    def hear_batch(self, updates, created=0):
        fields = {"email_id": "e-1", "created_at": minute(created).isoformat()}
        raws = [
            raw_event(email_body(kind, to=to, **fields), minute(at)) for kind, at, to in updates
        ]
        store.record(self._db, deliveries_in(read_event(raw, Tenancy("tenant_id")) for raw in raws))

    def rows(self, at):
        raise_watermark(self._db, "gap-monitor", minute(at))
        untidied = list(store.find_gaps(self._db, None, store.Filter(ALL_TENANTS)))
        store.tidy(self._db)
        assert list(store.find_gaps(self._db, None, store.Filter(ALL_TENANTS))) == untidied
        return list(map(asdict, untidied))

    def gaps(self, at=SLO + 1):
        return [(gap["kind"], gap["recipient"]) for gap in self.rows(at)]

    def state_size(self):
        return self._db.execute("SELECT FROM sendtrail.deliveries").rowcount


@pytest.fixture(scope="module")
def shared_monitor(servers, tmp_path_factory):
    deployment = Deployment(servers, tmp_path_factory.mktemp("gaps")).init()
    with closing(deployment), connect(deployment.settings) as db:
        db.execute("UPDATE sendtrail.installation SET installed_at = %s", [minute(-30 * DAYS)])
        store.set_slo(db, timedelta(minutes=SLO))
        yield Monitor(db)


@pytest.fixture
def monitor(shared_monitor):
    shared_monitor.forget()
    return shared_monitor


def test_no_outcome_inside_the_slo_is_a_gap_that_a_late_outcome_closes(monitor):
    monitor.hear("sent")
    assert monitor.gaps(at=SLO - 1) == []
    assert monitor.rows(at=SLO + 1) == [
        {
            "email_id": "e-1",
            "recipient": IDA,
            "tenant": "acme",
            "kind": "no_outcome",
            "since": START,
            "opened_at": minute(SLO),
            "last_event": None,
            "diagnosis": None,
        }
    ]
    monitor.hear("delivered", at=60)
    assert monitor.gaps(at=61) == []


@pytest.mark.parametrize(
    "outcome", ["delivered", "bounced", "failed", "suppressed", "opened", "clicked", "complained"]
)
def test_an_outcome_ends_the_wait_of_its_recipient_only(monitor, outcome):
    monitor.hear("sent", to=["Ida <IDA@example.com>", BO])
    monitor.hear(outcome, to=[IDA])
    assert monitor.gaps() == [("no_outcome", BO)]


def test_an_open_that_names_several_recipients_implies_nothing(monitor):
    monitor.hear("sent", to=[IDA, BO])
    monitor.hear("opened", to=[IDA, BO])
    assert monitor.gaps() == [("no_outcome", BO), ("no_outcome", IDA)]
    monitor.hear("bounced", to=[IDA, BO])
    assert monitor.gaps() == []


def test_the_deadline_runs_from_the_first_receipt(monitor):
    monitor.hear("sent", created=-20 * DAYS)
    monitor.hear("sent", created=-20 * DAYS, at=10)
    assert monitor.gaps(at=SLO - 1) == []
    assert monitor.gaps(at=SLO + 1) == [("no_outcome", IDA)]


def test_a_reported_delay_is_delayed_for_fourteen_hours(monitor):
    monitor.hear("sent")
    monitor.hear("delivery_delayed", at=5)
    monitor.hear("delivery_delayed", at=10 * HOURS)
    assert monitor.gaps(at=SLO - 1) == []
    assert monitor.gaps(at=14 * HOURS) == [("delayed", IDA)]
    assert monitor.gaps(at=14 * HOURS + 6) == [("no_outcome", IDA)]


@pytest.mark.parametrize("outcome", ["delivered", "bounced", "opened"])
def test_an_outcome_with_no_send_is_no_sent_until_the_send_comes(monitor, outcome):
    monitor.hear(outcome)
    assert monitor.gaps(at=SLO - 1) == []
    assert monitor.gaps() == [("no_sent", IDA)]
    monitor.hear("sent", at=20)
    assert monitor.gaps(at=60) == []


def test_a_copied_recipient_needs_no_send_of_its_own(monitor):
    monitor.hear_batch([("sent", 0, [IDA]), ("delivered", 0, [IDA]), ("delivered", 0, [BO])])
    assert monitor.gaps() == []


def test_a_send_that_names_nobody_waits_for_any_outcome(monitor):
    monitor.hear("sent", to=[])
    assert monitor.gaps() == [("no_outcome", "")]
    monitor.hear("delivered")
    assert monitor.gaps() == []


def test_an_outcome_that_names_nobody_ends_only_a_lone_recipients_wait(monitor):
    monitor.hear("sent", to=[IDA])
    monitor.hear("delivered", to=[])
    assert monitor.gaps() == []
    monitor.hear("sent", to=[BO])
    assert monitor.gaps() == [("no_outcome", BO), ("no_outcome", IDA)]


@pytest.mark.parametrize("kind", ["scheduled", "received", "failed", "suppressed", "teleported"])
def test_these_alone_raise_nothing(monitor, kind):
    monitor.hear(kind)
    assert monitor.gaps(at=31 * DAYS) == []


@pytest.mark.parametrize("kind", ["sent", "delivered"])
def test_mail_from_before_the_installation_raises_nothing(monitor, kind):
    monitor.hear(kind, created=-30 * DAYS - 1)
    assert monitor.gaps() == []


def test_state_goes_after_45_days_and_a_late_event_opens_nothing(monitor):
    monitor.hear_batch([("sent", 0, [IDA]), ("delivered", 1, [IDA])])
    assert (monitor.gaps(at=44 * DAYS), monitor.state_size()) == ([], 1)
    assert (monitor.gaps(at=46 * DAYS), monitor.state_size()) == ([], 0)
    monitor.hear("opened", at=46 * DAYS)
    assert (monitor.gaps(at=47 * DAYS), monitor.state_size()) == ([], 0)


updates = st.tuples(
    st.sampled_from(["sent", "delivery_delayed", "delivered", "failed", "opened"]),
    st.integers(0, 30),
    st.lists(st.sampled_from([IDA, BO, "cy@example.com"]), max_size=2),
)


@settings(max_examples=60)
@given(st.lists(updates, min_size=2, max_size=6), st.randoms())
def test_order_batching_and_repeats_change_no_gap(shared_monitor, story, random):
    shared_monitor.forget()
    shared_monitor.hear_batch(story)
    expected = shared_monitor.rows(at=35)
    shared_monitor.forget()
    for one in random.sample(story * 2, 2 * len(story)):
        shared_monitor.hear_batch([one])
        shared_monitor.rows(at=35)
    assert shared_monitor.rows(at=35) == expected
