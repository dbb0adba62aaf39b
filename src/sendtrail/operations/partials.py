"""Layouts and partials. A key that is bound to a tenant can only read the shared ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from pydantic import Field

from sendtrail.domain.journeys import partials, store
from sendtrail.domain.journeys.fields import parse_table, refusing_faults
from sendtrail.domain.journeys.library import Library
from sendtrail.domain.journeys.partials import Partial, StoredPartial
from sendtrail.domain.routing.rules import changing_rules
from sendtrail.domain.tenants.reach import ALL_TENANTS, tenant_of
from sendtrail.errors import RefusedError
from sendtrail.infra.encoding import as_dict
from sendtrail.operations.caller import Context, no_such
from sendtrail.operations.journeys import Versioned, usable_tenant
from sendtrail.operations.operation import Request, change, query
from sendtrail.operations.paging import Page, PageRequest


class ApplyPartial(Partial, Versioned):
    """A layout or a partial, with the fields of its TOML file."""

    @classmethod
    def parse(cls, fields: Mapping[str, object]) -> Self:
        with refusing_faults("The partial"):
            return cls.model_validate({n: v for n, v in fields.items() if v is not None})


class ListPartials(PageRequest):
    tenant: str | None = Field(None, max_length=1000)
    """Only this tenant's own, and the shared ones."""


class PartialId(Request):
    id: str = Field(max_length=1000)
    tenant: str | None = Field(None, max_length=1000)
    """Whose own it is. Without it, the shared one."""


@dataclass(frozen=True)
class PartialSummary:
    id: str
    tenant: str | None
    is_layout: bool
    locales: list[str]
    updated_at: datetime
    version: str


@dataclass(frozen=True)
class PartialDetail(PartialSummary):
    definition: Partial


@dataclass(frozen=True)
class PartialChange:
    id: str
    tenant: str | None
    outcome: str

    def summary(self) -> str:
        return self.outcome


@change("journeys:write", "Save a partial", for_tenants=True)
def apply_partial(context: Context, request: ApplyPartial) -> PartialChange:
    """Create a layout or a partial, or replace it. Each journey that names it uses it at once."""
    written = request.model_dump(exclude_none=True, exclude={"version"})
    if tenant := tenant_of(context.caller.narrow(request.tenant)):
        usable_tenant(context, tenant)
    partial = parse_table(Partial, written | {"tenant": tenant}, "The partial")
    with store.editing(context.db):
        before = _stored(context, partial.id, tenant)
        if request.version not in (None, before.version if before else ""):
            cause = "was changed since you opened it" if request.version else "exists already"
            field = "version" if request.version else "id"
            raise RefusedError("conflict", f"The partial {partial.id} {cause}.", field=field)
        _check_change(context, partial.id, tenant, partial)
        with changing_rules(context.db, affects_routing=False):
            partials.save(context.db, partial)
    return PartialChange(partial.id, tenant, f"Saved {_describe(partial)}.")


@change("journeys:write", "Delete a partial", for_tenants=True)
def delete_partial(context: Context, request: PartialId) -> PartialChange:
    """Delete a layout or a partial, unless an active journey needs it."""
    tenant = tenant_of(context.caller.narrow(request.tenant))
    with store.editing(context.db):
        if not (stored := _stored(context, request.id, tenant)):
            raise no_such("partial", request.id)
        _check_change(context, request.id, tenant, None)
        with changing_rules(context.db, affects_routing=False):
            partials.delete(context.db, stored.partial)
    return PartialChange(request.id, tenant, f"Deleted {_describe(stored.partial)}.")


@query("journeys:read", for_tenants=True)
def list_partials(context: Context, request: ListPartials) -> Page[PartialSummary]:
    """List the layouts and partials by their ids."""
    rows = partials.select_partials(context.db, context.caller.narrow(request.tenant))
    return request.page_among(
        map(_summary, rows), lambda row: (row.id, row.tenant or ""), tuple[str, str]
    )


@query("journeys:read", for_tenants=True)
def get_partial(context: Context, request: PartialId) -> PartialDetail:
    """Return the tenant's own partial of this id, or else the shared one."""
    tenant = tenant_of(context.caller.narrow(request.tenant))
    if not (stored := _stored(context, request.id, tenant) or _stored(context, request.id, None)):
        raise no_such("partial", request.id)
    return PartialDetail(**as_dict(_summary(stored)), definition=stored.partial)


def _check_change(context: Context, name: str, tenant: str | None, new: Partial | None) -> None:
    """Refuse it if an active journey that can be joined now could not be afterwards."""
    db, reach = context.db, context.caller.reach
    known = [stored.partial for stored in partials.select_partials(db, reach)]
    others = [partial for partial in known if (partial.id, partial.tenant) != (name, tenant)]
    is_full = sum(partial.tenant == tenant for partial in others) >= store.MOST_OF_A_TENANT
    if new and is_full and reach is not ALL_TENANTS:
        message = f"A tenant's key can make up to {store.MOST_OF_A_TENANT} partials."
        raise RefusedError("conflict", message)
    before, after = Library(known), Library([*others, new] if new else others)
    for stored in store.stored_journeys(db).values():
        journey = stored.journey
        if journey.status != "active" or (tenant and journey.tenant not in (None, tenant)):
            continue
        user = tenant or journey.tenant
        if (fault := after.fault_of(journey, user)) and not before.fault_of(journey, user):
            if not context.caller.reaches(journey.tenant):
                raise RefusedError("conflict", f"A shared journey could no longer send. {fault}")
            raise RefusedError(
                "conflict", f"The journey {journey.id} could no longer send. {fault}"
            )


def _stored(context: Context, name: str, tenant: str | None) -> StoredPartial | None:
    found = partials.select_partials(context.db, tenant or "")
    return next((s for s in found if (s.partial.id, s.partial.tenant) == (name, tenant)), None)


def _summary(stored: StoredPartial) -> PartialSummary:
    partial = stored.partial
    return PartialSummary(
        *(partial.id, partial.tenant, partial.is_layout, sorted(partial.locales or ())),
        *(stored.updated_at, stored.version),
    )


def _describe(partial: Partial) -> str:
    kind = "layout" if partial.is_layout else "partial"
    return f"the {kind} {partial.id}" + (f" of {partial.tenant}" if partial.tenant else "")
