"""The store of idempotency keys. Its primary key is what makes a request a duplicate.

A key is stored as it was given, or as its digest if it was erased or a webhook brought it back.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import msgspec

from sendtrail.infra.database import Database

Identity = tuple[str, str, str]  # the idempotency key, the mode and the tenant
DIGEST_PREFIX = "digest\N{NO-BREAK SPACE}"  # as `sendtrail.key_digest` writes it


class Send(NamedTuple):
    fingerprint: bytes
    status: str
    message_ids: list[str]
    rejections: list[tuple[int, str]] | None = None  # of a permissive batch, by their index


def batch_message_id(send_id: str, index: int) -> str:
    """Each email of a batch is a first step of its own, so that none waits for another."""
    return f"{send_id}-{index:02}_1"


def batch_index(message_id: str) -> int | None:
    return int(message_id[-4:-2]) if "-" in message_id else None


def find_sends(db: Database, identities: Collection[Identity]) -> dict[Identity, Send]:
    """If a key is there in both forms, the digest stands for the earlier request."""
    if not identities:
        return {}
    rows = db.execute(
        """
        SELECT given, mode::text, tenant, fingerprint, status, message_ids, rejections
        FROM unnest(%b::text[], %b::text[], %b::text[]) AS asked (given, asked_mode, asked_tenant),
        LATERAL (SELECT * FROM sendtrail.sends WHERE mode = asked_mode AND tenant = asked_tenant
                 AND idempotency_key
                     = sendtrail.key_digest((SELECT key FROM sendtrail.erasure_key), given)
                 UNION ALL
                 SELECT * FROM sendtrail.sends WHERE mode = asked_mode AND tenant = asked_tenant
                 AND idempotency_key = given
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


def pseudonymize_keys(db: Database, keys: Collection[str]) -> None:
    """Keep these keys only as their digests, also in their messages. Call it in `changing`."""
    db.execute(
        """
        WITH plain AS (
            DELETE FROM sendtrail.sends USING sendtrail.erasure_key
            WHERE idempotency_key = ANY(%s) AND NOT starts_with(idempotency_key, %s)
            RETURNING sendtrail.key_digest(key, idempotency_key) AS digest,
                mode, tenant, fingerprint, status, message_ids, rejections),
        stored AS (INSERT INTO sendtrail.sends SELECT * FROM plain ON CONFLICT DO NOTHING)
        UPDATE sendtrail.outgoing SET idempotency_key = digest
        FROM plain, unnest(message_ids) AS message_id WHERE id = message_id
        """,
        [list(keys), DIGEST_PREFIX],
    )
