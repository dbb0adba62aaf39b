"""Finding what a person has typed, and the events that go with it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import Field

from sendtrail.domain.addresses.normalizing import normal_address
from sendtrail.domain.archive.queries import Filter, list_events
from sendtrail.domain.sending import queries as log
from sendtrail.errors import RefusedError
from sendtrail.infra.text import storable
from sendtrail.operations.caller import Context
from sendtrail.operations.messages import as_seen
from sendtrail.operations.operation import Request, query

_MOST_MESSAGES = 100
Name = Annotated[str, Field(max_length=1000)]


class Search(Request):
    q: Name
    """An address, an email, event or message id, or an idempotency key."""


@dataclass(frozen=True)
class Hit:
    kind: Literal["address", "email", "event", "message"]
    id: str
    email_id: str | None = None
    message: log.Message | None = None


@dataclass(frozen=True)
class Hits:
    hits: list[Hit]


@query("events:read", for_tenants=True)
def search(context: Context, request: Search) -> Hits:
    """Say what a text names. An address is a hit whether or not it has had mail."""
    return Hits(_resolve(context, request.q))


def _resolve(context: Context, text: str) -> list[Hit]:
    db, caller = context.db, context.caller
    if not (text := storable(text.strip(), 500)):
        return []
    sent = log.Filter(caller.reach, mode=caller.mode)
    filters = replace(sent, ids=[text]), replace(sent, idempotency_key=text)
    found = [m for chosen in filters for m in log.list_messages(db, _MOST_MESSAGES, chosen)]
    hits = [Hit("message", m.id, m.email_id, m) for m in as_seen(db, caller, found)]
    if "@" in text:
        return [Hit("address", normal_address(text)), *hits]
    for event in list_events(db, 1, Filter(caller.reach, event_id=text), with_bodies=False):
        hits.append(Hit("event", text, event["email_id"]))
    for email_id in dict.fromkeys([text, text.lower()]):
        events = list_events(db, 1, Filter(caller.reach, email_ids=[email_id]), with_bodies=False)
        if events or any(log.list_messages(db, 1, replace(sent, email_id=email_id))):
            hits.append(Hit("email", email_id, email_id))
    return hits


def narrowed_to(context: Context, chosen: Filter, text: str) -> Filter:
    """Add to a filter whatever the text names."""
    hits = _resolve(context, text)
    for hit in hits:
        # With other hits, an address is an idempotency key too.
        if hit.kind == "address" and len(hits) == 1 and chosen.address in (None, hit.id):
            return replace(chosen, address=hit.id)
        if hit.kind == "event":
            return replace(chosen, event_id=hit.id)
    ids = [hit.email_id for hit in hits if hit.email_id]
    return replace(chosen, email_ids=[id_ for id_ in ids if id_ in (chosen.email_ids or [id_])])


def parse_tags(pairs: Iterable[str]) -> dict[str, str]:
    tags = {}
    for pair in pairs:
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not (name and equals):
            message = f"{pair!r} is not a tag, such as category=receipt."
            raise RefusedError("invalid_request", message, field="tags")
        tags[storable(name)] = storable(value)
    return tags
