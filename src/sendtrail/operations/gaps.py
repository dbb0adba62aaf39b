"""Emails whose events do not add up, and how long a send may wait for its outcome."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from sendtrail.domain.gaps import dismissals, store
from sendtrail.domain.gaps.dismissals import GapDismissal
from sendtrail.domain.gaps.store import Diagnosis, Gap, Kind, Slo
from sendtrail.domain.tenants import store as tenants
from sendtrail.errors import RefusedError
from sendtrail.infra.consuming.positions import is_stale, read_watermark
from sendtrail.infra.database import database_time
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

    def describe(self) -> str:
        ids = self.email_ids or []
        phrases = [
            self.tenant and f"of {self.tenant}",
            ids and (f"of {len(ids):,} emails" if ids[1:] else f"of the email {ids[0]}"),
            self.recipient and f"to {self.recipient}",
            self.kind and f"of the kind “{self.kind.replace('_', ' ')}”",
            self.diagnosis and f"diagnosed as “{self.diagnosis.replace('_', ' ')}”",
            self.since and f"from {self.since.astimezone(UTC):%Y-%m-%d %H:%M} UTC on",
            self.until and f"from before {self.until.astimezone(UTC):%Y-%m-%d %H:%M} UTC",
        ]
        return ", ".join(str(phrase) for phrase in phrases if phrase) or "all"


class ListGaps(GapFilter, PageRequest):
    pass


class DismissGaps(GapFilter):
    opened_before: Time | None = None
    """The count's `judged_until`, so that newer gaps stay open. Required if there is no filter."""
    counted: int | None = Field(None, ge=0)
    """The count's `gaps`. If more than these match by now, none is dismissed."""
    counted_at: Time | None = None
    """The count's `counted_at`, so that gaps which got the chosen diagnosis later stay open."""

    @model_validator(mode="after")
    def _is_meant(self) -> Self:
        if not (self.given or self.opened_before):
            raise ValueError("Give a filter, or `opened_before` to dismiss every gap up to then")
        return self


class ListDismissals(PageRequest):
    tenant: _Name | None = None


class RestoreGaps(Request):
    tenant: _Name | None = None
    dismissed_at: Time | None = None
    """That of a dismissal, exactly."""
    email_ids: list[_Name] | None = Field(None, min_length=1, max_length=10_000)

    @model_validator(mode="after")
    def _is_meant(self) -> Self:
        if not (self.dismissed_at or self.email_ids):
            raise ValueError("Give `dismissed_at` or `email_ids`")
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
    counted_at: datetime
    dismissed: int  # of the tenant, or of all, that still lack their event


@dataclass(frozen=True)
class DismissedGaps:
    dismissed: int
    filter: str
    dismissed_at: datetime  # by which it can be undone

    @property
    def is_partial(self) -> bool:
        return not self.dismissed

    def summary(self) -> str:
        return f"Gaps dismissed: {self.dismissed:,} ({self.filter})."


@dataclass(frozen=True)
class RestoredGaps:
    restored: int

    def summary(self) -> str:
        return f"Gaps opened again: {self.restored:,}."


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
    now = database_time(context.db)
    chosen = replace(request.chosen(context), opened_before=watermark, diagnosed_before=now)
    counts = store.count_gaps(context.db, chosen)
    dismissed = dismissals.count_dismissed(context.db, chosen.reach)
    by_kind = {kind: count for kind, count in counts.items() if count}
    return GapCount(sum(counts.values()), by_kind, watermark, is_stale(watermark), now, dismissed)


@change("gaps:write", "Dismiss gaps", for_tenants=True)
def dismiss_gaps(context: Context, request: DismissGaps) -> DismissedGaps:
    """End gaps that will never close. An event that still comes is routed as usual."""
    chosen, now = request.chosen(context), database_time(context.db)
    chosen = replace(
        chosen, opened_before=request.opened_before, diagnosed_before=request.counted_at
    )
    with context.db.transaction():
        dismissed = dismissals.dismiss(context.db, chosen, now)
        # A shorter SLO can bring in gaps that opened before the count.
        if request.counted is not None and dismissed > request.counted:
            raise RefusedError(
                "conflict",
                f"The gaps that match now number {dismissed:,}, but {request.counted:,} were "
                "counted. None was dismissed. Count them again.",
            )
    return DismissedGaps(dismissed, request.describe(), now)


@query("gaps:read", for_tenants=True)
def list_gap_dismissals(context: Context, request: ListDismissals) -> Page[GapDismissal]:
    """List the times at which gaps were dismissed that still lack their event, the latest first."""
    reach, before = context.caller.narrow(request.tenant), request.last_key(datetime)
    fetch = partial(dismissals.list_dismissals, context.db, reach=reach, before=before)
    return request.page(fetch, lambda dismissal: dismissal.dismissed_at)


@change("gaps:write", "Restore gaps", for_tenants=True)
def restore_gaps(context: Context, request: RestoreGaps) -> RestoredGaps:
    """Undo a dismissal. A gap whose event has come meanwhile stays closed."""
    reach = context.caller.narrow(request.tenant)
    if restored := dismissals.restore(context.db, reach, request.dismissed_at, request.email_ids):
        return RestoredGaps(restored)
    raise RefusedError("not_found", "No dismissed gap matches. It may be open again, or closed.")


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
