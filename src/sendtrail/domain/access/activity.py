"""The store of who changed what in the console."""

from collections.abc import Iterator

from sendtrail.domain.erasure.redaction import redact
from sendtrail.domain.events.mentions import may_mention
from sendtrail.infra.database import Database, Row, select_matching
from sendtrail.infra.text import storable


def begin(db: Database, name: str, action: str) -> int:
    query = "INSERT INTO sendtrail.activity (name, action) VALUES (%s, %s) RETURNING id"
    [[entry]] = db.execute(query, [name, action])
    return int(entry)


def conclude(db: Database, entry: int, outcome: str) -> None:
    query = "UPDATE sendtrail.activity SET outcome = %s WHERE id = %s"
    db.execute(query, [storable(outcome, 2000), entry])


def list_activity(
    db: Database, limit: int | None, *, entry: int | None = None, before: int | None = None
) -> Iterator[Row]:
    query = "SELECT * FROM sendtrail.activity WHERE {matching} ORDER BY id DESC"
    return select_matching(db, query, {"id = %s": entry, "id < %s": before}, limit)


def erase_address(db: Database, address: str) -> None:
    condition, values = may_mention("convert_to(outcome, 'UTF8')", address)
    query = f"SELECT id, outcome FROM sendtrail.activity WHERE {condition}"
    for entry, outcome in db.execute(query, values).fetchall():
        if (redacted := redact(outcome, address)) != outcome:
            conclude(db, entry, redacted)
