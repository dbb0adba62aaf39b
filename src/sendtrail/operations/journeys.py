"""Journeys. A key that is bound to a tenant knows only that tenant's own, not the shared ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from pydantic import Field

from sendtrail.domain.journeys import store
from sendtrail.domain.journeys.journey import Journey, Status, parse_journey, refusing_faults
from sendtrail.domain.journeys.rendering import render_within_bounds
from sendtrail.domain.journeys.store import Lock, Stored
from sendtrail.domain.tenants.reach import tenant_of
from sendtrail.errors import RefusedError
from sendtrail.infra.encoding import as_dict
from sendtrail.operations.caller import Context, no_such
from sendtrail.operations.operation import Request, change, query
from sendtrail.operations.paging import Page, PageRequest


class ApplyJourney(Journey, Request):
    """A journey, with the fields of its TOML file."""

    version: str | None = Field(None, max_length=100)
    """Refuse the change unless the stored journey has this version. Empty: unless it is new."""

    @classmethod
    def parse(cls, fields: Mapping[str, object]) -> Self:
        with refusing_faults("The journey"):
            return cls.model_validate({n: v for n, v in fields.items() if v is not None})


class ListJourneys(PageRequest):
    tenant: str | None = Field(None, max_length=1000)


class JourneyId(Request):
    id: str = Field(max_length=1000)


class PreviewJourney(Request):
    id: str | None = Field(None, max_length=1000)
    """A stored journey."""
    journey: Journey | None = None
    """Or one that is not stored."""
    tenant: str | None = Field(None, max_length=1000)
    """Whose sender to show, if the journey has several."""
    variables: dict[str, Any] = Field({})
    """One that is missing is shown as its name in brackets."""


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


@dataclass(frozen=True)
class JourneyDetail(JourneySummary):
    definition: Journey


@dataclass(frozen=True)
class JourneyApplied(JourneySummary):
    created: bool
    canceled_messages: int  # that were not yet due when it was archived

    def summary(self) -> str:
        count = self.canceled_messages
        ending = f" Canceled {count:,} messages that were not yet due." if count else ""
        new = "the new journey " if self.created else ""
        return f"Saved {new}{self.id}, which is {self.status}.{ending}"


@dataclass(frozen=True)
class RenderedStep:
    subject: str
    html: str | None
    text: str | None


@dataclass(frozen=True)
class JourneyPreview:
    variables: dict[str, Any]
    steps: list[RenderedStep]


@change("journeys:write", "Save a journey", for_tenants=True)
def apply_journey(context: Context, request: ApplyJourney) -> JourneyApplied:
    """Create a journey, or replace the one with its id. A bound key's is its tenant's own."""
    written = request.model_dump(by_alias=True, exclude_none=True, exclude={"version"})
    tenant = tenant_of(context.caller.narrow(request.tenant))
    journey = parse_journey(written | {"tenant": tenant})
    created, canceled = store.apply_journey(
        context.db, context.settings, journey, reach=context.caller.reach, version=request.version
    )
    summary = as_dict(_summary(_find(context, journey.id)))
    return JourneyApplied(**summary, created=created, canceled_messages=canceled)


@query("journeys:read", for_tenants=True)
def list_journeys(context: Context, request: ListJourneys) -> Page[JourneySummary]:
    """List the journeys by their ids."""
    reach, after = context.caller.narrow(request.tenant), request.last_key(str)
    return request.page(
        lambda most: map(_summary, store.select_journeys(context.db, most, reach, after=after)),
        lambda journey: journey.id,
    )


@query("journeys:read", for_tenants=True)
def get_journey(context: Context, request: JourneyId) -> JourneyDetail:
    """Return a journey. Its `definition` can be applied as it is."""
    stored = _find(context, request.id)
    return JourneyDetail(**as_dict(_summary(stored)), definition=stored.journey)


@query("journeys:read", for_tenants=True)
def preview_journey(context: Context, request: PreviewJourney) -> JourneyPreview:
    """Render each step of a journey. Nothing is stored or sent."""
    tenant = tenant_of(context.caller.narrow(request.tenant))
    if request.journey and request.id is None:
        journey = parse_journey(request.journey.as_written())
    elif request.id is not None and not request.journey:
        journey = _find(context, request.id).journey
    else:
        raise RefusedError("invalid_request", "Give `id` or `journey`, but not both.")
    variables = {name: f"[{name}]" for name in journey.variables()} | request.variables
    _, *steps = render_within_bounds(journey.templates_for(tenant), variables)
    return JourneyPreview(
        variables, [RenderedStep(s["subject"], s.get("html"), s.get("text")) for s in steps]
    )


def _find(context: Context, journey_id: str) -> Stored:
    for stored in store.select_journeys(context.db, 1, context.caller.reach, journey_id=journey_id):
        return stored
    raise no_such("journey", journey_id)


def _summary(stored: Stored) -> JourneySummary:
    journey = stored.journey
    return JourneySummary(
        *(journey.id, journey.trigger_key, journey.name, journey.status, journey.tenant),
        *(len(journey.steps), journey.variables(), stored.locked_by, stored.updated_at),
        stored.version,
    )
