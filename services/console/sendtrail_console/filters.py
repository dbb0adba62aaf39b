"""Reading a list's filters as people type them. `lists.html` has their fields."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from sendtrail.domain.events.own import OWN_TYPES
from sendtrail.errors import RefusedError
from sendtrail.operations.operation import Request
from sendtrail.operations.rates import GetCounts, get_counts
from sendtrail.operations.tenant_lists import list_tenant_names
from sendtrail.resend.event_types import ALL_TYPES
from sendtrail_console.context import RequestContext

EVENT_TYPES = [name.removeprefix("email.") for name in (*ALL_TYPES, *OWN_TYPES)]
_DAYS_OF_COUNTS = 1000


def tenant_names(context: RequestContext) -> list[str]:
    """Return the tenants to choose from. A portal's visitor has no choice."""
    return [] if context.in_portal else list_tenant_names(context, Request())


def tenant(context: RequestContext) -> str | None:
    if context.in_portal or not context.text("tenant"):
        return context.tenant
    return named_tenant(context, "tenant")


def named_tenant(context: RequestContext, field: str) -> str:
    """Return the tenant that is meant, in any letter case, and refuse a name that none has."""
    typed = context.required(field)
    if typed in (names := tenant_names(context)):
        return typed
    if len(alike := [name for name in names if name.casefold() == typed.casefold()]) == 1:
        return alike[0]
    # A deleted tenant has events still, and so has a tag that came when tenants were at their cap.
    ever = GetCounts.parse({"tenant": typed, "grain": "day", "periods": _DAYS_OF_COUNTS})
    if any(day.events for day in get_counts(context, ever).periods):
        return typed
    raise RefusedError("not_found", f"There is no tenant {typed!r}.", field=field)


def period(context: RequestContext) -> dict[str, datetime | str | None]:
    """Return `since` and `until`, read in the person's time zone. A date is that whole day."""
    return {"since": _time(context, "since", days=0), "until": _time(context, "until", days=1)}


def as_counted(
    context: RequestContext, since: datetime | None, until: datetime | None
) -> dict[str, str | None]:
    """Return hidden fields that hold a form to the period that was counted. An age moves on."""
    typed = {name: context.text(name) for name in ("since", "until")}
    times = {"counted_since": since, "counted_until": until}
    return typed | {name: moment.isoformat() for name, moment in times.items() if moment}


def choice(context: RequestContext, name: str) -> str | None:
    """Read `Mail stuck` as `mail_stuck`."""
    return "_".join((context.text(name) or "").lower().split()) or None


def words(context: RequestContext, name: str) -> list[str]:
    return re.findall(r"[^\s,]+", context.text(name) or "")


def _time(context: RequestContext, name: str, days: int) -> datetime | str | None:
    """Text that is neither a date nor a time is left for the operation, which reads ages."""
    if text := context.text(f"counted_{name}") or context.text(name):
        with suppress(ValueError, OverflowError):
            day = date.fromisoformat(text) + timedelta(days=days)
            return datetime.combine(day, time(), context.zone)
        with suppress(ValueError):
            moment = datetime.fromisoformat(text.upper())
            return moment if moment.tzinfo else moment.replace(tzinfo=context.zone)
    return text
