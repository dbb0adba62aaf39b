"""Deciding requests to send, many in one transaction."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sendtrail.database import Database, database_time, transaction
from sendtrail.rules import RuleBook
from sendtrail.settings import Settings
from sendtrail_sender import journeys, keys, messages, suppressions
from sendtrail_sender.composing import Composer
from sendtrail_sender.domains import DomainBook
from sendtrail_sender.journeys import Triggers
from sendtrail_sender.messages import NewMessage
from sendtrail_sender.refusals import RefusedError
from sendtrail_sender.request import SendRequest, read_request
from sendtrail_sender.sends import Identity, Send, claim_sends, find_sends

Answer = dict[str, Any] | RefusedError

_CONFLICT = "This idempotency_key was already used with a different payload."
_MOST_RENDERED_BYTES = 32 * 1024 * 1024


class Submission(NamedTuple):
    key_digest: bytes
    body: bytes
    header_key: str | None


class Intake:
    def __init__(self, settings: Settings, on_unverified_domain: Callable[[], None]) -> None:
        self._tenant_tag = settings.tenant_tag
        self._rule_book = RuleBook(settings.tenant_tag)
        self._on_unverified_domain = on_unverified_domain
        self._triggers = (0, Triggers([]))  # with the version of the rules that they belong to

    def decide(self, db: Database, submissions: Sequence[Submission]) -> list[Answer]:
        """Return each one's answer, once all that it promises is committed."""
        with transaction(db, durable=True):
            known_keys = keys.find_keys(db, (given.key_digest for given in submissions))
            read = [self._read(given, known_keys) for given in submissions]
            requests = {n: r for n, r in enumerate(read) if isinstance(r, SendRequest)}
            sends = find_sends(db, {request.identity for request in requests.values()})
            new = {n: request for n, request in requests.items() if request.identity not in sends}
            firsts = self._accept(db, new, sends) if new else {}
        return [
            request
            if isinstance(request, RefusedError)
            else firsts.get(number) or _repeat(request, sends[request.identity])
            for number, request in enumerate(read)
        ]

    def _read(
        self, given: Submission, known_keys: dict[bytes, keys.ApiKey]
    ) -> SendRequest | RefusedError:
        try:
            key = keys.authorise(known_keys.get(given.key_digest), "email:send")
            return read_request(given.body, given.header_key, key, self._tenant_tag)
        except RefusedError as refusal:
            return refusal

    def _accept(
        self, db: Database, requests: dict[int, SendRequest], sends: dict[Identity, Send]
    ) -> dict[int, Answer]:
        """Answer the requests that are refused, or the first with their key. Add to `sends`."""
        rules = self._rule_book.current(db)
        if self._triggers[0] != rules.version:
            self._triggers = rules.version, Triggers(journeys.stored_journeys(db).values())
        domains = DomainBook(db, self._on_unverified_domain)
        composer = Composer(rules.tenancy, domains, database_time(db))
        suppressed = suppressions.reasons_for(db, [r.recipient for r in requests.values()])

        answers: dict[int, Answer] = {}
        drafts: dict[Identity, tuple[int, list[NewMessage]]] = {}
        room = _MOST_RENDERED_BYTES
        for number, request in requests.items():
            if request.identity in drafts:
                continue
            try:
                if room < 0:
                    raise RefusedError("unavailable", "Too much is waiting. Try again.")
                is_live = request.key.mode == "live"
                journey = self._triggers[1].find(
                    request.trigger_key, request.tenant, is_live=is_live
                )
                composed = composer.compose(request, journey, suppressed.get(request.recipient))
            except RefusedError as refusal:
                answers[number] = refusal
                continue
            room -= sum(len(message.email) + len(message.variables) for message in composed)
            status = "suppressed" if request.recipient in suppressed else "queued"
            drafts[request.identity] = number, composed
            sends[request.identity] = Send(request.fingerprint, status, [m.id for m in composed])

        won = claim_sends(db, {identity: sends[identity] for identity in drafts})
        sends |= find_sends(db, drafts.keys() - won)
        if accepted := [message for identity in won for message in drafts[identity][1]]:
            messages.add(db, accepted)
            journeys.note_messages(db, {m.journey_id for m in accepted if m.mode == "test"})
        for identity in won:
            send = sends[identity]
            answers[drafts[identity][0]] = {"status": send.status, "message_ids": send.message_ids}
        return answers


def _repeat(request: SendRequest, first: Send) -> Answer:
    if request.fingerprint != first.fingerprint:
        return RefusedError("idempotency_conflict", _CONFLICT)
    return {
        "status": "duplicate",
        "message_ids": first.message_ids,
        "original_status": first.status,
    }
