"""Limiting how many emails a tenant sends in an hour."""

from dataclasses import dataclass

from pydantic import Field

from sendtrail.domain.routing import merges
from sendtrail.domain.sending import caps
from sendtrail.domain.sending.caps import Cap
from sendtrail.errors import RefusedError
from sendtrail.operations.caller import Context
from sendtrail.operations.operation import Request, change, query
from sendtrail.operations.paging import Page, PageRequest
from sendtrail.operations.search import Name
from sendtrail.operations.tenants import active_tenant, stored_tenant


class ListCaps(PageRequest):
    tenant: Name | None = None


class RemoveCap(Request):
    tenant: Name


class SetCap(RemoveCap):
    emails_per_hour: int = Field(ge=1, le=1_000_000_000)
    """Each recipient counts as an email."""


@dataclass(frozen=True)
class CapChange:
    tenant: str
    emails_per_hour: int | None

    def summary(self) -> str:
        if self.emails_per_hour is None:
            return f"{self.tenant} has no cap now."
        return f"The cap of {self.tenant} is now {self.emails_per_hour:,} an hour."


@query("dispatch:read", for_tenants=True)
def list_caps(context: Context, request: ListCaps) -> Page[Cap]:
    """List the caps on emails an hour, and how much of each the last 60 minutes have used."""
    found = caps.list_caps(context.db, context.caller.narrow(request.tenant))
    return request.page_among(found, lambda cap: cap.tenant, str)


@change("dispatch:write", "Set an hourly cap")
def set_cap(context: Context, request: SetCap) -> CapChange:
    """Hold a tenant's mail above so many emails in any 60 minutes."""
    db, tenant = context.db, request.tenant
    if target := merges.targets(db).get(tenant):
        message = f"{tenant} was merged into {target}. Set the cap there."
        raise RefusedError("conflict", message, field="tenant")
    active_tenant(db, tenant)
    caps.set_cap(db, tenant, request.emails_per_hour)
    return CapChange(tenant, request.emails_per_hour)


@change("dispatch:write", "Remove an hourly cap")
def remove_cap(context: Context, request: RemoveCap) -> CapChange:
    """End a tenant's cap. The mail that it held leaves."""
    stored_tenant(context.db, request.tenant)
    caps.remove_cap(context.db, request.tenant)
    return CapChange(request.tenant, None)
