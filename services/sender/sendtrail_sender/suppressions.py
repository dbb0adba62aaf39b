"""The store of addresses that must not be mailed.

For each address the news that happened last wins, so the order of arrival makes no difference.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from sendtrail.database import Database, Row, select_matching
from sendtrail.text import normal_address

LIFTED = ""


class News(NamedTuple):
    address: str
    changed_at: datetime
    reason: str  # `bounce`, `complaint`, `manual` or LIFTED
    email_id: str = ""


def record(db: Database, news: Iterable[News]) -> None:
    # Sorted, so that replicas cannot deadlock, and so that each address's last comes last.
    if not (latest := {item.address: item for item in sorted(news)}):
        return
    db.execute(
        """
        INSERT INTO sendtrail.suppressions AS known
        SELECT sendtrail.suppression_key(address), changed_at, reason, email_id
        FROM unnest(%s::text[], %s::timestamptz[], %s::text[], %s::text[])
            AS news (address, changed_at, reason, email_id)
        ON CONFLICT (address) DO UPDATE
        SET (changed_at, reason, email_id)
          = (excluded.changed_at, excluded.reason, excluded.email_id)
        WHERE (known.changed_at, known.reason COLLATE "C", known.email_id COLLATE "C")
            < (excluded.changed_at, excluded.reason, excluded.email_id)
        """,
        [list(column) for column in zip(*latest.values(), strict=True)],
    )


def set_by_hand(db: Database, addresses: Sequence[str], reason: str) -> None:
    """Suppress or lift as of now, whatever is known."""
    db.execute(
        """
        INSERT INTO sendtrail.suppressions AS known
        SELECT sendtrail.suppression_key(unnest(%s::text[])), now(), %s, ''
        ON CONFLICT (address) DO UPDATE
        SET changed_at = greatest(now(), known.changed_at + interval '1 millisecond'),
            reason = excluded.reason, email_id = ''
        WHERE (known.reason = '') <> (excluded.reason = '')
        """,
        [sorted(set(addresses)), reason],
    )


def disguise(db: Database, address: str) -> None:
    """Keep an erased address's entry under its digest."""
    query = """
        UPDATE sendtrail.suppressions SET address = sendtrail.suppression_key(address)
        WHERE address = %s
    """
    db.execute(query, [address])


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
