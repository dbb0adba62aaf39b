from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta
from itertools import accumulate
from typing import get_args
from zoneinfo import ZoneInfo

from sendtrail.domain.gaps.store import Kind
from sendtrail.domain.health.checks import GAP_TITLES
from sendtrail.domain.health.services import CONSUMERS
from sendtrail.infra.durations import spell_duration
from sendtrail.operations.rates import GetCounts, ListReadings, get_counts, list_readings
from sendtrail.operations.status import GetStatus, get_status
from sendtrail_console import filters
from sendtrail_console.charts import Chart, Period, chart
from sendtrail_console.context import Page, RequestContext, Routes

routes = Routes()

# The grain, and how many whole periods come before the present one.
RANGES = {"1h": ("minute", 60), "24h": ("hour", 24), "7d": ("day", 7), "30d": ("day", 30)}
_CHARTED = ("sent", "delivered", "opened", "clicked", "bounced", "complained")


@routes.view("/")
def overview(context: RequestContext) -> Page:
    tenant = filters.tenant(context)
    chosen_range = context.choice("range", list(RANGES)) or "1h"
    grain, count = RANGES[chosen_range]
    request = GetCounts.parse({"tenant": tenant, "grain": grain, "periods": count + 1})
    counted = get_counts(context, request).periods
    periods = [period.start for period in counted]
    labels = [_name_period(start, grain, context.zone) for start in periods]

    types: dict[datetime, Counter[str]] = defaultdict(Counter)
    speeds: dict[datetime, Counter[int]] = defaultdict(Counter)
    for period in counted:
        speeds[period.start].update(period.delivery_seconds)
        for event_type, events in period.events.items():
            name = event_type.removeprefix("email.")
            types[period.start][name if name in _CHARTED else "other"] += events
    totals = sum(types.values(), Counter[str]())
    health = get_status(context, GetStatus.parse({"tenant": tenant, "consumers": False}))
    values = {
        "tenant": tenant,
        "tenants": filters.tenant_names(context),
        "range": chosen_range,
        "ranges": list(RANGES),
        "since": periods[0],
        "span": f"{count} whole {grain}s and the present one",
        "state": health,
        "gap_kinds": {title: kind for kind, title in GAP_TITLES.items()},
        "totals": totals,
        "shares": {
            name: _percent(share)
            for name in _CHARTED
            if (share := _share(totals, name)) is not None
        },
        "median": (median := _quantile(sum(speeds.values(), Counter[int]()), 0.5))
        and _seconds(median),
        "charts": [
            *_mail_charts(labels, [types[p] for p in periods], [speeds[p] for p in periods]),
            *_pipeline_charts(context, tenant, grain, periods, labels),
        ],
    }
    return Page("overview.html", values)


def _name_period(start: datetime, grain: str, zone: ZoneInfo) -> Period:
    if grain == "day":  # Days are counted in UTC, whoever looks.
        return Period(f"{start:%b %d}", f"{start:%a %Y-%m-%d}, UTC")
    end, start = (start + timedelta(**{f"{grain}s": 1})).astimezone(zone), start.astimezone(zone)
    label = f"{start:%H:%M}" if grain == "minute" else f"{start:%b %d %H:%M}"
    return Period(label, f"{start:%Y-%m-%d %H:%M} to {end:%H:%M}, {zone.key}")


def _mail_charts(
    labels: list[Period], types: list[Counter[str]], speeds: list[Counter[int]]
) -> list[Chart]:
    def rate(name: str) -> list[float | None]:
        return [_share(counts, name) for counts in types]

    by_type = {name: [counts[name] for counts in types] for name in (*_CHARTED, "other")}
    times = {
        name: [_quantile(s, share) for s in speeds]
        for name, share in [("median", 0.5), ("95%", 0.95)]
    }
    return [
        chart("Events by type", labels, by_type, _count, unit="event", stacked=True),
        chart("Bounce rate", labels, {"bounced": rate("bounced")}, _percent, least_top=0.04),
        chart(
            "Complaint rate", labels, {"complained": rate("complained")}, _percent, least_top=0.001
        ),
        chart("Delivery time of unscheduled mail, at most", labels, times, _seconds),
    ]


def _pipeline_charts(
    context: RequestContext,
    tenant: str | None,
    grain: str,
    periods: list[datetime],
    labels: list[Period],
) -> list[Chart]:
    def read(**whose: str) -> dict[tuple[datetime, str], int]:
        request = ListReadings.parse({"grain": grain, "since": periods[0], **whose})
        return {(r.period, r.name): r.value for r in list_readings(context, request)}

    of_all = read()
    own = read(tenant=tenant) if tenant else of_all
    gaps = {
        kind.replace("_", " "): [
            own.get((p, kind), 0) if (p, kind) in of_all else None for p in periods
        ]
        for kind in get_args(Kind)
    }
    lags = {name: [of_all.get((period, name)) for period in periods] for name in CONSUMERS}
    charts = [chart("Open gaps, at most", labels, gaps, _count, unit="gap")]
    if not context.in_portal:
        charts += [chart("Consumer lag, all tenants", labels, lags, _count, unit="event")]
    return charts


def _share(counts: Counter[str], name: str) -> float | None:
    outcomes = counts["delivered"] + counts["bounced"]
    return counts[name] / outcomes if outcomes else None


def _quantile(classes: Mapping[int, int], share: float) -> int | None:
    limits = sorted(seconds for seconds, events in classes.items() if events > 0)
    reached = list(accumulate(classes[seconds] for seconds in limits))
    return next((s for s, n in zip(limits, reached, strict=True) if n >= share * reached[-1]), None)


def _count(value: float) -> str:
    return f"{value:,.0f}"


def _percent(share: float) -> str:
    return f"{share * 100:.3g}%" if share < 10 else f"{share:.0%}"


def _seconds(seconds: float) -> str:
    return spell_duration(timedelta(seconds=seconds))
