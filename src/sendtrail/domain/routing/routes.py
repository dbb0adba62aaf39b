"""Named routes, and their store. A route copies the events that match to a topic of its own."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from psycopg.types.json import Jsonb

from sendtrail.domain.events.model import Event
from sendtrail.infra.database import Database
from sendtrail.infra.settings import Format


@dataclass(frozen=True)
class Route:
    name: str
    tags: dict[str, list[str]]  # each of these tags, with any of its values
    types: list[str]  # any of these patterns; none means every type
    format: Format
    removed: bool = False
    account: str | None = None  # its Kafka user, if we manage one

    def matches(self, event: Event) -> bool:
        return filter_matches(self.types, self.tags, event.type, event.tags)


def filter_matches(
    types: list[str], tags: dict[str, list[str]], event_type: str, event_tags: dict[str, str]
) -> bool:
    return all(event_tags.get(name) in values for name, values in tags.items()) and (
        not types or any(fnmatchcase(event_type, pattern) for pattern in types)
    )


def all_routes(db: Database) -> dict[str, Route]:
    query = "SELECT name, tags, types, format, removed, account FROM sendtrail.routes ORDER BY name"
    return {row[0]: Route(*row) for row in db.execute(query)}


def save(db: Database, route: Route) -> None:
    db.execute(
        """
        INSERT INTO sendtrail.routes (name, tags, types, format, removed)
        VALUES (%s, %s, %s, %s, %s)
        ON CONFLICT (name) DO UPDATE SET (tags, types, format, removed)
            = (excluded.tags, excluded.types, excluded.format, excluded.removed)
        """,
        [route.name, Jsonb(route.tags), route.types, route.format, route.removed],
    )


def replace_account(db: Database, route: Route, account: str | None) -> bool:
    """Record a new account, unless the route's was changed since it was read."""
    replaced = db.execute(
        """
        UPDATE sendtrail.routes SET account = %s
        WHERE name = %s AND account IS NOT DISTINCT FROM %s AND removed = %s
        """,
        [account, route.name, route.account, route.removed],
    )
    return replaced.rowcount > 0
