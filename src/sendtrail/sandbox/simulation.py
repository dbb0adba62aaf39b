"""Working a sandbox's stand-in from another process."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from sendtrail.errors import SendtrailError
from sendtrail.infra.environment import stack_hint
from sendtrail.infra.installation import read_installation
from sendtrail.infra.migrations import connect_migrated
from sendtrail.infra.settings import Settings
from sendtrail.resend.client import Resend, ResendError
from sendtrail.resend.rate_limiter import RateLimiter

_EMAILS_AT_ONCE = 250
_POLL_SECONDS = 0.25


@dataclass(frozen=True)
class Plan:
    emails: int
    tenants: int
    stuck: int
    emails_per_second: float | None
    switches: dict[str, Any]


def require_sandbox(settings: Settings) -> None:
    with connect_migrated(settings) as db:
        if read_installation(db).mode != "sandbox" or settings.has_resend_account:
            raise SendtrailError("This installation is live. Sample traffic is for a sandbox only.")
    if not settings.sandbox_secret:
        raise SendtrailError("Set SENDTRAIL_DATA_DIR to the sandbox's folder, and nothing else.")


def simulate(settings: Settings, plan: Plan, on_emails: Callable[[int], None]) -> dict[str, int]:
    rate, totals, started = plan.emails_per_second, Counter[str](), time.monotonic()
    at_once = min(max(1, int(rate / 10)), _EMAILS_AT_ONCE) if rate else _EMAILS_AT_ONCE
    with closing(_Controls(settings)) as controls:
        for done in range(0, plan.emails, at_once):
            time.sleep(max(0, started + done / rate - time.monotonic()) if rate else 0)
            order = {
                "tenant_tag": settings.tenant_tag,
                "emails": min(at_once, plan.emails - done),
                "tenants": plan.tenants,
                "stuck": max(0, plan.stuck - done),
                "switches": plan.switches,
            }
            played = controls.call("POST", "samples", json=order)
            totals.update(played)
            on_emails(played["emails"])
    return dict(totals)


def set_switches(settings: Settings, changes: dict[str, Any]) -> dict[str, Any]:
    with closing(_Controls(settings)) as controls:
        return controls.call("PATCH", "switches", json=changes)


def sent_mail(settings: Settings, limit: int) -> list[dict[str, Any]]:
    """Return what was sent through the stand-in's API, newest first."""
    with closing(_Controls(settings)) as controls:
        return list(controls.call("GET", "mail", params={"limit": limit})["data"])


def received_by_endpoint(
    settings: Settings, limit: int, *, follow: bool
) -> Iterator[dict[str, Any]]:
    """Yield the last requests that the sandbox's endpoint received, and perhaps each later one."""
    after = 0
    with closing(_Controls(settings)) as controls:
        requests = controls.call("GET", "received")["data"][-limit:]
        while True:
            yield from requests
            if not follow:
                return
            time.sleep(_POLL_SECONDS)
            after = requests[-1]["number"] if requests else after
            requests = controls.call("GET", "received", params={"after": after})["data"]


class _Controls:
    def __init__(self, settings: Settings) -> None:
        require_sandbox(settings)
        self._settings = settings
        self._resend = Resend(settings, RateLimiter(rate=float("inf")))

    def call(self, method: str, name: str, **request: Any) -> dict[str, Any]:
        try:
            return self._resend.call(
                method, dict[str, Any], "sandbox", name, timeout=300, **request
            )
        except ResendError as error:
            hint = "" if error.status else stack_hint(self._settings)
            raise SendtrailError(f"The stand-in for {error}{hint}") from None

    def close(self) -> None:
        self._resend.close()
