"""Turning a request and its journey into messages."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec

from sendtrail.domain.addresses.mailboxes import domain_of
from sendtrail.domain.journeys.journey import Journey
from sendtrail.domain.journeys.library import Library
from sendtrail.domain.journeys.readiness import is_anothers_domain
from sendtrail.domain.journeys.rendering import render_in_place
from sendtrail.domain.journeys.senders import finish_mailbox
from sendtrail.domain.journeys.templates import Parts
from sendtrail.domain.sending import emails
from sendtrail.domain.sending.domains import DomainBook
from sendtrail.domain.sending.messages import NewMessage
from sendtrail.domain.sending.scheduling import due_time
from sendtrail.domain.tenants.tenancy import Tenancy
from sendtrail.errors import RefusedError
from sendtrail_sender.render_queue import RenderJob
from sendtrail_sender.request import SendRequest


class Rendered(NamedTuple):
    templates: Sequence[Parts]  # The journey may change while they are rendered.
    contents: list[Parts]


class Composer:
    def __init__(
        self, tenancy: Tenancy, library: Library, domains: DomainBook, now: datetime
    ) -> None:
        self._library = library
        self._tenancy = tenancy
        self._domains = domains
        self._now = now

    def compose(
        self,
        request: SendRequest,
        journey: Journey,
        suppressed: Mapping[str, str],
        rendered: Rendered | None,
    ) -> list[NewMessage] | RenderJob:
        """Return a message for each step, or what must first be rendered elsewhere, or refuse."""
        is_live, tenant = request.key.mode == "live", request.tenant
        _check_journey(journey, is_live=is_live)
        options, start = request.options, self._start(request.options.send_at)
        address, reply_to = self._library.sender_for(journey, tenant)
        if not address:
            whose = f"the tenant {tenant}" if tenant else "a request with no `tenant`"
            raise RefusedError("invalid_request", f"The journey has no `from` for {whose}.")
        domain = domain_of(address)
        if is_anothers_domain(self._tenancy, address, tenant):
            raise RefusedError("domain_not_allowed", f"The domain {domain} is another tenant's.")

        templates = self._library.templates_for(journey, tenant, options.locale)
        variables = msgspec.json.encode(request.variables).decode()
        if rendered and rendered.templates == templates:
            headers, *contents = rendered.contents
        elif in_place := render_in_place(templates, request.variables, len(variables)):
            headers, *contents = in_place
        else:
            return RenderJob(request.key.id, journey.id, tenant, templates, variables)
        envelope: emails.Email = {
            "from": finish_mailbox("from", address, headers),
            "to": [request.to],
        }
        if reply_to := finish_mailbox("reply_to", reply_to, headers):
            envelope["reply_to"] = reply_to
        if is_live:
            self._domains.require_verified(domain)

        tags = journey.tags | request.tags | ({self._tenancy.tag: tenant} if tenant else {})
        send_id, messages = emails.new_send_id(), list[NewMessage]()
        for number, (step, content) in enumerate(zip(journey.steps, contents, strict=True), 1):
            due_at = start + step.wait
            message = emails.new_message(
                f"{send_id}_{number}",
                envelope | options.envelope | content,
                tags=tags,
                mode=request.key.mode,
                tenant=tenant,
                idempotency_key=request.idempotency_key,
                now=self._now,
                due_at=due_at,
                suppressed=suppressed,
                attachments=options.attachments if number == 1 else None,
                journey_id=journey.id,
                step=number,
                follows=messages[-1].id if messages else None,
                expires_at=due_at + journey.lifetime if journey.lifetime else None,
                variables=variables,
            )
            messages.append(message)
        return messages

    def _start(self, send_at: str | None) -> datetime:
        try:
            return due_time(send_at, self._now, "send_at") if send_at else self._now
        except ValueError as error:
            raise RefusedError("invalid_request", f"{error}.") from None


def _check_journey(journey: Journey, *, is_live: bool) -> None:
    if not journey.can_be_fired(is_live=is_live):
        raise RefusedError("journey_not_active", f"The journey is not active but {journey.status}.")
    if not journey.steps:
        raise RefusedError("journey_has_no_steps", "The journey has no steps.")
