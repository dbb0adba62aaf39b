"""What a tenant's journeys send as, set once for all of them."""

from dataclasses import dataclass

from pydantic import Field

from sendtrail.domain.journeys import tenant_senders
from sendtrail.domain.journeys.fields import Sender, parse_table
from sendtrail.domain.journeys.readiness import Readiness
from sendtrail.domain.routing.rules import changing_rules
from sendtrail.errors import RefusedError
from sendtrail.operations.caller import Context
from sendtrail.operations.journeys import readiness_for, usable_tenant
from sendtrail.operations.operation import Request, change, query
from sendtrail.operations.paging import Page, PageRequest
from sendtrail.operations.tenant_lists import Name


class SenderOwner(Request):
    name: Name


class SetSender(SenderOwner):
    address: str = Field(alias="from", max_length=1000)
    """Such as `Acme <hello@acme.example>`."""
    reply_to: str | None = Field(None, max_length=1000)


@dataclass(frozen=True)
class TenantSender:
    tenant: str
    sender: str
    reply_to: str | None
    problem: str | None  # why live mail from it would be refused

    @property
    def is_partial(self) -> bool:
        return bool(self.problem)

    def summary(self) -> str:
        refused = f" Its mail will be refused. {self.problem}" if self.problem else ""
        return f"The journeys of {self.tenant} send as {self.sender}.{refused}"


@dataclass(frozen=True)
class SenderRemoved:
    tenant: str

    def summary(self) -> str:
        return f"{self.tenant} has no sender of its own now, and needs each journey's `from`."


@change("journeys:write", "Set a tenant's sender", for_tenants=True)
def set_sender(context: Context, request: SetSender) -> TenantSender:
    """Set what a tenant sends as, in shared journeys and in its own that have no `from`."""
    context.caller.narrow(request.name)
    fields = {"from": request.address, "reply_to": request.reply_to or None}
    sender, readiness = parse_table(Sender, fields, "The sender"), readiness_for(context)
    with changing_rules(context.db, affects_routing=False):
        readiness.check_sender(sender.address, usable_tenant(context, request.name))
        tenant_senders.save(context.db, request.name, sender)
    return _described(readiness, request.name, sender)


@change("journeys:write", "Remove a tenant's sender", for_tenants=True)
def remove_sender(context: Context, request: SenderOwner) -> SenderRemoved:
    """Let a tenant send as each journey's `from` says."""
    context.caller.narrow(request.name)
    with changing_rules(context.db, affects_routing=False):
        if not tenant_senders.delete_of_tenants(context.db, [request.name]):
            raise _has_none(request.name)
    return SenderRemoved(request.name)


@query("journeys:read", for_tenants=True)
def get_sender(context: Context, request: SenderOwner) -> TenantSender:
    """Return a tenant's sender."""
    context.caller.narrow(request.name)
    readiness = readiness_for(context)
    if not (sender := readiness.library.senders.get(request.name)):
        raise _has_none(request.name)
    return _described(readiness, request.name, sender)


@query("journeys:read", for_tenants=True)
def list_senders(context: Context, request: PageRequest) -> Page[TenantSender]:
    """List the tenants that have a sender."""
    readiness = readiness_for(context)
    page = request.page_among(readiness.library.senders.items(), lambda item: item[0], str)
    return Page([_described(readiness, *item) for item in page.data], page.next)


def _described(readiness: Readiness, tenant: str, sender: Sender) -> TenantSender:
    problem = readiness.problem_of_sender(sender.address, tenant)
    return TenantSender(tenant, sender.address, sender.reply_to, problem)


def _has_none(tenant: str) -> RefusedError:
    return RefusedError("not_found", f"The tenant {tenant!r} has no sender.")
