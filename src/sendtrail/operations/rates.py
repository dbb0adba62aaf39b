"""How much mail there was, how it fared, and how lag and gaps stood meanwhile."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import partial
from typing import Literal

from pydantic import Field

from sendtrail.domain.archive import rates
from sendtrail.domain.archive.counts import read_counts
from sendtrail.domain.archive.rates import DailyRates
from sendtrail.domain.health import readings
from sendtrail.domain.health.readings import Reading
from sendtrail.errors import RefusedError
from sendtrail.operations.caller import Context
from sendtrail.operations.events import Moment
from sendtrail.operations.operation import Request, query
from sendtrail.operations.paging import Page, PageRequest
from sendtrail.operations.search import Name

_DAYS = 30
# Counts by the minute are kept for two hours, and those by the hour for two days.
_MOST_PERIODS = {"minute": 120, "hour": 48, "day": 1000}


class ListRates(PageRequest):
    tenant: Name | None = None
    since: Moment | None = None
    """From the UTC day of this time on. By default 30 days are listed."""
    until: Moment | None = None
    """Only the days that began before this time."""


class GetCounts(Request):
    tenant: Name | None = None
    grain: Literal["minute", "hour", "day"] = "hour"
    periods: int = Field(24, ge=1, le=_MOST_PERIODS["day"])
    """How many, up to the present one: at most 120 minutes, 48 hours or 1,000 days."""


class ListReadings(Request):
    tenant: Name | None = None
    grain: Literal["minute", "hour", "day"]
    since: Moment


@dataclass(frozen=True)
class PeriodCounts:
    start: datetime
    events: dict[str, int]  # by type
    delivery_seconds: dict[int, int]  # deliveries of unscheduled mail, by the most that they took


@dataclass(frozen=True)
class Counts:
    periods: list[PeriodCounts]


@query("events:read", for_tenants=True)
def list_rates(context: Context, request: ListRates) -> Page[DailyRates]:
    """List each tenant's delivery, bounce and complaint rates by UTC day, the latest first."""
    last = request.until and (request.until - timedelta(microseconds=1)).date()
    default_first = (last or datetime.now(UTC).date()) - timedelta(days=_DAYS - 1)
    fetch = partial(
        rates.list_rates,
        context.db,
        reach=context.caller.narrow(request.tenant),
        first=request.since.date() if request.since else default_first,
        last=last,
        after=request.last_key(tuple[date, str]),
    )
    return request.page(fetch, lambda row: (row.day, row.tenant or ""))


@query("events:read", for_tenants=True)
def get_counts(context: Context, request: GetCounts) -> Counts:
    """Count the events of each recent minute, hour or day by type, the oldest period first."""
    grain, reach = request.grain, context.caller.narrow(request.tenant)
    if request.periods > (most := _MOST_PERIODS[grain]):
        message = f"Counts by the {grain} are kept for {most} {grain}s. Lower `periods`."
        raise RefusedError("invalid_request", message, field="periods")
    step, now = timedelta(**{f"{grain}s": 1}), datetime.now(UTC)
    latest = now - (now - datetime.fromtimestamp(0, UTC)) % step
    starts = [latest - step * back for back in reversed(range(request.periods))]
    periods = {start: PeriodCounts(start, Counter(), Counter()) for start in starts}
    counted = read_counts(context.db, grain, reach, starts[0], latest)
    for start, event_type, seconds, events in counted:
        period = periods[start.astimezone(UTC)]
        period.events[event_type] += events
        if seconds:
            period.delivery_seconds[seconds] += events
    return Counts(list(periods.values()))


@query("status:read", for_tenants=True)
def list_readings(context: Context, request: ListReadings) -> list[Reading]:
    """List the highest lag and number of open gaps in each period. A tenant has only gaps."""
    reach = context.caller.narrow(request.tenant)
    return readings.read(context.db, request.grain, reach, request.since)
