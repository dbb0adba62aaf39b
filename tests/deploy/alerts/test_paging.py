from contextlib import closing

import pytest

from sendtrail.domain.health.services import PIPELINE
from sendtrail.sandbox.model import now
from tests.deploy.alerts.test_rules import RULES
from tests.support.monitoring import Monitoring
from tests.support.resend import REPLAY, deliveries
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

GAPS = "ManyGaps GapsNotClosing GapsOpen"
BEHIND = "ConsumerBehind:archiver ConsumerBehind:router ConsumerBehind:gap-monitor PusherBehind"
# For each cause, the one alert that should page, and then its symptoms.
OUTAGES = {
    "the gateway dies": f"ServiceDown:gateway Silence WebhookDisabled {GAPS}",
    "Kafka is away": f"GatewayUnavailable {BEHIND} Silence ReconcilerStuck {GAPS}",
    "Postgres is away": f"{BEHIND} ReconcilerStuck GapsNotClosing",
    "the archiver dies": "ServiceDown:archiver ReconcilerStuck GapsNotClosing",
    "the secret is wrong": f"SignaturesRefused Silence SecretRotated ReconcilerStuck {GAPS}",
    "the webhook is disabled": f"WebhookDisabled Silence {GAPS}",
    "outcomes are not subscribed": f"SubscriptionMissing {GAPS}",
    "a proxy turns Resend away": f"Silence {GAPS}",
    "the key is revoked": "ReconcilerStuck GapsNotClosing",
    "the webhook is deleted": f"ReconcilerStuck:no_webhook Silence {GAPS}",
    "no gateway has run yet": "ServiceDown:gateway ReconcilerStuck:ids_differ Silence",
    "Postgres is away during sends": f"SendApiFailing {BEHIND} ReconcilerStuck",
    "Resend is away": "SendingStopped:unavailable SendingSlow ReconcilerStuck:failing",
    "the pusher has too little CPU": "PusherBehind",
    "mail is stuck": GAPS,
}


@pytest.fixture
def monitoring(tmp_path):
    with closing(Monitoring(tmp_path)) as started:
        started.start_alertmanager()
        yield started


def labels(spelled):
    name, _, detail = f"Sendtrail{spelled}".partition(":")
    return {"alertname": name, "service": detail, "cause": detail, **RULES[name]["labels"]}


def test_one_cause_gives_one_page(monitoring):
    def paging():
        return {a["alertname"] for a in monitoring.uninhibited() if a["severity"] == "page"}

    for cause, names in OUTAGES.items():
        alerts = [{"labels": labels(name), "annotations": {"a": cause}} for name in names.split()]
        monitoring.post_alerts(alerts)
        wait_for(lambda first=alerts[0]: paging() == {first["labels"]["alertname"]}, 10)
        ended_at = now().isoformat()
        monitoring.post_alerts([alert | {"endsAt": ended_at} for alert in alerts])
        wait_for(lambda: not monitoring.uninhibited())


def test_a_lost_outcome_pages_comes_back_once_and_the_page_resolves(deployment, resend, monitoring):
    deployment.configure(SENDTRAIL_GAP_SLO="1s")
    deployment.start("gateway", *PIPELINE, "gap-monitor.2")
    monitoring.start_prometheus(deployment.ports, gap_open_seconds=1)
    resend.emails(3)
    resend.play("sent", email=(email := resend.new_email()))
    resend.play("delivered", email=email, drop=1)

    assert wait_for(monitoring.pages) == [("SendtrailGapsNotClosing", "firing")]
    deployment.start("reconciler")
    wait_for(lambda: len(monitoring.pages()) > 1)
    assert monitoring.pages()[1:] == [("SendtrailGapsNotClosing", "resolved")]
    deployment.assert_whole(deliveries(resend.ours.events))
    assert (resend.writes(), resend.requests[REPLAY]) == ({REPLAY}, 1)
    assert len(resend.account.emails) == 4

    wait_for(lambda: len(monitoring.query('up{job="sendtrail"} == 1')) == 5)
    resend.ours.status = "disabled"
    wait_for(lambda: ("SendtrailWebhookDisabled", "firing") in monitoring.pages())
