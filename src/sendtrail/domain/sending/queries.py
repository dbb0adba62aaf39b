"""Reading the message log."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from datetime import datetime
from typing import Any

import msgspec

from sendtrail.domain.access.keys import KeyMode
from sendtrail.domain.addresses.normalizing import normal_address
from sendtrail.domain.addresses.searching import AddressSearch
from sendtrail.domain.archive import queries as archive
from sendtrail.domain.events.model import data_in
from sendtrail.domain.sending.outcomes import OUTCOMES, most_telling
from sendtrail.domain.sending.recipients import ADDRESSED_TO, matching
from sendtrail.domain.sending.states import State
from sendtrail.domain.tenants.reach import ALL_TENANTS, Reach, tenant_of
from sendtrail.infra.database import Database, fill_in_matching, select_matching
from sendtrail.infra.encoding import as_dict
from sendtrail.infra.text import storable

# While the circuit breaker is open, the view shows queued messages as held.
_MAY_BE_HELD = """id = ANY(ARRAY(
    SELECT id FROM sendtrail.outgoing WHERE state = 'held' UNION ALL
    SELECT id FROM sendtrail.outgoing
    WHERE state = 'queued' AND due_at <= now() AND EXISTS (SELECT FROM sendtrail.stoppage)))"""


@dataclass(frozen=True)
class Bounce:
    type: str | None
    sub_type: str | None
    message: str | None


@dataclass(frozen=True)
class Message:
    id: str
    mode: KeyMode
    tenant: str | None
    idempotency_key: str
    journey_id: str | None  # None if it came through Resend's own API
    step: int
    recipient: str  # the first of `recipients`
    recipients: list[str]  # of to, cc and bcc
    left_out: list[str]  # those that were suppressed, while the others got it
    state: State
    reason: str | None
    email_id: str | None
    created_at: datetime
    due_at: datetime
    expires_at: datetime | None
    accepted_at: datetime | None
    ended_at: datetime | None
    outcome: str  # the type of its most telling event, or its state while it has none
    bounce: Bounce | None


@dataclass(frozen=True)
class MessageEvent:
    event_id: str
    type: str | None
    created_at: datetime | None


@dataclass(frozen=True)
class MessageDetail(Message):
    events: list[MessageEvent]
    email: dict[str, Any] | None  # as Resend takes it, while it is kept
    variables: dict[str, Any] | None


@dataclass(frozen=True)
class Filter:
    reach: Reach
    ids: list[str] | None = None
    state: State | None = None
    journey: str | None = None
    to: str | None = None
    idempotency_key: str | None = None
    mode: KeyMode | None = None
    since: datetime | None = None
    until: datetime | None = None
    email_id: str | None = None
    before: str | None = None  # the last id of the page before
    addresses: AddressSearch | None = None

    def conditions(self) -> dict[str, object]:
        key, state = self.idempotency_key, self.state
        return {
            "id = ANY(%s)": self.ids,
            "state = %s": state,
            # The view derives the state, so an index can serve only the stored one.
            "id IN (SELECT id FROM sendtrail.outgoing WHERE state = %s)": (
                None if state in (None, "held", "sent", "recorded") else state
            ),
            _MAY_BE_HELD: () if state == "held" else None,
            "email_id = %s": self.email_id,
            "id < %s": self.before,
            "tenant = %s": tenant_of(self.reach),
            "journey_id = %s": self.journey,
            ADDRESSED_TO: (normal_address(self.to),) * 2 if self.to else None,
            "id = ANY(ARRAY(SELECT unnest(message_ids) FROM sendtrail.sends "
            "WHERE idempotency_key IN (%s, sendtrail.key_digest("
            "(SELECT key FROM sendtrail.erasure_key), %s))))": None if key is None else (key, key),
            **dict([matching(self.addresses)] if self.addresses else []),
            "mode = %s": self.mode,
            "created_at >= %s": self.since,
            "created_at < %s": self.until,
        }


_COLUMNS = ", ".join(f.name for f in fields(Message) if f.name not in ("outcome", "bounce"))
_OF_ANY_TENANT = "SELECT * FROM sendtrail.messages WHERE {matching}"
# The view derives the tenant, so no index can serve it. A tenant's messages are among those that
# name it, and those that name none and come from a domain that it has owned. The default tenant's
# can be from any domain but one that has had an owner since before its first such message.
_OF_ONE_TENANT = """
    WITH RECURSIVE senders (sender, began_at) AS (
        SELECT '@' COLLATE "C", now() WHERE %s IN (SELECT tenant FROM sendtrail.default_tenants)
        UNION ALL
        SELECT next.* FROM senders, LATERAL (
            SELECT coalesce(tenant, '@' || domain), created_at
            FROM sendtrail.outgoing
            WHERE coalesce(tenant, '@' || domain) > sender AND coalesce(tenant, '@' || domain) < 'A'
            ORDER BY 1, mode, id LIMIT 1) AS next)
    SELECT found.* FROM (
        SELECT %s::text UNION SELECT '@' || domain FROM sendtrail.domains WHERE tenant = %s
        UNION SELECT sender FROM senders WHERE NOT EXISTS (
            SELECT FROM sendtrail.domains
            WHERE domain = substr(sender, 2) AND since <= began_at AND until IS NULL)
    ) AS owners (owner), unnest(%s::text[]) AS modes (wanted), LATERAL (
        SELECT message.* FROM (
            SELECT id AS own_id FROM sendtrail.outgoing
            WHERE coalesce(tenant, '@' || domain) = owner COLLATE "C" AND mode = wanted
              AND {matching}
        ) AS own, LATERAL (SELECT * FROM sendtrail.messages WHERE id = own_id LIMIT 1) AS message
        WHERE tenant = %s AND state = coalesce(%s, state) ORDER BY own_id DESC LIMIT %s) AS found
