"""Finding what a person has typed, and the events that go with it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import Field

from sendtrail.domain.addresses.searching import AddressSearch, read_search, trimmed
from sendtrail.domain.archive import recipients
from sendtrail.domain.archive.queries import Filter, list_events
from sendtrail.domain.sending import queries as log
from sendtrail.domain.suppressions.store import select_suppressions
from sendtrail.errors import RefusedError
from sendtrail.infra.database import Row
from sendtrail.infra.text import storable
from sendtrail.operations.caller import Context
from sendtrail.operations.messages import as_seen
from sendtrail.operations.operation import Request, query
from sendtrail.operations.paging import Page, PageRequest, cursor_of

_MOST_MESSAGES = 100
_MOST_ADDRESSES = 50
Name = Annotated[str, Field(max_length=1000)]


class Search(Request):
    q: Name
    """An address, its start or its domain; an email, event or message id; or an idempotency key."""


class ListAddresses(PageRequest):
    q: Name
    """An address, its start or its domain."""


@dataclass(frozen=True)
class Hit:
    kind: Literal["address", "email", "event", "message"]
    id: str
    email_id: str | None = None
    message: log.Message | None = None


@dataclass(frozen=True)
class Hits:
    hits: list[Hit]
    next: str | None  # If more addresses match, `GET /addresses` goes on from this cursor.


@dataclass(frozen=True)
class KnownAddress:
    address: str


@query("events:read", for_tenants=True)
def search(context: Context, request: Search) -> Hits:
    """Say what a text names. A whole address that begins no other is a hit even without mail."""
    named, typed = _named_by(context, request.q), read_search(request.q)
    addresses = _addresses(context, _MOST_ADDRESSES + 1, typed)
    if typed.address and (typed.address in addresses or not addresses):
        addresses = [typed.address]
    hits = [Hit("address", address) for address in addresses[:_MOST_ADDRESSES]]
    return Hits([*hits, *named], cursor_of(hits[-1].id) if len(addresses) > len(hits) else None)


@query("events:read", for_tenants=True)
def list_addresses(context: Context, request: ListAddresses) -> Page[KnownAddress]:
    """List in order the matching addresses that have an event, a message or a suppression."""
    typed, after = read_search(request.q), request.last_key(str) or ""
    return request.page(
        lambda most: map(KnownAddress, _addresses(context, most, typed, after)),
        lambda known: known.address,
    )


def narrowed_to(context: Context, chosen: Filter, text: str) -> Filter:
    """Add to a filter whatever the text names."""
    hits, typed = _named_by(context, text), read_search(text)
    for hit in hits:
        if hit.kind == "event":
            return replace(chosen, event_id=hit.id)
    if hits or not (typed.start or typed.domain):
        ids = [hit.email_id for hit in hits if hit.email_id]
        return replace(chosen, email_ids=[id_ for id_ in ids if id_ in (chosen.email_ids or [id_])])
    whole = Filter(chosen.reach, address=typed.address)
    if typed.address and not chosen.address and any(_first_event(context, whole)):
        return replace(chosen, address=typed.address)
    event_ids = recipients.few_events(context.db, chosen.reach, typed)
    return replace(chosen, event_ids=event_ids, addresses=typed if event_ids is None else None)


def _named_by(context: Context, text: str) -> list[Hit]:
    """A key may really end in a full stop, so the text is tried as it is before it is trimmed."""
    for name in filter(None, dict.fromkeys([text.strip(), trimmed(text)])):
        if hits := _with_id(context, storable(name, 500)):
            return hits
    return []


def _with_id(context: Context, text: str) -> list[Hit]:
    db, caller = context.db, context.caller
    sent = log.Filter(caller.reach, mode=caller.mode)
    filters = replace(sent, ids=[text]), replace(sent, idempotency_key=text)
    found = [m for chosen in filters for m in log.list_messages(db, _MOST_MESSAGES, chosen)]
    hits = [Hit("message", m.id, m.email_id, m) for m in as_seen(db, caller, found)]
    for event in _first_event(context, Filter(caller.reach, event_id=text)):
        hits.append(Hit("event", text, event["email_id"]))
    for email_id in dict.fromkeys([text, text.lower()]):
        events = _first_event(context, Filter(caller.reach, email_ids=[email_id]))
        if events or any(log.list_messages(db, 1, replace(sent, email_id=email_id))):
            hits.append(Hit("email", email_id, email_id))
    return hits


def _first_event(context: Context, chosen: Filter) -> list[Row]:
    return list_events(context.db, 1, chosen, with_bodies=False)


def _addresses(context: Context, most: int, typed: AddressSearch, after: str = "") -> list[str]:
    """Only the newest messages are read, since one that has left has events too."""
    db, caller = context.db, context.caller
    if not (typed.start or typed.domain):
        return []
    sent = log.Filter(caller.reach, mode=caller.mode, addresses=typed)
    messages = log.list_messages(db, _MOST_MESSAGES, sent)
    suppressed = select_suppressions(db, most, caller.reach, search=typed, after=after)
    found = {
        *recipients.list_addresses(db, most, caller.reach, typed, after),
        *(a for message in messages for a in message.recipients if typed.matches(a)),
        *(entry.address for entry in suppressed),
    }
    return sorted(address for address in found if address > after and "@" in address)[:most]


def parse_tags(pairs: Iterable[str]) -> dict[str, str]:
    tags = {}
    for pair in pairs:
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not (name and equals):
            message = f"{pair!r} is not a tag, such as category=receipt."
            raise RefusedError("invalid_request", message, field="tags")
        tags[storable(name)] = storable(value)
    return tags
