"""Checking a deployment's set-up and health. Each fault comes with its cure."""

from collections.abc import Callable, Iterator

import psycopg

from sendtrail.domain.health.checks import assess, check_disks
from sendtrail.domain.health.findings import Finding
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.errors import SendtrailError
from sendtrail.infra.database import time_limit
from sendtrail.infra.migrations import connect_migrated
from sendtrail.infra.settings import Settings
from sendtrail.operations.doctor.isolation import check_isolation
from sendtrail.operations.doctor.resend import check_resend
from sendtrail.operations.doctor.storage import check_database, check_topics

_HEALTH_SECONDS = 60


def _check_health(settings: Settings) -> Iterator[Finding]:
    with connect_migrated(settings) as db, time_limit(db, _HEALTH_SECONDS):
        findings = assess(db, settings, ALL_TENANTS).findings
    yield from findings


_CHECKS: dict[str, Callable[[Settings], Iterator[Finding]]] = {
    "database": check_database,
    "topics": check_topics,
    "isolation": check_isolation,
    "resend": check_resend,
    "disk": check_disks,  # also when a full one has stopped the database
    "health": _check_health,
}


def examine(settings: Settings) -> Iterator[Finding]:
    made: set[str] = set()
    for name, check in _CHECKS.items():
        # What was just asked of Resend is newer than what the reconciler has recorded.
        superseded = made.copy() if name == "health" else set()
        try:
            for finding in check(settings):
                made.add(finding.check)
                if finding.check not in superseded:
                    yield finding
        except (SendtrailError, psycopg.Error) as error:
            cause, _, advice = str(error).partition("\n")
            cure = advice.strip() or "Start what does not answer, or mend the setting for it."
            yield Finding(name, "failed", cause, cure)
