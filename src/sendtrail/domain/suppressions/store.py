"""The store of addresses that must not be mailed.

For each address the update that happened last wins, so the order of arrival makes no difference.
Changes run in `messages.changing`, so that none can deadlock or cross an erasure.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from sendtrail.domain.addresses.normalizing import normal_address, renormalised
from sendtrail.domain.addresses.searching import AddressSearch
from sendtrail.domain.sending.updates import KNOWN_SINCE
from sendtrail.domain.tenants.reach import Reach, tenant_of
from sendtrail.infra.database import Database, fill_in_matching, select_matching

LIFTED = ""
AT_ONCE = 1000  # Mail waits while the list is changed, and this many take a few milliseconds.
Addressee = tuple[str, str | None]  # an address and a tenant
# Whose mail caused an entry. What no known email caused, such as an import, is no tenant's.
_OWNER = """
    CASE WHEN entry.email_id <> '' THEN coalesce(
        (SELECT tenant FROM sendtrail.outgoing WHERE email_id = entry.email_id LIMIT 1),
        (SELECT tenant FROM sendtrail.events
         WHERE email_id = entry.email_id AND tenant IS NOT NULL LIMIT 1)) END
"""


@dataclass(frozen=True)
class Suppression:
    address: str
    reason: str
    since: datetime
    email_id: str | None  # of the email that caused it


class Update(NamedTuple):
    address: str
    changed_at: datetime
    reason: str  # `bounce`, `complaint`, `manual` or LIFTED
    email_id: str = ""


def record(db: Database, updates: Iterable[Update]) -> None:
    if not (columns := [list(column) for column in zip(*updates, strict=True)]):
        return
    db.execute(
        f"""
        INSERT INTO sendtrail.suppressions AS known
        SELECT DISTINCT ON (1)
            sendtrail.suppression_key(address), changed_at, reason, email_id, true
        FROM unnest(%s::text[], %s::timestamptz[], %s::text[], %s::text[])
            AS updates (address, changed_at, reason, email_id)
        ORDER BY 1, changed_at DESC, reason COLLATE "C" DESC, email_id COLLATE "C" DESC
        ON CONFLICT (address) DO UPDATE
        SET (changed_at, reason, email_id)
          = (excluded.changed_at, excluded.reason, excluded.email_id)
        WHERE ({KNOWN_SINCE}, known.reason COLLATE "C", known.email_id COLLATE "C")
            < (excluded.changed_at, excluded.reason, excluded.email_id)
        """,
        columns,
    )


def set_by_hand(db: Database, addresses: Sequence[str], reason: str) -> int:
    """Suppress or lift as of now, whatever is known. Return how many that changed."""
    lifted = len(reasons_for(db, addresses)) if reason == LIFTED else None
    written = db.execute(
        f"""
        INSERT INTO sendtrail.suppressions AS known
        SELECT DISTINCT sendtrail.suppression_key(address), now(), %s::text, '', true
        FROM unnest(%b::text[]) AS address
        ON CONFLICT (address) DO UPDATE
        SET changed_at = greatest(now(), {KNOWN_SINCE} + interval '1 millisecond'),
            reason = excluded.reason, email_id = ''
        WHERE (known.reason = '') <> (excluded.reason = '')
        """,
        [reason, list(addresses)],
    ).rowcount
    return written if lifted is None else lifted


def pseudonymize(db: Database, address: str) -> None:
    """Keep an erased address's entry under its digest, and take it out of running imports."""
    respell_some(db)
    query = """
        UPDATE sendtrail.import_parts SET addresses = array_replace(addresses, %(address)s, NULL)
        WHERE %(address)s = ANY(addresses)
        RETURNING changed IS NULL
    """
    if any(is_pending for (is_pending,) in db.execute(query, {"address": address})):
        set_by_hand(db, [address], "manual")
    _record_anew(db, [address])


def respell_some(db: Database) -> bool:
    """Give an earlier version's entries their normal form. Say if it found any."""
    query = """
        SELECT address FROM sendtrail.suppressions
        WHERE normalised IS NULL AND address ~ '[^ -~]|^mailto:|[.]$|xn--' LIMIT %s
    """
    if addresses := [address for (address,) in db.execute(query, [AT_ONCE])]:
        _record_anew(db, addresses)
    return bool(addresses)


