"""Deciding requests to send, many in one transaction."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sendtrail.domain.access import keys
from sendtrail.domain.addresses.mailboxes import REFUSED_DOMAINS, domain_of
from sendtrail.domain.journeys import store as journeys
from sendtrail.domain.journeys.journey import Journey
from sendtrail.domain.journeys.library import Library
from sendtrail.domain.journeys.store import Triggers
from sendtrail.domain.routing import merges
from sendtrail.domain.routing.rules import RuleBook
from sendtrail.domain.sending import messages, restoring
from sendtrail.domain.sending.domains import DomainBook
from sendtrail.domain.sending.messages import NewMessage
from sendtrail.domain.sending.sends import Identity, Send, claim_sends, find_sends
from sendtrail.domain.suppressions import store as suppressions
from sendtrail.domain.suppressions.store import own_suppressions
from sendtrail.domain.tenants import store as tenants
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.errors import RefusedError
from sendtrail.infra.database import Database, database_time, transaction
from sendtrail.infra.settings import Settings
from sendtrail_sender.composing import Composer, Rendered
from sendtrail_sender.render_queue import RenderJob
from sendtrail_sender.request import SendRequest, read_request

# A request that got a RenderJob, or None for want of room, is undecided and must be given again.
Answer = dict[str, Any] | RefusedError | RenderJob | None

_CONFLICT = "This idempotency_key was already used with a different payload."
_MOST_RENDERED_BYTES = 32 * 1024 * 1024


class Submission(NamedTuple):
    key_digest: bytes
    body: bytes
    header_key: str | None
    rendered: Rendered | None = None


class Intake:
    def __init__(self, settings: Settings, on_unverified_domain: Callable[[], None]) -> None:
        self._tenant_tag = settings.tenant_tag
        self._rule_book = RuleBook(settings.tenant_tag)
        self._on_unverified_domain = on_unverified_domain
        self._refused_domains = REFUSED_DOMAINS if settings.calls_real_resend else ()
        self._version = 0  # of the rules that the next three belong to
        self._triggers, self._library = Triggers([]), Library()
        self._removed_tenants = set[str]()

    def decide(self, db: Database, submissions: Sequence[Submission]) -> list[Answer]:
        """Return each one's answer, once all that it promises is committed."""
        with transaction(db, durable=True):
            known_keys = keys.find_keys(db, (given.key_digest for given in submissions))
            read = [self._read(given, known_keys) for given in submissions]
            requests = {n: r for n, r in enumerate(read) if isinstance(r, SendRequest)}
            asked = {i for r in requests.values() for i in (r.identity, r.literal_identity)}
            is_catching_up = restoring.is_catching_up(db)
            sends = find_sends(db, asked)
            new = {n: request for n, request in requests.items() if not _first(request, sends)}
            firsts: dict[int, Answer] = {
                number: RefusedError("unavailable", restoring.CATCHING_UP)
                for number, request in new.items()
                if is_catching_up and request.key.mode == "live"
            }
            if new := {n: request for n, request in new.items() if n not in firsts}:
                firsts |= self._accept(db, new, submissions, sends)
        return [
            request
            if isinstance(request, RefusedError)
            else firsts[number]
            if number in firsts
            else _repeat(request, sends)
            for number, request in enumerate(read)
        ]

    def _read(
        self, given: Submission, known_keys: dict[bytes, keys.ApiKey]
    ) -> SendRequest | RefusedError:
        try:
            key = keys.authorise(known_keys.get(given.key_digest), "email:send")
            return read_request(given.body, given.header_key, key, self._tenant_tag)
        except RefusedError as refusal:
            return refusal.detached()

    def _accept(
        self,
        db: Database,
        requests: dict[int, SendRequest],
        submissions: Sequence[Submission],
        sends: dict[Identity, Send],
    ) -> dict[int, Answer]:
        """Answer the requests that are refused, or the first with their key. Add to `sends`."""
        rules = self._rule_book.current(db)
        if self._version != rules.version:
            self._triggers = Triggers(journeys.stored_journeys(db).values())
            self._library = Library.read(db, ALL_TENANTS)
            removed = {t.name for t in tenants.find(db).values() if t.removed}
            merged = {name for name, target in merges.targets(db).items() if target in removed}
            self._removed_tenants = removed | merged
            self._version = rules.version
        domains = DomainBook(db, self._on_unverified_domain)
        composer = Composer(rules.tenancy, self._library, domains, database_time(db))
        suppressed = _suppressed(db, requests)

        answers: dict[int, Answer] = {}
        drafts: dict[Identity, tuple[int, list[NewMessage]]] = {}
        room = _MOST_RENDERED_BYTES
        for number, request in requests.items():
            if request.identity in drafts:
                continue
            if room < 0:
                answers[number] = None
                continue
            try:
                journey = self._journey_for(request)
                rendered = submissions[number].rendered
                composed = composer.compose(request, journey, suppressed[number], rendered)
            except RefusedError as refusal:
                answers[number] = refusal.detached()
                continue
            if isinstance(composed, RenderJob):
                answers[number] = composed
                continue
            room -= sum(len(message.email) + len(message.variables) for message in composed)
            status = "suppressed" if composed[0].state == "suppressed" else "queued"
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

    def _journey_for(self, request: SendRequest) -> Journey:
        """Refuse here what only a new key is refused for."""
        is_live = request.key.mode == "live"
        if isinstance(request.to, RefusedError):
            raise request.to.detached()
        for recipient in request.recipients if is_live else ():
            if (domain := domain_of(recipient)) in self._refused_domains:
                message = (
                    f"Resend sends nothing to {domain}. For a trial, use delivered@resend.dev."
                )
                raise RefusedError("invalid_recipient", message)
        # Removing a tenant waits for the rules lock that we hold, so no send slips in after it.
        if request.tenant in self._removed_tenants:
            raise RefusedError("tenant_removed", f"The tenant {request.tenant} was removed.")
        return self._triggers.find(request.trigger_key, request.tenant, is_live=is_live)


def _suppressed(db: Database, requests: dict[int, SendRequest]) -> dict[int, dict[str, str]]:
    """Return for each request the addresses that are to be left out, with the reasons."""
    reasons = suppressions.reasons_for(db, [to for r in requests.values() for to in r.recipients])
    tests = [r for r in requests.values() if r.key.mode == "test"]
    own = own_suppressions(
        db, {(to, r.tenant) for r in tests for to in r.recipients if to in reasons}
    )
    return {
        number: {
            to: reasons[to]
            for to in request.recipients
            if to in reasons and (request.key.mode == "live" or (to, request.tenant) in own)
        }
        for number, request in requests.items()
    }


def _first(request: SendRequest, sends: dict[Identity, Send]) -> Send | None:
    return sends.get(request.literal_identity) or sends.get(request.identity)


def _repeat(request: SendRequest, sends: dict[Identity, Send]) -> Answer:
    first = _first(request, sends)
    assert first
    if first.fingerprint not in (request.fingerprint, request.literal_fingerprint):
        if isinstance(request.to, RefusedError):
            return request.to
        return RefusedError("idempotency_conflict", _CONFLICT)
    return {
        "status": "duplicate",
        "message_ids": first.message_ids,
        "original_status": first.status,
    }
