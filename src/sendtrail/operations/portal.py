"""Links to a tenant's portal. No key can make one that may do more than itself."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated

from pydantic import BeforeValidator, Field, HttpUrl

from sendtrail.domain.access import portal
from sendtrail.domain.access.sign_ins import Role
from sendtrail.errors import RefusedError
from sendtrail.infra.durations import parse_duration
from sendtrail.infra.service import portal_url
from sendtrail.operations.caller import Context
from sendtrail.operations.operation import change
from sendtrail.operations.tenants import TenantChange, TenantName, active_tenant

_LONGEST_LINK = timedelta(days=1)


def _lifetime(value: object) -> timedelta:
    lifetime = parse_duration(f"{value}s" if isinstance(value, int | float) else str(value))
    if lifetime > _LONGEST_LINK:
        raise ValueError("a link works for a day at most")
    return lifetime


class CreatePortalLink(TenantName):
    role: Role = "admin"
    """A viewer changes nothing, and sees no bodies, secrets, or codes in subjects."""
    keys: bool = False
    """Show the tenant's API keys, and let an admin make and revoke them."""
    return_url: HttpUrl | None = None
    """Where the link back leads. By default SENDTRAIL_PORTAL_RETURN_URL."""
    expires_after: Annotated[
        timedelta, BeforeValidator(_lifetime, json_schema_input_type=str | int)
    ] = Field(default_factory=lambda: timedelta(minutes=15))
    """Such as `1h`, or a number of seconds: 15 minutes by default, and a day at most."""


@dataclass(frozen=True)
class PortalLink:
    tenant: str
    role: Role
    url: str
    expires_at: datetime

    def summary(self) -> str:
        return f"Made a link to the portal of {self.tenant}, as {self.role}."


@change("portal:write", "Make a portal link", for_tenants=True)
def create_portal_link(context: Context, request: CreatePortalLink) -> PortalLink:
    """Make a short-lived link that signs whoever opens it in to a tenant's portal."""
    caller = context.caller
    caller.narrow(request.name)
    active_tenant(context.db, request.name)
    return_url = str(request.return_url) if request.return_url else None
    grant = portal.Grant(request.name, request.role, request.keys, return_url, caller.name)
    if lacking := caller.lacking(grant.scopes):
        message = f"This key lacks what the link would allow: {', '.join(lacking)}."
        raise RefusedError("forbidden", message)
    token, expires_at = portal.issue_link(context.db, grant, request.expires_after)
    url = f"{portal_url(context.settings)}/sign-in?token={token}"
    return PortalLink(request.name, request.role, url, expires_at)


@change("portal:write", "End portal links", for_tenants=True)
def revoke_portal_links(context: Context, request: TenantName) -> TenantChange:
    """End all links to a tenant's portal, and sign out all its visitors."""
    context.caller.narrow(request.name)
    portal.revoke(context.db, [active_tenant(context.db, request.name).name])
    return TenantChange(request.name, f"Ended the portal links and sessions of {request.name}.")
