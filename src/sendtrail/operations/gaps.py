"""Emails whose events do not add up, and how long a send may wait for its outcome."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from sendtrail.domain.gaps import store
from sendtrail.domain.gaps.store import Diagnosis, Gap, Kind, Slo
from sendtrail.domain.tenants import store as tenants
from sendtrail.errors import RefusedError
from sendtrail.infra.consuming.positions import is_stale, read_watermark
from sendtrail.infra.durations import parse_duration, spell_duration
from sendtrail.operations.caller import Context, no_such
from sendtrail.operations.operation import Request, Time, change, query
from sendtrail.operations.paging import Page, PageRequest

_Name = Annotated[str, Field(max_length=1000)]


class GapFilter(Request):
    tenant: _Name | None = None
    kind: Kind | None = None
    diagnosis: Diagnosis | None = None
    email_ids: list[_Name] | None = Field(None, min_length=1, max_length=10_000)
    recipient: _Name | None = None
    since: Time | None = None
    """Only those that have waited since this time or a later one."""
    until: Time | None = None
    """Only those that have waited since before this time."""

    def chosen(self, context: Context) -> store.Filter:
        return store.Filter(
            *(context.caller.narrow(self.tenant), self.kind, self.diagnosis),
            *(self.email_ids, self.since, self.until),
            recipient=self.recipient,
        )

    @property
    def given(self) -> list[str]:
        """The names of the filters that narrow it down."""
        return [name for name in GapFilter.model_fields if getattr(self, name) is not None]


class ListGaps(GapFilter, PageRequest):
    pass


class DismissGaps(GapFilter):
    opened_before: Time | None = None
    """The count's `judged_until`, so that newer gaps stay open. Required if there is no filter."""
    counted: int | None = Field(None, ge=0)
    """The count's `gaps`. If more than these match by now, none is dismissed."""

    @model_validator(mode="after")
    def _is_meant(self) -> Self:
        if not (self.given or self.opened_before):
            raise ValueError("Give a filter, or `opened_before` to dismiss every gap up to then")
        return self


class ListSlos(PageRequest):
    tenant: _Name | None = None


class TenantName(Request):
    tenant: _Name


def _duration(value: object) -> timedelta:
    return parse_duration(f"{value}s" if isinstance(value, int | float) else str(value))


class SetSlo(TenantName):
    duration: Annotated[timedelta, BeforeValidator(_duration, json_schema_input_type=str | int)]
    """Such as `5m`, or a number of seconds."""


@dataclass(frozen=True)
class GapCount:
    gaps: int
    by_kind: dict[str, int]
    judged_until: datetime | None  # No gap that opens later is known yet.
    stale: bool  # The gap monitor is stopped or behind.


@dataclass(frozen=True)
class DismissedGaps:
    dismissed: int
    filter: str

    def summary(self) -> str:
        return f"Gaps dismissed: {self.dismissed:,} ({self.filter})."


@dataclass(frozen=True)
class SloChange:
    tenant: str
    slo: timedelta | None  # None if the default applies

    def summary(self) -> str:
        slo = spell_duration(self.slo) if self.slo else "the default"
        return f"The SLO of {self.tenant} is now {slo}."


@query("gaps:read", for_tenants=True)
def list_gaps(context: Context, request: ListGaps) -> Page[Gap]:
    """List the open gaps, the oldest first."""
    chosen = replace(request.chosen(context), after=request.last_key(tuple[datetime, str, str]))
    fetch = partial(store.find_gaps, context.db, chosen=chosen)
    return request.page(fetch, lambda gap: (gap.since, gap.email_id, gap.recipient))


@query("gaps:read", for_tenants=True)
def count_gaps(context: Context, request: GapFilter) -> GapCount:
    """Count the open gaps, and say up to when the gap monitor has judged."""
    watermark = read_watermark(context.db, "gap-monitor")
    counts = store.count_gaps(context.db, replace(request.chosen(context), opened_before=watermark))
    by_kind = {kind: count for kind, count in counts.items() if count}
    return GapCount(sum(counts.values()), by_kind, watermark, is_stale(watermark))


@change("gaps:write", "Dismiss gaps", for_tenants=True)
def dismiss_gaps(context: Context, request: DismissGaps) -> DismissedGaps:
    """End gaps that will never close. An event that still comes is routed as usual."""
    chosen = replace(request.chosen(context), opened_before=request.opened_before)
    with context.db.transaction():
        dismissed = store.dismiss_gaps(context.db, chosen)
        # A new diagnosis or a shorter SLO can bring in gaps that opened before the count.
        if request.counted is not None and dismissed > request.counted:
            raise RefusedError(
                "conflict",
                f"The gaps that match now number {dismissed:,}, but {request.counted:,} were "
                "counted. None was dismissed. Count them again.",
            )
    given = request.model_dump(mode="json", include=set(request.given))
    values = (
        " ".join(value[:10]) if isinstance(value, list) else value for value in given.values()
    )
    which = ", ".join(f"{name}={value}" for name, value in zip(given, values, strict=True))
    return DismissedGaps(dismissed, which or "all")


@query("gaps:read", for_tenants=True)
def list_slos(context: Context, request: ListSlos) -> Page[Slo]:
    """List how long a send may go without an outcome: the default, then tenants' own SLOs."""
    reach = context.caller.narrow(request.tenant)
    if request.tenant is not None:
        _require_tenant(context, request.tenant)
    slos = store.read_slos(context.db, reach)
    return request.page_among(slos, lambda slo: slo.tenant or "", str)


@change("gaps:write", "Set an SLO")
def set_slo(context: Context, request: SetSlo) -> SloChange:
    """Set how long a tenant's sends may go without an outcome."""
    return _change_slo(context, request.tenant, request.duration)


@change("gaps:write", "Reset an SLO")
def reset_slo(context: Context, request: TenantName) -> SloChange:
    """Give a tenant the default SLO again."""
    return _change_slo(context, request.tenant, None)


def _change_slo(context: Context, tenant: str, slo: timedelta | None) -> SloChange:
    _require_tenant(context, tenant)
    store.set_tenant_slo(context.db, tenant, slo)
    return SloChange(tenant, slo)


def _require_tenant(context: Context, tenant: str) -> None:
    if not tenants.find(context.db, [tenant]):
        raise no_such("tenant", tenant)
