"""Journeys. A key that is bound to a tenant knows only that tenant's own, not the shared ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from pydantic import Field

from sendtrail.domain.access import keys
from sendtrail.domain.journeys import store, versions
from sendtrail.domain.journeys.fields import refusing_faults
from sendtrail.domain.journeys.journey import Journey, Status, parse_journey
from sendtrail.domain.journeys.previews import rendering_problem
from sendtrail.domain.journeys.readiness import Readiness
from sendtrail.domain.journeys.store import Lock, Stored
from sendtrail.domain.journeys.versions import Version
from sendtrail.domain.sending import messages
from sendtrail.domain.tenants import store as tenants
from sendtrail.domain.tenants.reach import tenant_of
from sendtrail.errors import RefusedError
from sendtrail.infra.encoding import as_dict
from sendtrail.operations.caller import Context, no_such
from sendtrail.operations.operation import Request, change, query
from sendtrail.operations.paging import Page, PageRequest


class Versioned(Request):
    version: str | None = Field(None, max_length=100)
    """Refuse the change unless what is stored has this version. Empty: unless it is new."""


class ApplyJourney(Journey, Versioned):
    """A journey, with the fields of its TOML file."""

    @classmethod
    def parse(cls, fields: Mapping[str, object]) -> Self:
        with refusing_faults("The journey"):
            return cls.model_validate({n: v for n, v in fields.items() if v is not None})


class ListJourneys(PageRequest):
    tenant: str | None = Field(None, max_length=1000)


class JourneyId(Request):
    id: str = Field(max_length=1000)


class ListVersions(JourneyId, PageRequest):
    pass


class VersionNumber(JourneyId):
    number: int = Field(ge=1, lt=2**31 - 1)


class RestoreVersion(VersionNumber, Versioned):
    pass


@dataclass(frozen=True)
class JourneySummary:
    id: str
    trigger_key: str
    name: str | None
    status: Status
    tenant: str | None
    steps: int
    variables: list[str]
    locked_by: Lock | None
    updated_at: datetime
    version: str
    locales: list[str]
    problems: list[str]  # why live requests for it would be refused


@dataclass(frozen=True)
class JourneyDetail(JourneySummary):
    definition: Journey
    messages_not_due: int  # which archiving would cancel


@dataclass(frozen=True)
class JourneyApplied(JourneySummary):
    created: bool
    changed: bool
    canceled_messages: int  # that were not yet due when it was archived

    @property
    def is_partial(self) -> bool:
        return bool(self.problems) or not self.changed

    def summary(self) -> str:
        new = "the new journey " if self.created else ""
        said = [f"Saved {new}{self.id}, which is {self.status}."]
        if not self.changed:
            said = [f"Nothing changed in {self.id}, which is {self.status}."]
        if count := self.canceled_messages:
            some = "1 message that was" if count == 1 else f"{count:,} messages that were"
            said.append(f"Canceled {some} not yet due.")
        if self.problems:
            said += ["It cannot send live mail yet.", *self.problems]
        return " ".join(said)


@dataclass(frozen=True)
class VersionSummary:
    number: int
    saved_at: datetime
    saved_by: str | None
    status: Status
    version: str  # as the journey had it then


@change("journeys:write", "Save a journey", for_tenants=True)
def apply_journey(context: Context, request: ApplyJourney) -> JourneyApplied:
    """Create a journey, or replace the one with its id. A bound key's is its tenant's own."""
    written = request.model_dump(by_alias=True, exclude_none=True, exclude={"version"})
    tenant = tenant_of(context.caller.narrow(request.tenant))
    return _apply(context, parse_journey(written | {"tenant": tenant}), request.version)


@query("journeys:read", for_tenants=True)
def list_journeys(context: Context, request: ListJourneys) -> Page[JourneySummary]:
    """List the journeys by their ids."""
    reach, after = context.caller.narrow(request.tenant), request.last_key(str)
    readiness = readiness_for(context)
    return request.page(
        lambda most: (
            _summary(stored, readiness)
            for stored in store.select_journeys(context.db, most, reach, after=after)
        ),
        lambda journey: journey.id,
    )


@query("journeys:read", for_tenants=True)
def get_journey(context: Context, request: JourneyId) -> JourneyDetail:
    """Return a journey. Its `definition` can be applied as it is."""
    stored = find_journey(context, request.id)
    return JourneyDetail(
        **as_dict(_summary(stored, readiness_for(context))),
        definition=stored.journey,
        messages_not_due=messages.count_undue(context.db, request.id),
    )


@query("journeys:read", for_tenants=True)
def list_journey_versions(context: Context, request: ListVersions) -> Page[VersionSummary]:
    """List the versions that are kept of a journey, the newest first."""
    find_journey(context, request.id)
    db, reach, before = context.db, context.caller.reach, request.last_key(int)
    return request.page(
        lambda most: (
            VersionSummary(
                found.number,
                found.saved_at,
                found.saved_by,
                found.definition.status,
                versions.version_at(found.saved_at),
            )
            for found in versions.select_versions(db, most, reach, request.id, before=before)
        ),
        lambda version: version.number,
    )


@query("journeys:read", for_tenants=True)
def get_journey_version(context: Context, request: VersionNumber) -> Version:
    """Return a journey as it was saved then."""
    find_journey(context, request.id)
    db, reach, number = context.db, context.caller.reach, request.number
    for found in versions.select_versions(db, 1, reach, request.id, before=number + 1):
        if found.number == number:
            return found
    raise no_such("version", str(number))


@change("journeys:write", "Restore a journey's version", for_tenants=True)
def restore_journey_version(context: Context, request: RestoreVersion) -> JourneyApplied:
    """Save an earlier version as the newest. The status, trigger key and tenant stay."""
    stored = find_journey(context, request.id)
    earlier = get_journey_version.function(context, request).definition
    kept = stored.journey.model_dump(include={"status", "trigger_key", "tenant"})
    journey = parse_journey(earlier.as_written() | kept, f"Version {request.number}")
    return _apply(context, journey, request.version or stored.version)


def find_journey(context: Context, journey_id: str) -> Stored:
    for stored in store.select_journeys(context.db, 1, context.caller.reach, journey_id=journey_id):
        return stored
    raise no_such("journey", journey_id)


def usable_tenant(context: Context, name: str) -> str:
    """Refuse a misspelt or removed tenant. One that has a key needs no event yet."""
    context.caller.narrow(name)
    found = tenants.find(context.db, [name]).get(name)
    if found and found.removed:
        raise RefusedError("conflict", f"The tenant {name!r} was removed.", field="tenant")
    if not (found or name == context.caller.reach or list(keys.list_keys(context.db, 1, name))):
        raise RefusedError("not_found", f"There is no tenant {name[:300]!r}.", field="tenant")
    return name


def _apply(context: Context, journey: Journey, version: str | None) -> JourneyApplied:
    caller = context.caller
    created, changed, canceled = store.apply_journey(
        context.db,
        context.settings,
        journey,
        reach=caller.reach,
        version=version,
        saved_by=caller.name,
    )
    readiness = readiness_for(context)
    summary = _summary(find_journey(context, journey.id), readiness)
    can_render = journey.status != "archived" and not readiness.library.fault_of(
        journey, journey.tenant
    )
    if can_render and (problem := rendering_problem(readiness.library, journey)):
        summary.problems.append(problem)
    return JourneyApplied(
        **as_dict(summary), created=created, changed=changed, canceled_messages=canceled
    )


def readiness_for(context: Context) -> Readiness:
    return Readiness(context.db, context.settings, context.caller.reach)


def _summary(stored: Stored, readiness: Readiness) -> JourneySummary:
    journey = stored.journey
    return JourneySummary(
        *(journey.id, journey.trigger_key, journey.name, journey.status, journey.tenant),
        *(len(journey.steps), readiness.library.variables(journey), stored.locked_by),
        *(stored.updated_at, stored.version, sorted(journey.locales)),
        readiness.problems_of(journey),
    )
