"""The store of idempotency keys. Its primary key is what makes a request a duplicate."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import msgspec

from sendtrail.database import Database

Identity = tuple[str, str, str]  # the idempotency key, the mode and the tenant


class Send(NamedTuple):
    fingerprint: bytes
    status: str
    message_ids: list[str]


def find_sends(db: Database, identities: Collection[Identity]) -> dict[Identity, Send]:
    if not identities:
        return {}
    rows = db.execute(
        """
        SELECT idempotency_key, mode::text, tenant, fingerprint, status, message_ids
        FROM unnest(%b::text[], %b::text[], %b::text[]) AS asked (key, asked_mode, asked_tenant),
        LATERAL (SELECT * FROM sendtrail.sends
                 WHERE idempotency_key = key AND mode = asked_mode AND tenant = asked_tenant
                 LIMIT 1) AS found
        """,
        [list(column) for column in zip(*identities, strict=True)],
    )
    return {(key, mode, tenant): Send(*send) for key, mode, tenant, *send in rows}


def claim_sends(db: Database, sends: Mapping[Identity, Send]) -> set[Identity]:
    """Store the keys, and return those that no other request was quicker with."""
    if not sends:
        return set()
    # Sorted, so that replicas cannot deadlock.
    rows = [
        {"idempotency_key": key, "mode": mode, "tenant": tenant, **send._asdict()}
        | {"fingerprint": f"\\x{send.fingerprint.hex()}"}
        for (key, mode, tenant), send in sorted(sends.items())
    ]
    claimed = db.execute(
        """
        INSERT INTO sendtrail.sends
        SELECT * FROM json_populate_recordset(NULL::sendtrail.sends, %s::json)
        ON CONFLICT DO NOTHING RETURNING idempotency_key, mode::text, tenant
        """,
        [msgspec.json.encode(rows).decode()],
    )
    return set(claimed)
