"""What the send API has accepted: looking it up, canceling it, and settling what is unknown."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Literal

from pydantic import Field

from sendtrail.domain.access import keys
from sendtrail.domain.access.keys import KeyMode
from sendtrail.domain.access.scopes import Scope
from sendtrail.domain.addresses.searching import read_search
from sendtrail.domain.sending import log, queries
from sendtrail.domain.sending.log import Resolution
from sendtrail.domain.sending.messages import WAITING
from sendtrail.domain.sending.queries import Filter, Message, MessageDetail
from sendtrail.domain.sending.states import State
from sendtrail.domain.suppressions.store import own_suppressions
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.errors import RefusedError
from sendtrail.infra.database import Database
from sendtrail.operations.caller import Caller, Context, no_such
from sendtrail.operations.masking import mask
from sendtrail.operations.operation import Request, Time, change, query
from sendtrail.operations.paging import Page, PageRequest, Total

_MOST_COUNTED = 10_000
_Text = Annotated[str, Field(min_length=1, max_length=1000)]


class _Filters(Request):
    ids: list[_Text] | None = Field(None, min_length=1, max_length=100_000)
    tenant: _Text | None = None
    journey: _Text | None = None
    """A journey's id."""
    to: _Text | None = None
    idempotency_key: _Text | None = None
    mode: KeyMode | None = None
    """An API key reaches only the messages of its own mode."""
    since: Time | None = None
    """Requested at or after."""
    until: Time | None = None
    """Requested before."""


class CountMessages(_Filters):
    state: State | None = None
    search: _Text | None = None
    """A recipient's address, its start or its domain."""


class ListMessages(CountMessages, PageRequest):
    pass


class _Selection(_Filters):
    all: bool = False
    """Needed to act with no filter, or on an idempotency key that several tenants have used."""


class CancelMessages(_Selection):
    state: Literal["queued", "held"] | None = None


class ResolveMessages(_Selection):
    resolution: Resolution
    """What became of them. `resend` risks a second email."""


class MessageId(Request):
    id: _Text


class ResolveMessage(MessageId):
    resolution: Resolution
    """What became of it. `resend` risks a second email."""


@dataclass(frozen=True)
class MessageCount:
    count: int


@dataclass(frozen=True)
class MessagesCanceled:
    matching: int  # that were queued or held
    changed: int

    def summary(self) -> str:
        return f"Canceled {self.changed:,} of {self.matching:,} queued or held messages."


@dataclass(frozen=True)
class MessagesResolved:
    matching: int  # that were unknown
    changed: int
    resolution: Resolution
    not_resent: str | None  # why some stay unknown

    def summary(self) -> str:
        return (
            f"Resolved {self.changed:,} of {self.matching:,} unknown messages as {self.resolution}."
        )


@dataclass(frozen=True)
class MessageChange:
    message: Message

    def summary(self) -> str:
        message = self.message
        if message.state == "canceled":
            return f"Canceled {message.id}."
        return f"Resolved {message.id}, which is now {message.state}."


@query("messages:read", for_tenants=True)
def list_messages(context: Context, request: ListMessages) -> Page[Message]:
    """List messages with their outcomes, the newest first."""
    chosen = replace(_searched(context, request), before=request.last_key(str))
    page = request.page(partial(queries.list_messages, context.db, chosen=chosen), lambda m: m.id)
    return replace(page, data=as_seen(context.db, context.caller, page.data))


@query("messages:read", for_tenants=True)
def count_messages(context: Context, request: CountMessages) -> MessageCount:
    """Count the messages that match."""
    return MessageCount(queries.count_messages(context.db, _searched(context, request)))


@query("messages:read", for_tenants=True)
def total_messages(context: Context, request: CountMessages) -> Total:
    """Count only as far as a page can wait for."""
    count = queries.count_messages(context.db, _searched(context, request), _MOST_COUNTED)
    return Total(count, more=count == _MOST_COUNTED)


@query("messages:read", for_tenants=True)
def get_message(context: Context, request: MessageId) -> MessageDetail:
    """Return a message with its outcome and its events. Only a test key gets the contents."""
    return _detail(context.db, context.caller, request.id)


def message_for_key(db: Database, key_digest: bytes, message_id: str) -> MessageDetail:
    """The send API's own way to a message, which needs only the scope `email:read`."""
    caller = caller_with_key(db, key_digest, "email:read")
    return _detail(db, caller, message_id if message_id.isprintable() else "")


def caller_with_key(db: Database, key_digest: bytes, scope: Scope) -> Caller:
    key = keys.authorise(keys.find_keys(db, [key_digest]).get(key_digest), scope)
    return Caller(key.id, key.scopes, key.tenant or ALL_TENANTS, key.mode)


