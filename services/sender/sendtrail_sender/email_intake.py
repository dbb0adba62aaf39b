"""Deciding requests that come in the shapes of Resend's own API."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import override

from sendtrail.domain.access.keys import ApiKey
from sendtrail.domain.routing.rules import Rules
from sendtrail.domain.sending import emails, scheduling
from sendtrail.domain.sending.domains import DomainBook
from sendtrail.domain.sending.messages import NewMessage
from sendtrail.domain.sending.sends import Send, batch_index, batch_message_id
from sendtrail.domain.suppressions.store import Suppressed
from sendtrail.domain.tenants.tenancy import Tenancy, follow_merges
from sendtrail.errors import RefusedError
from sendtrail.infra.database import Database, database_time
from sendtrail.infra.text import storable
from sendtrail_sender.deciding import Answer, Decider, Draft, Submission, answer_of
from sendtrail_sender.email_request import EmailRequest, Item, in_batch, read_email_request

_CONFLICT = "This Idempotency-Key was already used with a different payload."
_REFUSED_BEFORE = "This email was refused when its batch was first sent."
_ADDRESS = re.compile(r"\S+@\S+")


class EmailIntake(Decider[EmailRequest]):
    @override
    def _read(self, given: Submission, key: ApiKey) -> EmailRequest:
        return read_email_request(given, key, self._tenant_tag)

    @override
    def _repeat(self, request: EmailRequest, first: Send) -> Answer:
        if first.fingerprint != request.fingerprint:
            return RefusedError("idempotency_conflict", _CONFLICT)
        if request.batch_validation and not first.rejections:  # A restore may have lost them.
            lacking = {*range(len(request.items))} - {*map(batch_index, first.message_ids)}
            first = first._replace(rejections=[(n, _REFUSED_BEFORE) for n in sorted(lacking)])
        return answer_of(first, is_repeat=True)

    @override
    def _draft(
        self,
        db: Database,
        rules: Rules,
        requests: dict[int, EmailRequest],
        submissions: Sequence[Submission],
    ) -> dict[int, Draft | Answer]:
        domains, now = self._domain_book(db), database_time(db)
        suppressed = Suppressed(
            db,
            [
                (request.key.mode, item.tenant, item.recipients)
                for request in requests.values()
                for item in request.items
                if isinstance(item, Item)
            ],
        )
        return {
            number: self._draft_one(request, rules.tenancy, domains, now, suppressed)
            for number, request in requests.items()
        }

    def _draft_one(
        self,
        request: EmailRequest,
        tenancy: Tenancy,
        domains: DomainBook,
        now: datetime,
        suppressed: Suppressed,
    ) -> Draft | RefusedError:
        key, send_id, made, rejections = request.key, emails.new_send_id(), [], []
        for index, item in enumerate(request.items):
            try:
                if isinstance(item, RefusedError):
                    raise item.detached()
                self._check_addressees(key, item.tenant, item.recipients)
                _check_sender(key, item, tenancy, domains, now)
                is_batch = request.batch_validation
                message_id = batch_message_id(send_id, index) if is_batch else f"{send_id}_1"
                reasons = suppressed.among(key.mode, item.tenant, item.recipients)
                made.append(_message(message_id, request, item, now, reasons))
            except RefusedError as refusal:
                if not request.batch_validation:
                    return refusal.detached()
                if request.batch_validation == "strict" or refusal.code == "unavailable":
                    return in_batch(index, refusal)
                # The cause is kept with the key for ever, so it must name nobody.
                rejections.append(
                    (index, storable(_ADDRESS.sub("(an address)", str(refusal)), 2000))
                )
        is_suppressed = made and all(message.state == "suppressed" for message in made)
        status, ids = "suppressed" if is_suppressed else "queued", [message.id for message in made]
        return Draft(Send(request.fingerprint, status, ids, rejections or None), made)


def _check_sender(
    key: ApiKey, item: Item, tenancy: Tenancy, domains: DomainBook, now: datetime
) -> None:
    if not (domain := emails.sender_domain(item.email.get("from", ""))):
        return  # Its template has one.
    if item.tenant:
        owners = {follow_merges(tenancy.merges, o) for o in tenancy.nearest_owners(domain, now)}
        if (owners or key.tenant) and follow_merges(tenancy.merges, item.tenant) not in owners:
            raise RefusedError(
                "domain_not_allowed",
                f"The tenant {item.tenant} cannot send from {domain}: it does not own that domain, "
                "and it was not shared with it.",
            )
    if key.mode == "live":
        domains.require_verified(domain)


def _message(
    message_id: str, request: EmailRequest, item: Item, now: datetime, reasons: Mapping[str, str]
) -> NewMessage:
    try:
        due_at = scheduling.due_time(item.scheduled_at, now) if item.scheduled_at else now
    except ValueError as error:
        raise RefusedError("invalid_request", f"{error}.") from None
    message = emails.new_message(
        message_id,
        item.email,
        tags=item.tags,
        mode=request.key.mode,
        tenant=item.tenant,
        idempotency_key=request.idempotency_key,
        now=now,
        due_at=due_at,
        # Scheduled mail meets the list when it leaves, by when a suppression may be lifted.
        suppressed={} if due_at > now and request.key.mode == "live" else reasons,
        attachments=item.attachments,
    )
    message.key_is_bound = bool(request.key.tenant)
    if item.tenant != request.tenant:
        message.key_tenant = ""
    return message
