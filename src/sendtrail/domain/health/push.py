"""The health of push. A broken endpoint is its tenant's trouble, so it is only counted."""

from datetime import timedelta

from sendtrail.domain.health.findings import Finding
from sendtrail.domain.push.leases import PushStatus
from sendtrail.infra.durations import spell_duration

_LATE_SECONDS, _PAGING_SECONDS = 60, 300  # The second is that of SendtrailPusherBehind.


def check_push(status: PushStatus) -> Finding:
    if not status.endpoints:
        return Finding("push", "ok", "No endpoint is enabled.")
    if not status.pushers:
        detail = f"No pusher is running. Endpoints that wait for one: {status.endpoints:,}."
        return Finding("push", "failed", detail, "Start it, or read its log for the cause.")
    if (lag := status.lag_seconds) > _LATE_SECONDS:
        detail = f"Push is {spell_duration(timedelta(minutes=lag // 60))} behind."
        cure = "See SendtrailPusherBehind in the runbook."
        return Finding("push", "failed" if lag > _PAGING_SECONDS else "warning", detail, cure)
    detail = f"The pusher keeps up. Endpoints: {status.endpoints:,}, {status.failing:,} failing."
    return Finding("push", "ok", detail)
