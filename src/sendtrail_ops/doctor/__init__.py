"""Checking a deployment's set-up. Each finding comes with its cure."""

from collections.abc import Callable, Iterator

import psycopg

from sendtrail.errors import SendtrailError
from sendtrail.settings import Settings
from sendtrail_ops.doctor.finding import Finding
from sendtrail_ops.doctor.isolation import check_isolation
from sendtrail_ops.doctor.resend import check_resend
from sendtrail_ops.doctor.storage import check_database, check_topics

_CHECKS: dict[str, Callable[[Settings], Iterator[Finding]]] = {
    "database": check_database,
    "topics": check_topics,
    "isolation": check_isolation,
    "resend": check_resend,
}


def examine(settings: Settings) -> Iterator[Finding]:
    for name, check in _CHECKS.items():
        try:
            yield from check(settings)
        except (SendtrailError, psycopg.Error) as error:
            cause, _, advice = str(error).partition("\n")
            cure = advice.strip() or "Start what does not answer, or mend the setting for it."
            yield Finding(name, "failed", cause, cure)
