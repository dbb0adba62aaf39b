"""Holding mail back, and seeing what waits."""

from dataclasses import dataclass
from difflib import get_close_matches

from pydantic import Field

from sendtrail.domain.access import keys
from sendtrail.domain.journeys.store import select_journeys
from sendtrail.domain.sending import holds, queries
from sendtrail.domain.sending.backlog import Backlog, read_backlog
from sendtrail.domain.sending.holds import Pause, PauseScope
from sendtrail.domain.tenants import store as tenants
from sendtrail.domain.tenants.reach import ALL_TENANTS, tenant_of
from sendtrail.errors import RefusedError
from sendtrail.infra.database import Database
from sendtrail.operations.caller import Context, no_such
from sendtrail.operations.operation import Request, change, query
from sendtrail.operations.paging import Page, PageRequest


class PauseTarget(Request):
    """With neither field, all the mail that the caller reaches."""

    tenant: str | None = Field(None, min_length=1, max_length=1000)
    journey: str | None = Field(None, min_length=1, max_length=1000)
    """A journey's id."""


class GetBacklog(Request):
    pass


class ListPauses(PageRequest):
    pass


@dataclass(frozen=True)
class PauseChange:
    scope: PauseScope
    name: str
    paused: bool
    other_pauses: int  # which go on holding their mail

    def summary(self) -> str:
        what = "all mail" if self.scope == "all" else f"the mail of the {self.scope} {self.name}"
        if self.paused:
            return f"Paused {what}."
        others = f" Other pauses still hold mail: {self.other_pauses}." if self.other_pauses else ""
        return f"Resumed {what}.{others}"


@change("dispatch:write", "Pause dispatch", for_tenants=True)
def pause_dispatch(context: Context, request: PauseTarget) -> PauseChange:
    """Hold all mail, or a tenant's, or a journey's. The send API goes on accepting it."""
    scope, name = _target(context, request)
    reach = context.caller.reach
    if scope == "journey":
        _check_journey(context, name)
    elif scope == "tenant" and reach is ALL_TENANTS:
        _check_tenant(context.db, name)
    holds.pause(context.db, scope, name, by_tenant=tenant_of(reach))
    return _changed(context, scope, name, paused=True)


@change("dispatch:write", "Resume dispatch", for_tenants=True)
def resume_dispatch(context: Context, request: PauseTarget) -> PauseChange:
    """End a pause. A key that is bound to a tenant can end only what that tenant has paused."""
    scope, name = _target(context, request)
    reach = context.caller.reach
    if holds.resume(context.db, scope, name, by_tenant=tenant_of(reach)):
        return _changed(context, scope, name, paused=False)
    if any((p.scope, p.name) == (scope, name) for p in holds.list_pauses(context.db, reach)):
        raise RefusedError("forbidden", "An operator made this pause, and only one can end it.")
    raise RefusedError("not_found", "There is no such pause, so nothing was resumed.")


@query("dispatch:read", for_tenants=True)
def list_pauses(context: Context, request: ListPauses) -> Page[Pause]:
    """List the pauses. A tenant sees a pause of all mail, of its own, and of its own journeys."""
    pauses = holds.list_pauses(context.db, context.caller.reach)
    return request.page_among(pauses, _order, tuple[str, str])


@query("dispatch:read")
def get_backlog(context: Context, request: GetBacklog) -> Backlog:
    """Count the mail that waits to be sent, and say what holds it."""
    return read_backlog(context.db)


def _order(pause: Pause) -> tuple[str, str]:
    return pause.scope, pause.name


def _target(context: Context, request: PauseTarget) -> tuple[PauseScope, str]:
    if request.journey and request.tenant:
        raise RefusedError("invalid_request", "Give `tenant` or `journey`, but not both.")
    if request.journey:
        return "journey", request.journey
    tenant = tenant_of(context.caller.narrow(request.tenant))
    return ("tenant", tenant) if tenant else ("all", "")


def _changed(context: Context, scope: PauseScope, name: str, *, paused: bool) -> PauseChange:
    pauses = holds.list_pauses(context.db, context.caller.reach)
    return PauseChange(scope, name, paused, sum(_order(p) != (scope, name) for p in pauses))


def _check_journey(context: Context, name: str) -> None:
    db, reach = context.db, context.caller.reach
    if not select_journeys(db, 1, reach, journey_id=name):
        ids = [stored.journey.id for stored in select_journeys(db, 5, reach, trigger_key=name)]
        hint = f" That is the trigger key of {', '.join(ids)}. Give the id." if ids else ""
        raise RefusedError("not_found", f"{no_such('journey', name)}{hint}", field="journey")


def _check_tenant(db: Database, name: str) -> None:
    """A pause under a misspelt name would hold nothing. So would one of a misspelt tag's tenant."""
    if _has_mail(db, name):
        return
    known = tenants.find(db)
    twins = [n for n in dict.fromkeys([name.lower(), *known]) if n.lower() == name.lower()]
    meant = [twin for twin in twins if twin != name and _has_mail(db, twin)]
    if not meant and (name in known or list(keys.list_keys(db, 1, name))):
        return
    meant = meant or [twin for twin in twins if twin in known] or get_close_matches(name, known, 1)
    hint = f"Did you mean {meant[0]!r}?" if meant else "If it is new, add the tenant first."
    message = f"No mail is known of a tenant {name[:300]!r}, so nothing was paused. {hint}"
    raise RefusedError("not_found", message, field="tenant")


def _has_mail(db: Database, tenant: str) -> bool:
    return any(queries.list_messages(db, 1, queries.Filter(tenant)))
