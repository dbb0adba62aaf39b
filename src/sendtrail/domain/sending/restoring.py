"""Bringing back the idempotency keys that a restore lost, by a tag on each email.

Tenants read the tags, so this one tells them nothing: the key is there as its digest, and the
fingerprint, from which a short code among the variables could be guessed, is encrypted.
"""

import hmac
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

import structlog

from sendtrail.domain.events.tags import KEY_TAG, MESSAGE_TAG
from sendtrail.domain.sending.sends import (
    DIGEST_PREFIX,
    Identity,
    Send,
    batch_index,
    batch_message_id,
    claim_sends,
)
from sendtrail.infra.database import Database

log = structlog.get_logger()

CATCHING_UP = "The database was restored, and the keys used since are being read back. Try again."
_TAG = re.compile(r"([0-9a-f]{32})-([0-9a-f]{72})-([1-9][0-9]{0,2}|[bm][0-9a-f]{1,25})")
# Encrypted with the fingerprint, to tell our tags from another installation's on the account.
_MARK = bytes(4)


def note_restore(db: Database) -> None:
    db.execute("""
        INSERT INTO sendtrail.restore (repaired_at) VALUES (now())
        ON CONFLICT (only_row) DO UPDATE SET repaired_at = now()
    """)


def note_caught_up(db: Database, watermark: datetime) -> None:
    db.execute("DELETE FROM sendtrail.restore WHERE repaired_at <= %s", [watermark])


def is_catching_up(db: Database) -> bool:
    return db.execute("SELECT FROM sendtrail.restore").rowcount > 0


def key_tags(db: Database, sends: Mapping[str, tuple[Identity, Send]]) -> dict[str, str]:
    """Return the tag's value for each message, given its key and what is stored under that."""
    query = """
        SELECT erasure_key.key, sendtrail.key_digest(erasure_key.key, given)
        FROM unnest(%b::text[]) WITH ORDINALITY AS keys (given, place), sendtrail.erasure_key
        ORDER BY place
    """
    rows = db.execute(query, [[key for (key, _, _), _ in sends.values()]])
    tags = {}
    for (message_id, (identity, send)), (secret, digest) in zip(sends.items(), rows, strict=True):
        hidden = _cipher(secret, message_id, _MARK + send.fingerprint).hex()
        tags[message_id] = f"{digest.removeprefix(DIGEST_PREFIX)}-{hidden}-{_shape(identity, send)}"
    return tags


def restore_keys(
    db: Database, tags_of_events: Iterable[Mapping[str, str]], tenant_tag: str
) -> None:
    """Store the keys of the emails that have no message here."""
    tagged = {tags[MESSAGE_TAG]: tags for tags in tags_of_events if KEY_TAG in tags}
    sends = {}
    for message_id, secret in _lacking(db, list(tagged)):
        tags = tagged[message_id]
        if not (parts := _TAG.fullmatch(tags[KEY_TAG])):
            continue
        digest, hidden, shape = parts.groups()
        if (plain := _cipher(secret, message_id, bytes.fromhex(hidden))).startswith(_MARK):
            tenant = "" if shape.startswith("m") else tags.get(tenant_tag, "")
            identity, ids = (DIGEST_PREFIX + digest, "live", tenant), _ids(message_id, shape)
            sends[identity] = Send(plain.removeprefix(_MARK), "queued", ids)
    if restored := claim_sends(db, sends):
        with_steps = [sends[key].message_ids for key in restored if sends[key].message_ids[1:]]
        log.warning("keys_restored", count=len(restored), may_lack_later_steps=with_steps)


def _shape(identity: Identity, send: Send) -> str:
    """The number of steps. For a batch, `b` if its key is a tenant's and else `m`, and then a bit
    for each email that was taken."""
    indexes = [index for index in map(batch_index, send.message_ids) if index is not None]
    if not indexes:
        return str(len(send.message_ids))
    return f"{'b' if identity[2] else 'm'}{sum(1 << index for index in indexes):x}"


def _ids(message_id: str, shape: str) -> list[str]:
    """Return the ids of all the messages of its request."""
    if shape.isdigit():
        return [f"{message_id.rpartition('_')[0]}_{step + 1}" for step in range(int(shape))]
    send_id, taken = message_id.partition("-")[0], int(shape[1:], 16)
    return [batch_message_id(send_id, n) for n in range(taken.bit_length()) if taken >> n & 1]


def _lacking(db: Database, message_ids: Sequence[str]) -> list[tuple[str, bytes]]:
    query = """
        SELECT asked, key FROM unnest(%b::text[]) AS asked, sendtrail.erasure_key
        WHERE NOT EXISTS (SELECT FROM sendtrail.outgoing WHERE id = asked OFFSET 0)
    """
    return db.execute(query, [message_ids]).fetchall() if message_ids else []


def _cipher(secret: bytes, message_id: str, data: bytes) -> bytes:
    """Encrypt or decrypt. A message has one fingerprint, so no pad covers two texts."""
    pad = hmac.digest(secret, message_id.encode(), "sha512")
    return bytes(left ^ right for left, right in zip(data, pad, strict=False))
