"""Searching a table for an address, a bounded number of rows at a time."""

from dataclasses import dataclass
from typing import Any

from sendtrail.domain.events.mentions import may_mention
from sendtrail.infra.database import Database, fill_in_matching, transaction


@dataclass(frozen=True)
class TableScan:
    table: str
    key: str  # the first column of its primary key
    text: str  # what may name a person, as an SQL expression
    rows_at_once: int

    def step(self, db: Database, address: str, after: Any) -> tuple[list[tuple[Any, str]], Any]:
        """Return the keys and texts that may name it, and the key to go on after, if any."""
        source = f"FROM sendtrail.{self.table} WHERE {{matching}}"
        span = {f"{self.key} > %s": after}
        with transaction(db):
            query = f"SELECT {self.key} {source} ORDER BY 1 OFFSET {self.rows_at_once} LIMIT 1"
            [last] = db.execute(*fill_in_matching(query, span)).fetchone() or [None]
            condition, patterns = may_mention(f"convert_to({self.text}, 'UTF8')", address)
            span |= {f"{self.key} <= %s": last, condition: patterns}
            query = f"SELECT {self.key}, {self.text} {source}"
            return db.execute(*fill_in_matching(query, span)).fetchall(), last
