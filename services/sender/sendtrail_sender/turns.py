"""Whose turn it is. Tenants share the batches evenly, and so do the queues of each.

A queue holds the mail of one tenant, sending domain and journey. It is served from both ends, so
fresh mail waits behind no backlog, and a backlog is never starved.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, starmap, zip_longest
from typing import NamedTuple

from sendtrail.infra.database import Database

MOST_EMAILS = 100
_OFFERED = 3 * MOST_EMAILS  # Some may not go, or not in one batch.
_READ_AT_EACH_END = 15 * MOST_EMAILS  # in all queues together

_QUEUE = "coalesce(tenant, ''), domain, journey_id"
_FIRST = f"SELECT {_QUEUE}, due_at FROM sendtrail.outgoing WHERE state = 'queued'"
# Steps through the index from queue to queue, so their lengths make no difference.
_DUE_QUEUES = f"""
    WITH RECURSIVE queues (named, sender, journey, first_due_at) AS (
        ({_FIRST} ORDER BY 1, 2, 3, 4 LIMIT 1)
        UNION ALL
        SELECT next.* FROM queues, LATERAL (
            {_FIRST} AND ({_QUEUE}) > (named, sender, journey) ORDER BY 1, 2, 3, 4 LIMIT 1) AS next)
    SELECT named, sender, journey,
        coalesce(nullif(named, ''), (SELECT * FROM sendtrail.sender_owner(sender, now(), NULL)), '')
    FROM queues WHERE first_due_at <= now()
"""
_DUE = f"""
    SELECT id FROM sendtrail.outgoing
    WHERE state = 'queued' AND ({_QUEUE}) = (named, sender, journey) AND due_at <= now()
"""
_ENDS = f"""
    SELECT ARRAY({_DUE} ORDER BY due_at LIMIT %(depth)s),
           ARRAY({_DUE} ORDER BY due_at DESC LIMIT %(depth)s)
    FROM unnest(%(named)b::text[], %(senders)b::text[], %(journeys)b::text[])
        WITH ORDINALITY AS queues (named, sender, journey, place)
    ORDER BY place
"""


class Queue(NamedTuple):
    named_tenant: str
    domain: str
    journey_id: str
    tenant: str  # the one named, or else the domain's owner, or else empty


class _Line[Name]:
    """Rivals for room in batches. Whoever has had the least stands first."""

    def __init__(self) -> None:
        self._used: dict[Name, float] = {}

    def line_up(self, names: Collection[Name]) -> list[Name]:
        known = sorted((name for name in self._used if name in names), key=self._used.__getitem__)
        least = self._used[known[0]] if known else 0
        # Newcomers stand second: a stream of them must not always decide the kind of batch.
        order = [*known[:1], *(name for name in names if name not in self._used), *known[1:]]
        self._used = {name: self._used.get(name, least) - least for name in order}
        return order

    def merge[Item](self, offers: Mapping[Name, Sequence[Item]]) -> list[Item]:
        turns = [
            (self._used[name] + place, item)
            for name, items in offers.items()
            for place, item in enumerate(items[:_OFFERED])
        ]
        return [item for _, item in sorted(turns, key=lambda turn: turn[0])]

    def charge(self, name: Name, room: float) -> None:
        # Bounded, so that whoever had a batch alone waits for two rounds at the most.
        most = max(2, 2 * MOST_EMAILS / len(self._used))
        self._used[name] = min(self._used.pop(name) + room, most)


class Turns:
    def __init__(self) -> None:
        self._tenants = _Line[str]()
        self._queues: dict[str, _Line[Queue]] = {}

    def offer(self, db: Database) -> dict[str, Queue]:
        """Return the ids of due messages in the order of their turns, each with its queue."""
        due: dict[str, set[Queue]] = defaultdict(set)
        for queue in starmap(Queue, db.execute(_DUE_QUEUES, binary=True)):
            due[queue.tenant].add(queue)
        self._queues = {tenant: self._queues.get(tenant) or _Line() for tenant in due}
        tenants = self._tenants.line_up(due)[:_OFFERED]
        lines = {t: self._queues[t].line_up(due[t])[: _OFFERED // len(tenants)] for t in tenants}
        ends = _read_ends(db, [*chain.from_iterable(lines.values())])
        offers = {
            tenant: self._queues[tenant].merge({queue: ends[queue] for queue in line})
            for tenant, line in lines.items()
        }
        in_turn = self._tenants.merge(offers)[:_OFFERED]
        # The first decides the kind of batch, and its queue fills the room that others cannot use.
        return dict(in_turn + ends[in_turn[0][1]][:MOST_EMAILS]) if in_turn else {}

    def charge(self, queues: Iterable[Queue], room_each: float = 1) -> None:
        """Count messages of the last offer as served, given the queue of each."""
        for queue, count in Counter(queues).items():
            self._tenants.charge(queue.tenant, count * room_each)
            self._queues[queue.tenant].charge(queue, count * room_each)


def _read_ends(db: Database, queues: list[Queue]) -> dict[Queue, list[tuple[str, Queue]]]:
    if not queues:
        return {}
    named, senders, journeys, _ = map(list, zip(*queues, strict=True))
    depth = min(_OFFERED // 2, _READ_AT_EACH_END // len(queues))
    values = {"depth": depth, "named": named, "senders": senders, "journeys": journeys}
    found = {}
    for queue, ends in zip(queues, db.execute(_ENDS, values, binary=True), strict=True):
        in_turn = chain.from_iterable(zip_longest(*random.sample(ends, 2)))
        found[queue] = [(message_id, queue) for message_id in dict.fromkeys(in_turn) if message_id]
    return found
