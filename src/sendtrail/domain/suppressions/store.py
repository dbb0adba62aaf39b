"""The store of addresses that must not be mailed.

For each address the update that happened last wins, so the order of arrival makes no difference.
Changes run in `messages.changing`, so that none can deadlock or cross an erasure.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from sendtrail.infra.database import Database, Row, select_matching
from sendtrail.infra.text import normal_address, renormalised

LIFTED = ""
AT_ONCE = 1000  # Mail waits while the list is changed, and this many take a few milliseconds.


class Update(NamedTuple):
    address: str
    changed_at: datetime
    reason: str  # `bounce`, `complaint`, `manual` or LIFTED
    email_id: str = ""


def record(db: Database, updates: Iterable[Update]) -> None:
    if not (columns := [list(column) for column in zip(*updates, strict=True)]):
        return
    db.execute(
        """
        INSERT INTO sendtrail.suppressions AS known
        SELECT DISTINCT ON (1)
            sendtrail.suppression_key(address), changed_at, reason, email_id, true
        FROM unnest(%s::text[], %s::timestamptz[], %s::text[], %s::text[])
            AS updates (address, changed_at, reason, email_id)
        ORDER BY 1, changed_at DESC, reason COLLATE "C" DESC, email_id COLLATE "C" DESC
        ON CONFLICT (address) DO UPDATE
        SET (changed_at, reason, email_id)
          = (excluded.changed_at, excluded.reason, excluded.email_id)
        WHERE (known.changed_at, known.reason COLLATE "C", known.email_id COLLATE "C")
            < (excluded.changed_at, excluded.reason, excluded.email_id)
        """,
        columns,
    )


def set_by_hand(db: Database, addresses: Sequence[str], reason: str) -> int:
    """Suppress or lift as of now, whatever is known. Return how many that changed."""
    lifted = len(reasons_for(db, addresses)) if reason == LIFTED else None
    written = db.execute(
        """
        INSERT INTO sendtrail.suppressions AS known
        SELECT DISTINCT sendtrail.suppression_key(address), now(), %s::text, '', true
        FROM unnest(%b::text[]) AS address
        ON CONFLICT (address) DO UPDATE
        SET changed_at = greatest(now(), known.changed_at + interval '1 millisecond'),
            reason = excluded.reason, email_id = ''
        WHERE (known.reason = '') <> (excluded.reason = '')
        """,
        [reason, list(addresses)],
    ).rowcount
    return written if lifted is None else lifted


def pseudonymize(db: Database, address: str) -> None:
    """Keep an erased address's entry under its digest."""
    respell_some(db)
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


def list_suppressions(
    db: Database,
    limit: int | None,
    *,
    address: str | None = None,
    reason: str | None = None,
    after: str | None = None,
) -> Iterator[Row]:
    query = """
        SELECT address, reason, changed_at AS since, nullif(email_id, '') AS email_id
        FROM sendtrail.suppressions WHERE reason <> '' AND {matching} ORDER BY address
    """
    conditions = {
        "address = (SELECT sendtrail.suppression_key(%s))": address and normal_address(address),
        "reason = %s": reason,
        "address > %s": after,
    }
    return select_matching(db, query, conditions, limit)
