"""Turning a request and its journey into messages."""

import os
import time
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec

from sendtrail.domain.addresses.mailboxes import domain_of
from sendtrail.domain.events.tags import MESSAGE_TAG
from sendtrail.domain.journeys.journey import Journey
from sendtrail.domain.journeys.rendering import render_in_place
from sendtrail.domain.journeys.senders import finish_mailbox
from sendtrail.domain.journeys.store import is_anothers_domain
from sendtrail.domain.journeys.templates import Parts
from sendtrail.domain.sending.domains import DomainBook
from sendtrail.domain.sending.messages import NewMessage
from sendtrail.domain.sending.states import State
from sendtrail.domain.tenants.tenancy import Tenancy
from sendtrail.errors import RefusedError
from sendtrail_sender.render_queue import RenderJob
from sendtrail_sender.request import SendRequest


class Rendered(NamedTuple):
    templates: Sequence[Parts]  # The journey may change while they are rendered.
    contents: list[Parts]


class Composer:
    def __init__(self, tenancy: Tenancy, domains: DomainBook, now: datetime) -> None:
        self._tenancy = tenancy
        self._domains = domains
        self._now = now

    def compose(
        self,
        request: SendRequest,
        journey: Journey,
        suppressed_for: str | None,
        rendered: Rendered | None,
    ) -> list[NewMessage] | RenderJob:
        """Return a message for each step, or what must first be rendered elsewhere, or refuse."""
        is_live, tenant = request.key.mode == "live", request.tenant
        _check_journey(journey, is_live=is_live)
        address, reply_to = journey.sender_for(tenant)
        if not address:
            whose = f"the tenant {tenant}" if tenant else "a request with no `tenant`"
            raise RefusedError("invalid_request", f"The journey has no `from` for {whose}.")
        domain = domain_of(address)
        if is_anothers_domain(self._tenancy, address, tenant):
            raise RefusedError("domain_not_allowed", f"The domain {domain} is another tenant's.")

        templates, variables = journey.templates_for(tenant), _json(request.variables)
        if rendered and rendered.templates == templates:
            headers, *contents = rendered.contents
        elif in_place := render_in_place(templates, request.variables, len(variables)):
            headers, *contents = in_place
        else:
            return RenderJob(request.key.id, journey.id, tenant, templates, variables)
        envelope = {"from": finish_mailbox("from", address, headers), "to": [request.to]}
        if reply_to := finish_mailbox("reply_to", reply_to, headers):
            envelope["reply_to"] = reply_to
        if is_live:
            self._domains.require_verified(domain)

        tags = journey.tags | request.tags | ({self._tenancy.tag: tenant} if tenant else {})
        state: State = "suppressed" if suppressed_for else "queued" if is_live else "recorded"
        send_id, messages = _new_send_id(), list[NewMessage]()
        for number, (step, content) in enumerate(zip(journey.steps, contents, strict=True), 1):
            message_id, due_at = f"{send_id}_{number}", self._now + step.wait
            pairs = [{"name": n, "value": v} for n, v in (tags | {MESSAGE_TAG: message_id}).items()]
            messages.append(
                NewMessage(
                    id=message_id,
                    follows=messages[-1].id if messages else None,
                    step=number,
                    mode=request.key.mode,
                    tenant=tenant,
                    idempotency_key=request.idempotency_key,
                    journey_id=journey.id,
                    recipient=request.recipient,
                    domain=domain,
                    state=state,
                    reason=suppressed_for,
                    created_at=self._now,
                    due_at=due_at,
                    expires_at=due_at + journey.lifetime if journey.lifetime else None,
                    ended_at=None if state == "queued" else self._now,
                    email=_json(envelope | content | {"tags": pairs}),
                    variables=variables,
                )
            )
        return messages


def _check_journey(journey: Journey, *, is_live: bool) -> None:
    if not journey.can_be_fired(is_live=is_live):
        raise RefusedError("journey_not_active", f"The journey is not active but {journey.status}.")
    if not journey.steps:
        raise RefusedError("journey_has_no_steps", "The journey has no steps.")


def _new_send_id() -> str:
    """Begins with the time, so that ids sort by it."""
    return f"stm_{time.time_ns() // 1_000_000:012x}{os.urandom(10).hex()}"


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
