"""The store of erased addresses. It holds a keyed hash of each, and when it was erased."""

from collections.abc import Iterable
from datetime import datetime

from sendtrail.infra.database import Database, transaction


def note_erasure(db: Database, address: str) -> None:
    db.execute(
        """
        INSERT INTO sendtrail.erasures VALUES (sendtrail.address_digest(%s), clock_timestamp())
        ON CONFLICT (digest) DO UPDATE SET erased_at = excluded.erased_at
        """,
        [address],
    )


def last_erasure(db: Database) -> datetime | None:
    moment: datetime | None = db.execute(
        "SELECT max(erased_at) FROM sendtrail.erasures"
    ).fetchall()[0][0]
    return moment


def erased_among(db: Database, addresses: Iterable[str]) -> dict[str, datetime]:
    """Return when each of these was erased, if it was. What happened until then stays erased."""
    if not (asked := list(set(addresses))):
        return {}
    # `address_digest` is spelt out: a call for each address would slow the router.
    query = """
        SELECT address, max(erased_at)
        FROM sendtrail.erasure_key, unnest(%b::text[]) AS address, unnest(
            CASE WHEN strpos(address, 'xn--') > 0 THEN sendtrail.address_digests(address)
            ELSE ARRAY['erased:' || encode(sha256(key || convert_to(address, 'UTF8')), 'hex')] END
        ) AS digest
        JOIN sendtrail.erasures USING (digest) GROUP BY address
    """
    with transaction(db):  # in which Postgres does not stop to compile the query
        return dict(db.execute(query, [asked]).fetchall())