def _record_anew(db: Database, addresses: list[str]) -> None:
    query = """
        DELETE FROM sendtrail.suppressions WHERE address = ANY(%s)
        RETURNING address, changed_at, reason, email_id
    """
    entries = db.execute(query, [addresses]).fetchall()
    record(db, (Update(renormalised(address), *updates) for address, *updates in entries))


def reasons_for(db: Database, addresses: Sequence[str]) -> dict[str, str]:
    query = """
        SELECT asked, (SELECT reason FROM sendtrail.suppressions WHERE address = key)
        FROM unnest(%b::text[]) AS asked, sendtrail.suppression_key(asked) AS key
    """
    return {address: reason for address, reason in db.execute(query, [addresses]) if reason}


def own_suppressions(db: Database, asked: Collection[Addressee]) -> set[Addressee]:
    """Return those whose suppression the tenant's own mail caused. A test key learns of no other.

    A live request shows that an address is suppressed only at the price of mailing it if it is not.
    """
    if not asked:
        return set()
    query = f"""
        SELECT asked.address, asked.tenant
        FROM unnest(%s::text[], %s::text[]) AS asked (address, tenant),
        LATERAL (SELECT email_id FROM sendtrail.suppressions
                 WHERE address = (SELECT sendtrail.suppression_key(asked.address))
                   AND reason <> '' LIMIT 1) AS entry
        WHERE asked.tenant IS NOT DISTINCT FROM {_OWNER}
    """
    return set(db.execute(query, [list(column) for column in zip(*asked, strict=True)]))


class Suppressed:
    """Who is suppressed for many requests, each given as its mode, tenant and recipients."""

    def __init__(
        self, db: Database, requests: Sequence[tuple[str, str | None, Sequence[str]]]
    ) -> None:
        self._reasons = reasons_for(db, [address for *_, to in requests for address in to])
        tests = {(a, tenant) for mode, tenant, to in requests if mode == "test" for a in to}
        self._own = own_suppressions(db, [asked for asked in tests if asked[0] in self._reasons])

    def among(self, mode: str, tenant: str | None, addresses: Sequence[str]) -> dict[str, str]:
        """Return the reason for each that is."""
        return {
            address: self._reasons[address]
            for address in addresses
            if address in self._reasons and (mode == "live" or (address, tenant) in self._own)
        }


def find_suppression(db: Database, reach: Reach, address: str) -> Suppression | None:
    return next(iter(list(select_suppressions(db, 1, reach, address=address))), None)


def select_suppressions(
    db: Database,
    limit: int | None,
    reach: Reach,
    *,
    address: str | None = None,
    reason: str | None = None,
    search: AddressSearch | None = None,
    after: str | None = None,
) -> Iterator[Suppression]:
    """All tenants share the list, so one tenant's entries are those that its own mail caused."""
    query = """
        SELECT address, reason, changed_at AS since, nullif(email_id, '') AS email_id
        FROM sendtrail.suppressions AS entry WHERE reason <> '' AND {matching} ORDER BY address
    """
    conditions = _conditions(reach, address, reason, search) | {"address > %s": after}
    return (Suppression(**row) for row in select_matching(db, query, conditions, limit))


def count_suppressions(
    db: Database,
    most: int,
    reach: Reach,
    *,
    address: str | None = None,
    reason: str | None = None,
    search: AddressSearch | None = None,
) -> int:
    query = """
        SELECT count(*) FROM (
            SELECT FROM sendtrail.suppressions AS entry WHERE reason <> '' AND {matching} LIMIT %s
        ) AS counted
    """
    statement, values = fill_in_matching(query, _conditions(reach, address, reason, search))
    [[count]] = db.execute(statement, [*values, most])
    return int(count)


def _conditions(
    reach: Reach, address: str | None, reason: str | None, search: AddressSearch | None
) -> dict[str, object]:
    is_entry = "address = (SELECT sendtrail.suppression_key(%s))"
    conditions: dict[str, object] = {
        is_entry: address and normal_address(address),
        f"{_OWNER} = %s": tenant_of(reach),
        "reason = %s": reason,
    }
    if search:
        # A whole address finds its entry even if it was erased.
        matches, values = search.condition("address")
        if search.address:
            matches, values = f"({matches} OR {is_entry})", (*values, search.address)
        conditions[matches] = values
    return conditions