@change("messages:write", "Cancel messages", for_tenants=True)
def cancel_messages(context: Context, request: CancelMessages) -> MessagesCanceled:
    """End the queued and held messages that match, so that they are never sent."""
    ids = _select(context, request, (request.state,) if request.state else WAITING)
    return MessagesCanceled(len(ids), log.cancel_messages(context.db, ids))


@change("messages:write", "Cancel a message", for_tenants=True)
def cancel_message(context: Context, request: MessageId) -> MessageChange:
    """End a queued or held message, so that it is never sent."""
    changed = log.cancel_messages(context.db, [_find(context, request.id).id])
    message = _find(context, request.id)
    if not changed:
        raise RefusedError("conflict", f"The message is {message.state}, not queued or held.")
    return MessageChange(message)


@change("messages:write", "Resolve messages", for_tenants=True)
def resolve_messages(context: Context, request: ResolveMessages) -> MessagesResolved:
    """Settle the matching messages of which it is unknown whether they were sent."""
    ids = _select(context, request, ("unknown",))
    changed, not_resent = log.resolve_messages(context.db, ids, request.resolution)
    return MessagesResolved(len(ids), changed, request.resolution, not_resent)


@change("messages:write", "Resolve a message", for_tenants=True)
def resolve_message(context: Context, request: ResolveMessage) -> MessageChange:
    """Settle a message of which it is unknown whether it was sent."""
    if (state := _find(context, request.id).state) != "unknown":
        raise RefusedError("conflict", f"The message is {state}, not unknown.")
    changed, not_resent = log.resolve_messages(context.db, [request.id], request.resolution)
    if not changed:
        raise RefusedError("conflict", not_resent or "The message is no longer unknown.")
    return MessageChange(_find(context, request.id))


def _filter(context: Context, request: _Filters, state: State | None) -> Filter:
    caller = context.caller
    if caller.mode and request.mode not in (None, caller.mode):
        message = f"A {caller.mode} key reaches only {caller.mode} messages."
        raise RefusedError("forbidden", message, field="mode")
    return Filter(
        *(caller.narrow(request.tenant), request.ids, state, request.journey, request.to),
        *(request.idempotency_key, caller.mode or request.mode, request.since, request.until),
    )


def _searched(context: Context, request: CountMessages) -> Filter:
    addresses = read_search(request.search) if request.search else None
    return replace(_filter(context, request, request.state), addresses=addresses)


def _select(context: Context, request: _Selection, states: tuple[State, ...]) -> list[str]:
    if not (request.all or request.model_dump(exclude={"all", "resolution"}, exclude_none=True)):
        raise RefusedError("invalid_request", "Give `ids` or a filter, or set `all` to mean all.")
    found: dict[str, str | None] = {}
    for state in states:
        found |= queries.tenants_by_id(context.db, _filter(context, request, state))
    if request.idempotency_key and not request.all and len(set(found.values())) > 1:
        message = "Several tenants have such messages with this idempotency key. Give `tenant`."
        raise RefusedError("conflict", message, field="tenant")
    return list(found)


def _find(context: Context, message_id: str) -> Message:
    caller = context.caller
    chosen = Filter(caller.reach, [message_id], mode=caller.mode)
    for message in as_seen(context.db, caller, list(queries.list_messages(context.db, 1, chosen))):
        return message
    raise no_such("message", message_id)


def _detail(db: Database, caller: Caller, message_id: str) -> MessageDetail:
    if not (
        found := queries.find_message(db, Filter(caller.reach, [message_id], mode=caller.mode))
    ):
        raise no_such("message", message_id)
    return as_seen_in_detail(db, caller, found)


def as_seen_in_detail(db: Database, caller: Caller, found: MessageDetail) -> MessageDetail:
    [message] = as_seen(db, caller, [found])
    # A live one may hold a reset link, which is not for every holder of a reading key.
    if caller.masked or caller.mode == "live":
        return replace(message, email=None, variables=None)
    return replace(message, variables=None) if caller.mode else message


def as_seen[M: Message](db: Database, caller: Caller, messages: list[M]) -> list[M]:
    """Leave out what the caller may not see."""

    def seen(message: M) -> M:
        if caller.masked:
            # A key is often made of the reset token, and a bounce can quote the subject or a link.
            bounce = message.bounce and replace(
                message.bounce, message=mask(message.bounce.message)
            )
            message = replace(message, idempotency_key=mask(message.idempotency_key) or "")
            return replace(message, bounce=bounce)
        # Version 0.1.0 stored the reason of any tenant's suppression with a test message.
        if (caller.mode, message.state) == ("test", "suppressed") and not own_suppressions(
            db, [(message.recipient, message.tenant)]
        ):
            return replace(message, reason=None)
        return message

    return list(map(seen, messages))
