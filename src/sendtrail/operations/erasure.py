"""Removing a person from everything that Postgres holds."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any

import msgspec
from pydantic import AfterValidator, Field

from sendtrail.domain.access import activity, answers
from sendtrail.domain.addresses.mailboxes import is_mailbox
from sendtrail.domain.addresses.normalizing import normal_address
from sendtrail.domain.archive import retention
from sendtrail.domain.archive.queries import Filter, Position
from sendtrail.domain.erasure.scanning import TableScan
from sendtrail.domain.erasure.store import note_erasure
from sendtrail.domain.events.mentions import addresses_in_json, addresses_in_text
from sendtrail.domain.gaps.store import erase_recipient
from sendtrail.domain.jobs.erasure import redact_job
from sendtrail.domain.jobs.runner import Steps, Work
from sendtrail.domain.jobs.store import Lease, Progress
from sendtrail.domain.push import attempts, queue
from sendtrail.domain.routing.rules import changing_rules
from sendtrail.domain.sending import erasure as message_log
from sendtrail.domain.sending import messages
from sendtrail.domain.sending.retention import pseudonymize_keys
from sendtrail.domain.suppressions import store as suppressions
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.errors import SendtrailError
from sendtrail.infra.database import Database
from sendtrail.infra.settings import Settings
from sendtrail.operations.caller import Context
from sendtrail.operations.jobs import JobChange, start_job
from sendtrail.operations.operation import Request, change, query
from sendtrail.operations.paging import PageRequest, cursor_of

_RESULT = (
    *("events_found", "messages_found", "events_removed", "events_redacted"),
    *("deliveries", "messages", "messages_in_flight"),
)
_PATIENCE_SECONDS = 5
_CONTENTS = TableScan("outgoing", "id", "concat(email, variables)", 1000)
_KEYS = TableScan("sends", "idempotency_key", "idempotency_key", 10_000)
_DELIVERIES = TableScan("deliveries", "email_id", "recipient", 20_000)
# Another erasure drops its address by itself, and two must not wait for each other.
_JOB_TEXT = "CASE WHEN kind <> 'erasure' THEN concat(arguments, checkpoint, result, error) END"
_JOBS = TableScan("jobs", "id", _JOB_TEXT, 20)


def _mailbox(given: str) -> str:
    if not is_mailbox(given.strip()):
        raise ValueError("it is not an email address")
    return normal_address(given)


class StartErasure(Request):
    address: Annotated[str, Field(max_length=1000), AfterValidator(_mailbox)]


class CountErasure(StartErasure):
    after: str | None = Field(None, max_length=4000)
    """The `next` of the answer before."""


@dataclass(frozen=True)
class ErasureCount:
    """What was found in one part of the archive. The parts add up."""

    events_found: int
    messages_found: int
    events_read: int  # The last part leaves out those after its last find.
    events_stored: int  # an estimate, for the whole archive
    next: str | None


@query("events:write")
def count_erasure(context: Context, request: CountErasure) -> ErasureCount:
    """Count what an erasure would find, in one part of the archive. Repeat until `next` is null."""
    db, after = context.db, PageRequest(after=request.after, limit=1).last_key(tuple[datetime, str])
    chosen = Filter(ALL_TENANTS, may_mention=request.address, after=after)
    found = retention.mentioning(db, chosen)
    return ErasureCount(
        events_found=len(found.event_ids),
        messages_found=0 if after else message_log.count_to(db, request.address),
        events_read=found.read,
        events_stored=retention.extent(db)[0],
        next=found.next and cursor_of(found.next),
    )


@change("events:write", "Erase a person")
def start_erasure(context: Context, request: StartErasure) -> JobChange:
    """Start a job that removes an address from the archive, the message log and all else, for good.

    Its progress counts the archived events that it has read.
    """
    total = retention.extent(context.db)[0]
    return start_job(context, "erasure", request.address, tenant=None, total=total)


@dataclass
class _Checkpoint:
    phase: int = 0
    after: Any = None  # where the phase goes on
    read: int = 0
    until: datetime | None = None  # What is received later was checked on its way in.


@dataclass
class _Erasure:
    """Each phase does one short step that is safe to repeat. It returns None when it is done."""

    db: Database
    address: str
    at: _Checkpoint
    counts: Counter[str] = field(default_factory=Counter)

    def phases(self) -> list[Callable[[], object]]:
        return [
            *(self._keep_out, self._messages, self._events, self._deliveries),
            *(self._contents, self._keys, self._activity, self._answers, self._jobs),
            self._attempts,
            self._again_if_mail_was_leaving,
        ]

    def _keep_out(self) -> None:
        """Once this has committed, no service stores or routes the person's past."""
        # Mail and events wait for this step, so it changes only a row or two.
        with changing_rules(self.db), messages.changing(self.db):
            note_erasure(self.db, self.address)
            suppressions.pseudonymize(self.db, self.address)
        self.at.until = retention.extent(self.db)[1]
        found = message_log.count_to(self.db, self.address)
        self.counts["messages_found"] = self.counts["messages"] + found

    def _messages(self) -> object:
        if deleted := message_log.delete_some_to(self.db, self.address):
            self.counts["messages"] += deleted
            return True
        self.counts["messages_in_flight"] = message_log.count_to(self.db, self.address)
        return None

    def _events(self) -> object:
        if not self.at.until:
            return None
        after = msgspec.convert(self.at.after, Position | None)
        chosen = Filter(ALL_TENANTS, until=self.at.until, may_mention=self.address, after=after)
        found = retention.mentioning(self.db, chosen)
        attempts.drop_responses(self.db, event_ids=found.event_ids)
        removed, redacted = retention.erase(self.db, self.address, found.event_ids)
        queue.remove_erased(self.db, found.event_ids)
        self.counts.update(
            events_found=len(found.event_ids), events_removed=removed, events_redacted=redacted
        )
        self.at.read += found.read
        return found.next

    def _deliveries(self) -> object:
        found, last = _DELIVERIES.step(self.db, self.address, self.at.after)
        if ids := [email_id for email_id, recipient in found if recipient == self.address]:
            self.counts["deliveries"] += erase_recipient(self.db, self.address, ids)
        return last

    def _contents(self) -> object:
        found, last = _CONTENTS.step(self.db, self.address, self.at.after)
        ids = [id_ for id_, contents in found if self.address in addresses_in_json(contents)]
        message_log.drop_contents(self.db, ids)
        return last

    def _keys(self) -> object:
        found, last = _KEYS.step(self.db, self.address, self.at.after)
        keys = {key for key, _ in found if self.address in addresses_in_text(key, loosely=True)}
        pseudonymize_keys(self.db, sorted(keys))
        return last

    def _activity(self) -> None:
        activity.erase_address(self.db, self.address)

    def _answers(self) -> None:
        answers.erase_address(self.db, self.address)

    def _jobs(self) -> object:
        found, last = _JOBS.step(self.db, self.address, self.at.after)
        for job_id, _ in found:
            if not redact_job(self.db, job_id, self.address):
                raise SendtrailError(
                    f"The address is erased everywhere but in the job {job_id}, which is still "
                    "running and needs it. Wait for that job to end, or cancel it."
                )
        return last

    def _attempts(self) -> object:
        found, last = attempts.RESPONSES.step(self.db, self.address, self.at.after)
        attempts.drop_responses(self.db, ids=[attempt_id for attempt_id, _ in found])
        return last

    def _again_if_mail_was_leaving(self) -> None:
        """Its batch needs the message until it is done, and its events come only after that."""
        if not self.counts["messages_in_flight"]:
            return
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while message_log.any_sending_to(self.db, self.address):
            if time.monotonic() > deadline:
                raise SendtrailError(
                    "The address is erased everywhere but in mail to it that is on its way to "
                    "Resend. That can be erased once Resend has answered."
                )
            time.sleep(0.1)
        self.at.phase = -1  # The next is the first.


def _erase(db: Database, _: Settings, held: Lease) -> Steps:
    at, total = msgspec.convert(held.checkpoint or {}, _Checkpoint), held.job.total or 0
    erasure = _Erasure(db, held.arguments, at, Counter(dict.fromkeys(_RESULT, 0) | held.job.result))
    phases = erasure.phases()
    while at.phase < len(phases):
        at.after = phases[at.phase]()
        at.phase += at.after is None
        total = max(total, at.read)
        yield Progress(total if at.phase == len(phases) else at.read, total, at, erasure.counts)


JOBS: dict[str, Work] = {"erasure": _erase}
