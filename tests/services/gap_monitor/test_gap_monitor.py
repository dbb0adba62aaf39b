from datetime import UTC, datetime, timedelta

from sendtrail.infra.consuming import positions
from sendtrail.infra.consuming.metrics import LoopMetrics
from sendtrail.infra.consuming.watermark import WatermarkTracker
from sendtrail.infra.database import connect
from sendtrail.infra.kafka.cluster import TopicState
from tests.support.waiting import wait_for
from tests.support.webhooks import email_event


def test_a_gap_is_raised_and_closed_across_restarts(deployment):
    deployment.variables["SENDTRAIL_GAP_SLO"] = "1s"
    deployment.start("gap-monitor")
    deployment.produce(
        [email_event("sent", email_id="e-1"), email_event("bounced", email_id="e-2")]
    )
    deployment.settle("gap-monitor")
    deployment.kill("gap-monitor")
    deployment.start("gap-monitor")

    wait_for(lambda: deployment.metric("gap-monitor", "gaps_open") == 2)
    del deployment.variables["SENDTRAIL_GAP_SLO"]  # The command judges as the monitor does.
    [gap] = deployment.report("gaps", "list", "--kind", "no_outcome")
    since, opened_at = (datetime.fromisoformat(gap.pop(name)) for name in ("since", "opened_at"))
    assert datetime.now(UTC) - since < timedelta(minutes=1)
    assert opened_at - since == timedelta(seconds=1)
    assert gap == {
        "email_id": "e-1",
        "recipient": "ida@example.com",
        "tenant": "acme",
        "kind": "no_outcome",
        "diagnosis": None,
        "last_event": None,
    }
    assert deployment.report("gaps", "list", "--tenant", "other") == []

    deployment.produce(
        [email_event("delivered", email_id="e-1"), email_event("sent", email_id="e-2")]
    )
    deployment.settle("gap-monitor")
    assert deployment.report("gaps", "list") == []
    wait_for(lambda: deployment.metric("gap-monitor", "gaps_open") == 0)


def test_the_watermark_waits_for_every_partition_even_under_steady_traffic(deployment):
    times = [datetime(2026, 1, day, tzinfo=UTC) for day in (1, 2, 3)]
    tracker = WatermarkTracker("gap-monitor", LoopMetrics("raw"))
    with connect(deployment.settings) as db:
        first, second = positions.open_positions(db, "gap-monitor", "topic", [0, 1]).values()
        assert tracker.update(db, times[0], TopicState("topic", {0: 10, 1: 10})) is None
        positions.advance(db, {first.id: 20, second.id: 9})
        assert tracker.update(db, times[1], TopicState("topic", {0: 20, 1: 20})) is None
        positions.advance(db, {first.id: 5, second.id: 10})  # A position never falls.
        assert tracker.update(db, times[2], TopicState("topic", {0: 30, 1: 30})) == times[0]
        assert positions.read_watermark(db, "gap-monitor") == times[0]


def test_an_empty_list_from_a_stopped_monitor_says_so(deployment):
    assert b"gap monitor is stopped or behind" in deployment.run("gaps", "list", "--json").stderr
