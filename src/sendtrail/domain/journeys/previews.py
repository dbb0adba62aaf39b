"""Rendering a journey with sample variables."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sendtrail.domain.journeys.journey import Journey
from sendtrail.domain.journeys.library import Library
from sendtrail.domain.journeys.rendering import render_within_bounds, sample_within_bounds
from sendtrail.domain.journeys.samples import completed
from sendtrail.domain.journeys.senders import finish_mailbox
from sendtrail.errors import RefusedError


@dataclass(frozen=True)
class RenderedStep:
    subject: str
    html: str | None
    text: str | None


@dataclass(frozen=True)
class Preview:
    variables: dict[str, Any]
    steps: list[RenderedStep]
    sender: str | None
    reply_to: str | None
    locales: list[str]  # those that the journey or a partial has a translation for
    made_up: dict[str, Any]  # what the variables would be with no sample


def render_preview(
    library: Library,
    journey: Journey,
    tenant: str | None,
    locale: str | None,
    given: Mapping[str, Any],
) -> Preview:
    templates = library.templates_for(journey, tenant, locale)
    made_up = sample_within_bounds(templates)
    variables = completed({**(journey.sample or {}), **given}, made_up)
    headers, *steps = render_within_bounds(templates, variables)
    address, reply_to = library.sender_for(journey, tenant)
    return Preview(
        variables,
        [RenderedStep(step["subject"], step.get("html"), step.get("text")) for step in steps],
        finish_mailbox("from", address, headers),
        finish_mailbox("reply_to", reply_to, headers),
        sorted(library.locales_of(journey, tenant)),
        made_up,
    )


def rendering_problem(library: Library, journey: Journey) -> str | None:
    """Render it in each of its locales, and say what failed first."""
    try:
        for locale in (None, *sorted(journey.locales)):
            render_preview(library, journey, journey.tenant, locale, {})
    except RefusedError as refusal:
        return f"It fails with its sample variables. {refusal}"
    return None
