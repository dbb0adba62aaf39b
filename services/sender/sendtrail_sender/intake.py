"""Deciding requests that fire a journey."""

from collections.abc import Sequence
from typing import override

from sendtrail.domain.access.keys import ApiKey
from sendtrail.domain.journeys import store as journeys
from sendtrail.domain.journeys.journey import Journey
from sendtrail.domain.journeys.library import Library
from sendtrail.domain.journeys.store import Triggers
from sendtrail.domain.routing.rules import Rules
from sendtrail.domain.sending.messages import NewMessage
from sendtrail.domain.sending.sends import Send
from sendtrail.domain.suppressions.store import Suppressed
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.errors import RefusedError
from sendtrail.infra.database import Database, database_time
from sendtrail_sender.composing import Composer
from sendtrail_sender.deciding import Answer, Decider, Draft, Submission, answer_of
from sendtrail_sender.render_queue import RenderJob
from sendtrail_sender.request import SendRequest, read_request

_CONFLICT = "This idempotency_key was already used with a different payload."
_MOST_RENDERED_BYTES = 32 * 1024 * 1024


class Intake(Decider[SendRequest]):
    _triggers, _library = Triggers([]), Library()

    @override
    def _reload(self, db: Database) -> None:
        super()._reload(db)
        self._triggers = Triggers(journeys.stored_journeys(db).values())
        self._library = Library.read(db, ALL_TENANTS)

    @override
    def _read(self, given: Submission, key: ApiKey) -> SendRequest:
        return read_request(given.body, given.header_key, key, self._tenant_tag)

    @override
    def _draft(
        self,
        db: Database,
        rules: Rules,
        requests: dict[int, SendRequest],
        submissions: Sequence[Submission],
    ) -> dict[int, Draft | Answer]:
        composer = Composer(rules.tenancy, self._library, self._domain_book(db), database_time(db))
        suppressed = Suppressed(
            db, [(r.key.mode, r.tenant, r.recipients) for r in requests.values()]
        )
        drafts: dict[int, Draft | Answer] = dict.fromkeys(requests)
        room = _MOST_RENDERED_BYTES
        for number, request in requests.items():
            if room < 0:
                break
            try:
                journey = self._journey_for(request)
                rendered = submissions[number].rendered
                reasons = suppressed.among(request.key.mode, request.tenant, request.recipients)
                composed = composer.compose(request, journey, reasons, rendered)
            except RefusedError as refusal:
                drafts[number] = refusal.detached()
                continue
            if isinstance(composed, RenderJob):
                drafts[number] = composed
                continue
            room -= sum(len(message.email) + len(message.variables) for message in composed)
            status = "suppressed" if composed[0].state == "suppressed" else "queued"
            send = Send(request.fingerprint, status, [message.id for message in composed])
            drafts[number] = Draft(send, composed)
        return drafts

    @override
    def _store(self, db: Database, accepted: list[NewMessage]) -> None:
        super()._store(db, accepted)
        journeys.note_messages(db, {m.journey_id for m in accepted if m.mode == "test"})

    @override
    def _repeat(self, request: SendRequest, first: Send) -> Answer:
        if first.fingerprint in (request.fingerprint, request.literal_fingerprint):
            return answer_of(first, is_repeat=True)
        if isinstance(request.to, RefusedError):
            return request.to
        return RefusedError("idempotency_conflict", _CONFLICT)

    def _journey_for(self, request: SendRequest) -> Journey:
        """Refuse here what only a new key is refused for."""
        if isinstance(request.to, RefusedError):
            raise request.to.detached()
        self._check_addressees(request.key, request.tenant, request.recipients)
        is_live = request.key.mode == "live"
        return self._triggers.find(request.trigger_key, request.tenant, is_live=is_live)
