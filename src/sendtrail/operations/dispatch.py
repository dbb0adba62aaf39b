"""Holding mail back, and seeing what waits."""

from dataclasses import dataclass
from difflib import get_close_matches

from pydantic import Field, field_validator

from sendtrail.domain.access import keys
from sendtrail.domain.events.tags import check_tag_text
from sendtrail.domain.journeys.store import select_journeys
from sendtrail.domain.sending import holds, queries
from sendtrail.domain.sending.backlog import Backlog, read_backlog
from sendtrail.domain.sending.holds import Pause, PauseScope, Target
from sendtrail.domain.tenants import store as tenants
from sendtrail.domain.tenants.reach import ALL_TENANTS, Reach, tenant_of
from sendtrail.errors import RefusedError
from sendtrail.infra.database import Database
from sendtrail.operations.caller import Context, no_such
from sendtrail.operations.operation import Request, change, query
from sendtrail.operations.paging import Page, PageRequest

_RECENT_MESSAGES = 1000


class PauseTarget(Request):
    """With no field, all the mail that the caller reaches. Several narrow each other."""

    tenant: str | None = Field(None, min_length=1, max_length=1000)
    journey: str | None = Field(None, min_length=1, max_length=1000)
    """A journey's id."""
    tag: str | None = Field(None, max_length=1000)
    """One tag, as `name=value`. It does not go together with a journey."""

    @field_validator("tag")
    @classmethod
    def _is_a_tag(cls, tag: str | None) -> str | None:
        if tag is not None:
            name, equals, value = tag.partition("=")
            if not equals:
                raise ValueError("write it as name=value, such as category=digest")
            check_tag_text(name, "its name")
            check_tag_text(value, "its value")
        return tag


class GetBacklog(Request):
    pass


class ListPauses(PageRequest):
    pass


@dataclass(frozen=True)
class PauseChange:
    scope: PauseScope
    name: str
    tenant: str | None  # if it is only this tenant's mail of a journey or with a tag
    paused: bool
    other_pauses: int  # which go on holding their mail
    warning: str | None  # why the pause may hold nothing

    @property
    def is_partial(self) -> bool:
        return self.warning is not None

    def summary(self) -> str:
        what = Target(self.scope, self.name, self.tenant).describe()
        if self.paused:
            return f"Paused {what}. {self.warning or ''}".strip()
        others = f" Other pauses still hold mail: {self.other_pauses}." if self.other_pauses else ""
        return f"Resumed {what}.{others}"


@change("dispatch:write", "Pause dispatch", for_tenants=True)
def pause_dispatch(context: Context, request: PauseTarget) -> PauseChange:
    """Hold all mail, or that of a tenant, a journey or a tag. The send API goes on accepting it."""
    db, reach, target = context.db, context.caller.reach, _target(context, request)
    if request.tenant and reach is ALL_TENANTS:
        _check_tenant(db, request.tenant)
    if target.scope == "journey":
        _check_journey(db, context.caller.narrow(request.tenant), target)
    holds.pause(db, *target, by_tenant=tenant_of(reach))
    return _changed(context, target, paused=True, warning=_warning(db, target))


@change("dispatch:write", "Resume dispatch", for_tenants=True)
def resume_dispatch(context: Context, request: PauseTarget) -> PauseChange:
    """End a pause. A key that is bound to a tenant can end only what that tenant has paused."""
    reach, target = context.caller.reach, _target(context, request)
    if holds.resume(context.db, *target, by_tenant=tenant_of(reach)):
        return _changed(context, target, paused=False)
    pauses = [pause.target for pause in holds.list_pauses(context.db, reach)]
    if target in pauses:
        raise RefusedError("forbidden", "An operator made this pause, and only one can end it.")
    named = {target.name, target.tenant} - {None}
    near = [other.describe() for other in pauses if named & {other.name, other.tenant}]
    hint = f" These are paused: {'; '.join(near[:5])}." if near and reach is ALL_TENANTS else ""
    raise RefusedError("not_found", f"There is no such pause, so nothing was resumed.{hint}")


@query("dispatch:read", for_tenants=True)
def list_pauses(context: Context, request: ListPauses) -> Page[Pause]:
    """List the pauses. A tenant sees a pause of all mail, of its own, and of its own journeys."""
    pauses = holds.list_pauses(context.db, context.caller.reach)
    return request.page_among(pauses, _order, tuple[str, str, str])


@query("dispatch:read")
def get_backlog(context: Context, request: GetBacklog) -> Backlog:
    """Count the mail that waits to be sent, and say what holds it."""
    return read_backlog(context.db)


def _order(pause: Pause) -> tuple[str, str, str]:
    return pause.scope, pause.name, pause.tenant or ""


def _target(context: Context, request: PauseTarget) -> Target:
    if request.journey and request.tag:
        raise RefusedError("invalid_request", "Give `journey` or `tag`, but not both.", field="tag")
    tenant = tenant_of(context.caller.narrow(request.tenant))
    if request.tag:
        return Target("tag", request.tag, tenant)
    if not request.journey:
        return Target("tenant", tenant) if tenant else Target("all")
    # A journey of the tenant's own has no other mail, so there is nothing to narrow.
    is_own = tenant and select_journeys(context.db, 1, tenant, journey_id=request.journey)
    if tenant and not (is_own or request.tenant):
        hint = "For your mail of a shared journey, give `tenant` too."
        message = f"{no_such('journey', request.journey)} {hint}"
        raise RefusedError("not_found", message, field="journey")
    return Target("journey", request.journey, None if is_own else tenant)


def _changed(
    context: Context, target: Target, *, paused: bool, warning: str | None = None
) -> PauseChange:
    pauses = holds.list_pauses(context.db, context.caller.reach)
    return PauseChange(*target, paused, sum(p.target != target for p in pauses), warning)


def _warning(db: Database, target: Target) -> str | None:
    """Such a pause is made all the same, since that mail may be still to come."""
    if target.scope == "tenant" and not _has_mail(db, target.name):
        return "None of its mail has passed through Sendtrail yet, and only that can be held."
    if target.scope == "tag":
        chosen = queries.Filter(target.tenant or ALL_TENANTS)
        ids = [message.id for message in queries.list_messages(db, _RECENT_MESSAGES, chosen)]
        if not holds.any_tagged(db, ids, target.name):
            return f"None of the latest {_RECENT_MESSAGES:,} messages has it. Check its spelling."
    return None


def _check_journey(db: Database, reach: Reach, target: Target) -> None:
    name = target.name
    found = select_journeys(db, 1, ALL_TENANTS if target.tenant else reach, journey_id=name)
    # One that is narrowed to a tenant has to be shared.
    if not found or (target.tenant and found[0].journey.tenant):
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