"""


def _source(chosen: Filter, limit: int | None) -> tuple[str, list[object]]:
    """Return a query for the messages that match, and its values."""
    is_look_up = any((chosen.ids, chosen.to, chosen.idempotency_key, chosen.email_id))
    if chosen.reach is ALL_TENANTS or is_look_up or chosen.state == "held":
        query, values = fill_in_matching(_OF_ANY_TENANT, chosen.conditions())
        return query.as_string(), values
    tenant, modes = chosen.reach, [chosen.mode] if chosen.mode else ["live", "test"]
    query, values = fill_in_matching(
        _OF_ONE_TENANT, replace(chosen, reach=ALL_TENANTS).conditions()
    )
    return query.as_string(), [tenant, tenant, tenant, modes, *values, tenant, chosen.state, limit]


def _fetch(db: Database, query: str, values: list[object]) -> list[tuple[Any, ...]]:
    # Not `transaction`: the view scans a table of one row, and the penalty that a service puts on
    # any scan would drown the difference between a good plan and a bad one.
    with db.transaction():
        db.execute("SET LOCAL jit = off")
        return db.execute(query, values).fetchall()


def list_messages(db: Database, limit: int | None, chosen: Filter) -> Iterator[Message]:
    """Yield messages without their contents, the newest first."""
    source, values = _source(chosen, limit)
    query = f"""
        SELECT {_COLUMNS},
            (SELECT type FROM sendtrail.events WHERE email_id = page.email_id
             ORDER BY array_position(%s::text[], type) DESC NULLS LAST LIMIT 1),
            (SELECT CASE WHEN type = 'email.bounced' THEN body END
             FROM sendtrail.events WHERE email_id = page.email_id
             ORDER BY type = 'email.bounced' DESC NULLS LAST, created_at DESC LIMIT 1)
        FROM (SELECT * FROM ({source}) AS found ORDER BY id DESC LIMIT %s) AS page ORDER BY id DESC
    """
    for *columns, event_type, body in _fetch(db, query, [OUTCOMES, *values, limit]):
        message = Message(*columns, event_type, _bounce_in(body))  # type: ignore[call-arg]
        if message.bounce and message.bounce.type != "Permanent":  # It may have arrived after all.
            of_email = archive.Filter(ALL_TENANTS, email_ids=[message.email_id or ""])
            outcome = most_telling(archive.list_events(db, None, of_email))["type"]
            message = replace(message, outcome=outcome)
        yield message if event_type in OUTCOMES else replace(message, outcome=message.state)


def count_messages(db: Database, chosen: Filter, most: int | None = None) -> int:
    source, values = _source(chosen, most)
    query = f"SELECT count(*) FROM (SELECT FROM ({source}) AS found LIMIT %s) AS counted"
    [[count]] = _fetch(db, query, [*values, most])
    return int(count)


def tenants_by_id(db: Database, chosen: Filter) -> dict[str, str | None]:
    """Return the id of each message that matches, with its tenant."""
    source, values = _source(chosen, None)
    return dict(_fetch(db, f"SELECT id, tenant FROM ({source}) AS found", values))


def subjects_of(db: Database, ids: Sequence[str]) -> dict[str, str | None]:
    """A subject is there for as long as the rendered email is."""
    query = "SELECT id, email::json ->> 'subject' FROM sendtrail.outgoing WHERE id = ANY(%s)"
    return dict(db.execute(query, [list(ids)]).fetchall())


def is_from_a_bound_key(db: Database, message_id: str) -> bool:
    query = "SELECT FROM sendtrail.outgoing WHERE id = %s AND key_is_bound"
    return db.execute(query, [message_id]).rowcount > 0


def find_message(db: Database, chosen: Filter) -> MessageDetail | None:
    """Return the newest that matches, with its events, and its contents while they are kept."""
    if not (message := next(list_messages(db, 1, chosen), None)):
        return None
    query = """
        SELECT event_id, type, created_at FROM sendtrail.events WHERE {matching}
        ORDER BY created_at, received_at
    """
    of_email = {"email_id = %s": message.email_id or ""}
    events = [MessageEvent(**row) for row in select_matching(db, query, of_email, 1000)]
    query = "SELECT email, variables FROM sendtrail.outgoing WHERE id = %s"
    kept = db.execute(query, [message.id]).fetchone() or (None, None)  # It may just be erased.
    email, variables = (msgspec.json.decode(text) if text else None for text in kept)
    return MessageDetail(**as_dict(message), events=events, email=email, variables=variables)


def _bounce_in(body: bytes | None) -> Bounce | None:
    if not (body and isinstance(bounce := data_in(body).get("bounce"), dict)):
        return None
    given = map(bounce.get, ("type", "subType", "message"))
    return Bounce(*(storable(text, 2000) if isinstance(text, str) else None for text in given))
