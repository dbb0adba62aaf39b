"""Tenants as people see them: which are confirmed, and which look like a slip for another."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sendtrail.domain.tenants.reach import Reach, tenant_of
from sendtrail.infra.database import Database
from sendtrail.infra.settings import Format

_SHORTEST, _LONGEST = 4, 64  # Other names resemble each other only by case and separators.


@dataclass(frozen=True)
class Entry:
    name: str
    format: Format
    account: str | None
    removed: bool
    created_at: datetime
    domains: list[str]
    confirmed: bool


def entries(db: Database, reach: Reach) -> list[Entry]:
    """Return tenants in order of name. Whatever only a person can give a tenant confirms it."""
    query = """
        SELECT name, format, account, removed, created_at, coalesce(owned.domains, '{}'),
               confirmed OR account IS NOT NULL OR owned.tenant IS NOT NULL OR name IN (
                   SELECT tenant FROM sendtrail.api_keys JOIN sendtrail.tenants AS bound
                       ON bound.name = tenant AND (revoked_at < bound.created_at) IS NOT TRUE
                   UNION SELECT tenant FROM sendtrail.journeys WHERE tenant IS NOT NULL
                   UNION SELECT tenant FROM sendtrail.tenant_slos)
        FROM sendtrail.tenants LEFT JOIN (
            SELECT tenant, array_agg(domain ORDER BY domain) FILTER (WHERE until IS NULL) AS domains
            FROM sendtrail.domains GROUP BY tenant) AS owned ON owned.tenant = name
        WHERE name = coalesce(%s, name) ORDER BY name
    """
    return [Entry(*row) for row in db.execute(query, [tenant_of(reach)])]


def lookalikes(shown: Sequence[Entry], everyone: Sequence[Entry]) -> dict[str, str]:
    """Return for unconfirmed tenants the confirmed or older tenant that each may have meant.

    Two names that are one slip apart are equal once a character is dropped from one or both. An
    index of those spares comparing every pair.
    """
    doubtful: dict[str, list[Entry]] = defaultdict(list)
    for entry in shown:
        if not entry.confirmed:
            for variant in _variants(entry.name):
                doubtful[variant].append(entry)
    found: dict[str, str] = {}
    candidates = [entry for entry in everyone if doubtful and not entry.removed]
    for meant in sorted(candidates, key=lambda entry: (not entry.confirmed, entry.created_at)):
        for variant in _variants(meant.name) & doubtful.keys():
            for entry in doubtful[variant]:
                is_senior = meant.confirmed or meant.created_at < entry.created_at
                if is_senior and entry.name not in found and not _numbered(entry.name, meant.name):
                    found[entry.name] = meant.name
    return found


def _folded(name: str) -> str:
    return re.sub(r"[-_. ]", "", name.casefold())


def _variants(name: str) -> set[str]:
    folded = _folded(name)
    places = range(len(folded) if _SHORTEST <= len(folded) <= _LONGEST else 0)
    return {folded, *(folded[:at] + folded[at + 1 :] for at in places)}


def _numbered(one: str, other: str) -> bool:
    """Whether they are two of a series, as `shop-17` and `shop-18` are."""
    one, other = _folded(one), _folded(other)
    return one != other and re.sub(r"\d+", "0", one) == re.sub(r"\d+", "0", other)
