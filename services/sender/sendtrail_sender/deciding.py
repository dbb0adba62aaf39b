"""Deciding requests to send, many in one transaction. Both send APIs share all of this."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from sendtrail.domain.access import keys
from sendtrail.domain.addresses.mailboxes import REFUSED_DOMAINS
from sendtrail.domain.routing import merges
from sendtrail.domain.routing.rules import RuleBook, Rules
from sendtrail.domain.sending import messages, restoring
from sendtrail.domain.sending.domains import DomainBook
from sendtrail.domain.sending.messages import NewMessage
from sendtrail.domain.sending.sends import Identity, Send, claim_sends, find_sends
from sendtrail.domain.tenants import store as tenants
from sendtrail.errors import RefusedError
from sendtrail.infra.database import Database, transaction
from sendtrail.infra.settings import Settings
from sendtrail_sender.composing import Rendered
from sendtrail_sender.render_queue import RenderJob

# A request that got a RenderJob, or None for want of room, is undecided and must be given again.
Answer = dict[str, Any] | RefusedError | RenderJob | None


class Submission(NamedTuple):
    key_digest: bytes
    body: bytes | memoryview
    header_key: str | None
    rendered: Rendered | None = None
    batch_validation: str | None = None  # set for a batch of emails


class Draft(NamedTuple):
    send: Send
    messages: list[NewMessage]


class Keyed(Protocol):
    @property
    def key(self) -> keys.ApiKey: ...

    @property
    def identities(self) -> Sequence[Identity]:
        """What its idempotency key may be stored under, if it has one. A new one takes the last."""


class Decider[Request: Keyed](ABC):
    """It keeps what it has read of the rules, so one thread at a time may use it."""

    def __init__(self, settings: Settings, on_unverified_domain: Callable[[], None]) -> None:
        self._tenant_tag = settings.tenant_tag
        self._rule_book = RuleBook(settings.tenant_tag)
        self._on_unverified_domain = on_unverified_domain
        self._refused_domains = REFUSED_DOMAINS if settings.calls_real_resend else ()
        self._version = 0  # of the rules that `_reload` last saw
        self._removed_tenants = set[str]()

    @abstractmethod
    def _read(self, given: Submission, key: keys.ApiKey) -> Request:
        """Refuse here only what no earlier request with the same key can have been."""

    @abstractmethod
    def _draft(
        self,
        db: Database,
        rules: Rules,
        requests: dict[int, Request],
        submissions: Sequence[Submission],
    ) -> dict[int, Draft | Answer]:
        """Make the messages of requests whose keys are new, or say why not."""

    @abstractmethod
    def _repeat(self, request: Request, first: Send) -> Answer:
        """Answer a request whose key was used before."""

    def _store(self, db: Database, accepted: list[NewMessage]) -> None:
        messages.add(db, accepted)

    def _reload(self, db: Database) -> None:
        removed = {tenant.name for tenant in tenants.find(db).values() if tenant.removed}
        merged = {name for name, target in merges.targets(db).items() if target in removed}
        self._removed_tenants = removed | merged

    def decide(self, db: Database, submissions: Sequence[Submission]) -> list[Answer]:
        """Return each one's answer, once all that it promises is committed."""
        answers: dict[int, Answer] = {}
        requests: dict[int, Request] = {}
        with transaction(db, durable=True):
            known_keys = keys.find_keys(db, (given.key_digest for given in submissions))
            for number, given in enumerate(submissions):
                try:
                    key = keys.authorise(known_keys.get(given.key_digest), "email:send")
                    requests[number] = self._read(given, key)
                except RefusedError as refusal:
                    answers[number] = refusal.detached()
            is_catching_up = restoring.is_catching_up(db)
            sends = find_sends(db, {i for request in requests.values() for i in request.identities})
            new = {n: request for n, request in requests.items() if not _first(request, sends)}
            if is_catching_up:
                live = [number for number, request in new.items() if request.key.mode == "live"]
                answers |= dict.fromkeys(live, RefusedError("unavailable", restoring.CATCHING_UP))
            if new := {n: request for n, request in new.items() if n not in answers}:
                answers |= self._accept(db, new, submissions, sends)
        for number, request in requests.items():
            if number not in answers and (first := _first(request, sends)):
                answers[number] = self._repeat(request, first)
        return [answers[number] for number in range(len(submissions))]

    def _accept(
        self,
        db: Database,
        requests: dict[int, Request],
        submissions: Sequence[Submission],
        sends: dict[Identity, Send],
    ) -> dict[int, Answer]:
        """Answer the requests that are refused, or the first with their key. Add to `sends`."""
        rules = self._rule_book.current(db)
        if self._version != rules.version:
            self._reload(db)
            self._version = rules.version
        answers: dict[int, Answer] = {}
        drafts: dict[int, Draft] = {}
        claims: dict[Identity, int] = {}
        for number, drafted in self._draft(db, rules, requests, submissions).items():
            identities = requests[number].identities
            if identities and identities[-1] in claims:
                continue
            if not isinstance(drafted, Draft):
                answers[number] = drafted
                continue
            drafts[number] = drafted
            if identities and drafted.messages:
                claims[identities[-1]], sends[identities[-1]] = number, drafted.send

        lost = claims.keys() - claim_sends(db, {identity: sends[identity] for identity in claims})
        sends |= find_sends(db, lost)
        for identity in lost:
            del drafts[claims[identity]]
        if accepted := [message for draft in drafts.values() for message in draft.messages]:
            self._store(db, accepted)
        return answers | {number: answer_of(draft.send) for number, draft in drafts.items()}

    def _domain_book(self, db: Database) -> DomainBook:
        return DomainBook(db, self._on_unverified_domain)

    def _check_addressees(self, key: keys.ApiKey, tenant: str | None, to: Sequence[str]) -> None:
        for address in to if key.mode == "live" else ():
            if (domain := address.rpartition("@")[2]) in self._refused_domains:
                text = f"Resend sends nothing to {domain}. For a trial, use delivered@resend.dev."
                raise RefusedError("invalid_recipient", text)
        # Removing a tenant waits for the rules lock that we hold, so no send slips in after it.
        if tenant in self._removed_tenants:
            raise RefusedError("tenant_removed", f"The tenant {tenant} was removed.")


def answer_of(send: Send, *, is_repeat: bool = False) -> dict[str, Any]:
    answer: dict[str, Any] = {"status": send.status, "message_ids": send.message_ids}
    if is_repeat:
        answer |= {"status": "duplicate", "original_status": send.status}
    if send.rejections:
        answer["rejections"] = send.rejections
    return answer


def _first(request: Keyed, sends: dict[Identity, Send]) -> Send | None:
    return next(filter(None, map(sends.get, request.identities)), None)
