"""Trying a journey out: rendering it with sample variables, and sending one step as a test."""

from dataclasses import dataclass
from typing import Any

from pydantic import Field, field_validator

from sendtrail.domain.addresses.mailboxes import REFUSED_DOMAINS, domain_of, sendable
from sendtrail.domain.journeys.journey import MAX_STEPS, Journey, parse_journey
from sendtrail.domain.journeys.library import Library
from sendtrail.domain.journeys.locales import normal_locale
from sendtrail.domain.journeys.previews import Preview, RenderedStep, render_preview
from sendtrail.domain.routing.rules import RuleBook
from sendtrail.domain.sending import emails, messages
from sendtrail.domain.sending.domains import DomainBook
from sendtrail.domain.suppressions import store as suppressions
from sendtrail.domain.tenants.reach import tenant_of
from sendtrail.errors import RefusedError
from sendtrail.infra.database import database_time, transaction
from sendtrail.operations.caller import Context
from sendtrail.operations.journeys import find_journey, readiness_for, usable_tenant
from sendtrail.operations.operation import Request, change, query


class PreviewJourney(Request):
    id: str | None = Field(None, max_length=1000)
    """A stored journey."""
    journey: Journey | None = None
    """Or one that is not stored."""
    tenant: str | None = Field(None, max_length=1000)
    """Whose sender and partials to use, for a shared journey."""
    locale: str | None = Field(None, max_length=100)
    variables: dict[str, Any] = Field({})
    """What is missing comes from the journey's `sample`, or else is made up."""

    @field_validator("locale")
    @classmethod
    def _is_a_locale(cls, locale: str | None) -> str | None:
        return normal_locale(locale) if locale else None


class SendTestEmail(PreviewJourney):
    to: str = Field(max_length=1000)
    step: int = Field(1, ge=1, le=MAX_STEPS)

    @field_validator("to")
    @classmethod
    def _is_an_address(cls, to: str) -> str:
        return sendable(to.strip())


@dataclass(frozen=True)
class QueuedTestEmail:
    message_id: str
    journey: str
    step: int

    def summary(self) -> str:
        return f"Queued step {self.step} of {self.journey} as a test: message {self.message_id}."


@query("journeys:read", for_tenants=True)
def preview_journey(context: Context, request: PreviewJourney) -> Preview:
    """Render each step of a journey. Nothing is stored or sent."""
    journey, tenant = _chosen(context, request)
    library = Library.read(context.db, context.caller.reach)
    return render_preview(library, journey, tenant, request.locale, request.variables)


@change("journeys:write", "Send a test email", for_tenants=True)
def send_test_email(context: Context, request: SendTestEmail) -> QueuedTestEmail:
    """Really send one step now, as its preview shows it. The key also needs `email:send`."""
    context.caller.require("email:send")
    db, settings = context.db, context.settings
    journey, tenant = _chosen(context, request)
    if request.step > len(journey.steps):
        raise RefusedError("invalid_request", f"There is no step {request.step}.", field="step")
    if settings.calls_real_resend and (domain := domain_of(request.to)) in REFUSED_DOMAINS:
        raise RefusedError("invalid_recipient", f"Resend sends nothing to {domain}.", field="to")
    readiness = readiness_for(context)
    preview = render_preview(readiness.library, journey, tenant, request.locale, request.variables)
    email = _test_email(preview, preview.steps[request.step - 1], request.to)
    if tenant:
        readiness.check_sender(email["from"], tenant)
    DomainBook(db, on_unverified=lambda: None).require_verified(domain_of(email["from"]))
    with transaction(db, durable=True):
        RuleBook(settings.tenant_tag).current(db)  # A tenant's removal waits for its lock.
        if tenant:
            usable_tenant(context, tenant)
        if suppressions.reasons_for(db, emails.recipients_of(email)):
            raise RefusedError("conflict", "That address is suppressed.", field="to")
        message = emails.new_message(
            f"{emails.new_send_id()}_1",
            email,
            tags={settings.tenant_tag: tenant} if tenant else {},
            mode="live",
            tenant=tenant,
            idempotency_key="",
            now=(now := database_time(db)),
            due_at=now,
            suppressed={},
        )
        messages.add(db, [message])
    return QueuedTestEmail(message.id, journey.id, request.step)


def _chosen(context: Context, request: PreviewJourney) -> tuple[Journey, str | None]:
    tenant = tenant_of(context.caller.narrow(request.tenant))
    if request.journey and request.id is None:
        journey = parse_journey(request.journey.as_written())
    elif request.id is not None and not request.journey:
        journey = find_journey(context, request.id).journey
    else:
        raise RefusedError("invalid_request", "Give `id` or `journey`, but not both.")
    if journey.tenant and tenant not in (None, journey.tenant):
        message = "The journey is another tenant's own."
        raise RefusedError("invalid_request", message, field="tenant")
    return journey, tenant or journey.tenant


def _test_email(preview: Preview, step: RenderedStep, to: str) -> emails.Email:
    if not preview.sender:
        message = "The journey has no `from`. Give a `tenant` that has a sender."
        raise RefusedError("invalid_request", message, field="tenant")
    envelope = {"from": preview.sender, "to": [to], "reply_to": preview.reply_to}
    content = {"subject": f"[Test] {step.subject}", "html": step.html, "text": step.text}
    return {name: value for name, value in (envelope | content).items() if value}
