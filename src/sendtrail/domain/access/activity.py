"""The store of who changed what, through the command, the API or the console."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from sendtrail.domain.erasure.redaction import redact
from sendtrail.domain.events.mentions import addresses_in_text
from sendtrail.infra.database import Database, select_matching, transaction
from sendtrail.infra.text import storable

# A change is partial if it fell short of what was asked, or had nothing to change.
Status = Literal["done", "partial", "refused", "failed"]

KEPT_FOR = timedelta(days=400)
# Counted for each author, so that one busy key cannot push out the others' entries.
KEPT_OF_EACH = 100_000
PRUNED_EVERY = 100  # entries
_PRUNE = """
    DELETE FROM sendtrail.activity WHERE id = ANY(ARRAY(
        SELECT id FROM sendtrail.activity WHERE id = ANY(
            ARRAY(SELECT id FROM sendtrail.activity WHERE at < now() - %s ORDER BY at LIMIT 5000)
            || ARRAY(SELECT id FROM sendtrail.activity WHERE name = %s
                     ORDER BY id DESC OFFSET %s LIMIT 5000))
        FOR UPDATE SKIP LOCKED))
"""


@dataclass(frozen=True)
class Activity:
    id: int
    at: datetime
    name: str  # of a person or a key
    action: str
    outcome: str | None  # None while it runs, or if it was cut short
    status: Status | None  # None then too, and in the entries of version 0.1.0


def begin(db: Database, name: str, action: str) -> int:
    query = "INSERT INTO sendtrail.activity (name, action) VALUES (%s, %s) RETURNING id"
    [[entry]] = db.execute(query, [name, action])
    if entry % PRUNED_EVERY == 0:
        with transaction(db):
            db.execute(_PRUNE, [KEPT_FOR, name, KEPT_OF_EACH])
    return int(entry)


def conclude(db: Database, entry: int, outcome: str, status: Status | None = "done") -> None:
    outcome = storable(outcome, 2000)
    query = """
        UPDATE sendtrail.activity SET outcome = %s, status = %s, mentions = %s::bigint[]
        WHERE id = %s
    """
    db.execute(query, [outcome, status, list(map(_checksum, addresses_in_text(outcome))), entry])


def list_activity(
    db: Database,
    limit: int | None,
    *,
    entry: int | None = None,
    before: int | None = None,
    name: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
) -> Iterator[Activity]:
    query = """
        SELECT id, at, name, action, outcome, status FROM sendtrail.activity
        WHERE {matching} ORDER BY id DESC
    """
    conditions = {
        "id = %s": entry,
        "id < %s": before,
        "name = %s": name,
        "at >= %s": since,
        "at < %s": until,
    }
    return (Activity(**row) for row in select_matching(db, query, conditions, limit))


def erase_address(db: Database, address: str) -> None:
    """An entry of an earlier version has no checksums, and gets them here."""
    query = """
        SELECT id, outcome, status FROM sendtrail.activity
        WHERE (mentions @> ARRAY[%s::bigint] OR mentions IS NULL) AND outcome IS NOT NULL
    """
    with transaction(db):
        found = db.execute(query, [_checksum(address)]).fetchall()
    for entry, outcome, status in found:
        conclude(db, entry, redact(outcome, address), status)


def _checksum(address: str) -> int:
    return zlib.crc32(address.encode())
