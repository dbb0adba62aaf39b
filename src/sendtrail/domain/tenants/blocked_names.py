"""The store of patterns for names that a tag must not make a tenant of."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase

from sendtrail.errors import RefusedError
from sendtrail.infra.database import Database

MAX_PATTERNS = 100  # The router tries each new name against all.


@dataclass(frozen=True)
class BlockedPattern:
    pattern: str
    created_at: datetime


def patterns(db: Database) -> list[BlockedPattern]:
    query = "SELECT pattern, created_at FROM sendtrail.blocked_tenant_names ORDER BY pattern"
    return [BlockedPattern(*row) for row in db.execute(query)]


def among(db: Database, names: Sequence[str]) -> set[str]:
    return {name for p in patterns(db) for name in names if fnmatchcase(name, p.pattern)}


def block(db: Database, pattern: str) -> None:
    if sum(known.pattern != pattern for known in patterns(db)) >= MAX_PATTERNS:
        raise RefusedError(
            "conflict", f"At most {MAX_PATTERNS} patterns can be blocked. Unblock one first."
        )
    db.execute(
        "INSERT INTO sendtrail.blocked_tenant_names VALUES (%s) ON CONFLICT DO NOTHING", [pattern]
    )


def unblock(db: Database, pattern: str) -> bool:
    query = "DELETE FROM sendtrail.blocked_tenant_names WHERE pattern = %s"
    return db.execute(query, [pattern]).rowcount > 0
