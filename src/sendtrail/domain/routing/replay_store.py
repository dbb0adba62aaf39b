"""The store of replays: what each selects from the archive, and how far it has come."""

import secrets
from bisect import bisect
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate
from typing import NamedTuple

import msgspec
from psycopg.sql import SQL
from psycopg.types.json import Jsonb

from sendtrail.domain.jobs import store as jobs
from sendtrail.infra.database import Database, database_time, fill_in_matching, transaction
from sendtrail.infra.kafka.raw import Source

PAGE_BYTES = 8 * 1024 * 1024
REBUILD_PREFIX = "rpl_rebuild_"


class Selection(msgspec.Struct, frozen=True, omit_defaults=True):
    tenant: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    types: list[str] = []
    email_ids: list[str] = []
    event_ids: list[str] = []
    unrouted: bool = False
    dead: bool = False
    route: str | None = None
    source: Source | None = None
    skip_routes: bool = False  # Named routes get no copy.
    rebuild: bool = False  # It refills an emptied topic, and so must leave nothing out.

    @property
    def is_redrive(self) -> bool:
        return self.unrouted or self.dead


@dataclass
class Replay:
    id: str
    selection: Selection
    started_at: datetime
    last_received_at: datetime | None = None
    last_event_id: str | None = None
    sent: int = 0
    rate: float | None = None
    job_id: str | None = None
    finished_at: datetime | None = None


class Archived(NamedTuple):
    received_at: datetime
    event_id: str
    tenant: str | None
    source: Source
    body: bytes


def draft(db: Database, selection: Selection) -> Replay:
    prefix = REBUILD_PREFIX if selection.rebuild else "rpl_"
    return Replay(prefix + secrets.token_hex(8), selection, database_time(db))


def unfinished(
    db: Database,
    limit: int | None = None,
    *,
    replay_id: str | None = None,
    selected: Selection | None = None,
    before: tuple[datetime, str] | None = None,
    or_ended: bool = False,
) -> list[Replay]:
    """Return the unfinished replays whose selection includes `selected`, the newest first."""
    query = """
        SELECT id, selection, started_at, last_received_at, last_event_id, sent, rate, job_id,
               finished_at
        FROM sendtrail.replays WHERE {matching}
        ORDER BY started_at DESC, id DESC LIMIT %s
    """
    conditions = {
        "finished_at IS NULL": None if or_ended else (),
        "id = %s": replay_id,
        "selection @> %s::jsonb": selected and msgspec.json.encode(selected).decode(),
        "(started_at, id) < (%s, %s)": before,
    }
    statement, values = fill_in_matching(query, conditions)
    rows = db.execute(statement, [*values, limit])
    return [Replay(id_, msgspec.convert(chosen, Selection), *rest) for id_, chosen, *rest in rows]


def abandon(db: Database, **selected: str) -> None:
    """End the unfinished replays whose selection includes this, and cancel their jobs."""
    query = """
        UPDATE sendtrail.replays SET finished_at = now()
        WHERE finished_at IS NULL AND selection @> %s RETURNING job_id
    """
    with db.transaction():
        for (job_id,) in db.execute(query, [Jsonb(selected)]):
            jobs.cancel(db, job_id)


def save(db: Database, replay: Replay) -> None:
    """Store what is asked for. A replay that is stored already keeps its place."""
    selection = msgspec.json.encode(replay.selection).decode()
    db.execute(
        """
        INSERT INTO sendtrail.replays (id, selection, started_at, rate, job_id)
        VALUES (%s, %s::jsonb, %s, %s, %s)
        ON CONFLICT (id) DO UPDATE SET (started_at, rate, job_id, finished_at)
            = (excluded.started_at, excluded.rate, excluded.job_id, NULL)
        """,
        [replay.id, selection, replay.started_at, replay.rate, replay.job_id],
    )


def advance(db: Database, replay: Replay, page: list[Archived]) -> None:
    """Note that Kafka has this page, unless another process has noted it first."""
    db.execute(
        """
        UPDATE sendtrail.replays SET (last_received_at, last_event_id, sent) = (%s, %s, sent + %s)
        WHERE id = %s AND sent = %s
        """,
        [page[-1].received_at, page[-1].event_id, len(page), replay.id, replay.sent],
    )


def finish(db: Database, replay: Replay) -> None:
    """End it, unless it was asked for later events meanwhile."""
    query = "UPDATE sendtrail.replays SET finished_at = now() WHERE id = %s AND started_at = %s"
    db.execute(query, [replay.id, replay.started_at])


def count_remaining(db: Database, replay: Replay) -> dict[str | None, int]:
    """Count the events still to send, by type."""
    query = "SELECT type, count(*) FROM sendtrail.events WHERE {matching} GROUP BY 1 ORDER BY 1"
    return dict(db.execute(*fill_in_matching(query, _conditions(replay))).fetchall())


def next_page(db: Database, replay: Replay, most: int) -> list[Archived]:
    """Return the next events, oldest first, bounded in number and in bytes."""
    in_order, values = fill_in_matching(
        "FROM sendtrail.events WHERE {matching} ORDER BY received_at, event_id LIMIT %s",
        _conditions(replay),
    )
    with transaction(db):
        sizes = db.execute(SQL("SELECT length(body) ") + in_order, [*values, most])
        fitting = 1 + bisect(list(accumulate(size for (size,) in sizes)), PAGE_BYTES)
        rows = db.execute(
            SQL("SELECT received_at, event_id, tenant, source, body ") + in_order,
            [*values, min(fitting, most)],
            binary=True,
        ).fetchall()
    return [Archived(*row) for row in rows]


def _conditions(replay: Replay) -> dict[str, object]:
    chosen = replay.selection
    unrouted_kinds = [
        dead for dead, wanted in [(False, chosen.unrouted), (True, chosen.dead)] if wanted
    ]
    return {
        # An unrouted event may have no tenant yet. The router sorts those out.
        "tenant = %s" + (" IS NOT FALSE" if chosen.is_redrive else ""): chosen.tenant,
        "received_at >= %s": max(
            filter(None, [chosen.since, replay.last_received_at]), default=None
        ),
        "received_at < %s": min(filter(None, [chosen.until, replay.started_at])),
        "source = %s": chosen.source,
        "type = ANY(%s)": chosen.types or None,
        "email_id = ANY(%s)": chosen.email_ids or None,
        "event_id = ANY(%s)": chosen.event_ids or None,
        "event_id IN (SELECT event_id FROM sendtrail.unrouted WHERE dead = ANY(%s))": (
            unrouted_kinds or None
        ),
        "(type IS NOT NULL) = %s": None if chosen.dead else True,
        "(received_at, event_id) > (%s, %s)": (
            (replay.last_received_at, replay.last_event_id) if replay.last_event_id else None
        ),
    }
