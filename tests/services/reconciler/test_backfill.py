import json
from datetime import timedelta

from tests.support.resend import FETCH, deliveries, ids


def age(events, **how_much):
    for event in events:
        event.created_at -= timedelta(**how_much)
    return events


def test_our_own_history_is_only_archived_unless_told_to_route(deployment, resend):
    resend.ours.created_at -= timedelta(days=9)
    age(resend.emails(1, drop=1), days=8)
    older, newer = age(resend.emails(2, drop=1), days=3), age(resend.emails(60, drop=1), hours=5)
    deployment.start("gateway", "archiver", "router")
    refused = deployment.run("reconcile", "--since", "1d", "--yes")
    assert (refused.returncode, b"has ever matched" in refused.stderr) == (1, True)
    live, lost = resend.emails(1), resend.emails(1, drop=1)

    [plan] = deployment.report("reconcile", "--since", "1d", "--dry-run")
    assert plan["by_type"] == {"email.delivered": 60, "email.sent": 60}
    assert (plan["seconds"], plan["left_to_reconciler"]) == (120 / 1500, 2)
    assert resend.requests[FETCH] == 0
    [done] = deployment.report("reconcile", "--since", "1d", "--yes")
    assert done["fetched"] == 120
    [more] = deployment.report("reconcile", "--since", "7d", "--route", "--yes")
    assert (more["fetched"], resend.requests[FETCH], resend.writes()) == (4, 124, set())

    deployment.settle("router")
    archived = deployment.archived()
    assert archived.keys() == ids(older + newer + live)
    assert all(json.loads(archived[e.id]) == json.loads(e.delivery.body) for e in older + newer)
    deployment.assert_routed_once(deliveries(older + live))

    deployment.report("reconcile", "--yes")
    assert deployment.replay("--source", "backfill")["sent"] == 120
    deployment.settle("router")
    deployment.assert_routed_once(deliveries(older + newer + live + lost))
    on_topic = deployment.events_on(deployment.topics.of_tenant("acme"))
    assert {event.event_id for event in on_topic if event.source == "backfill"} == ids(newer)
