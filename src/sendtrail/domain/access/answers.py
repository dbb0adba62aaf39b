"""The store of first answers: to API requests with an idempotency key, and to forms."""

import hmac
import os
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from sendtrail.infra.database import Database, database_time, delete_oldest, transaction

KEPT = timedelta(hours=24)
LEASE = timedelta(minutes=1)  # An attempt with no answer by then is taken to have died.
_NONCE_BYTES = 12


class AnswerKey:
    """Names and encrypts a caller's answers, by a secret of the caller's that is never stored."""

    def __init__(self, secret: str) -> None:
        derive = HKDF(SHA256(), 64, salt=None, info=b"sendtrail api answers").derive
        derived = derive(secret.encode(errors="replace"))
        self._cipher, self._signing_key = AESGCM(derived[:32]), derived[32:]

    def sign(self, message: bytes) -> bytes:
        return hmac.digest(self._signing_key, message, "sha256")

    def seal(self, id_: bytes, answer: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, answer, id_)

    def open(self, id_: bytes, sealed: bytes) -> bytes | None:
        """Return None for what another key has sealed."""
        try:
            return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], id_)
        except InvalidTag:
            return None


@dataclass(frozen=True)
class Claim:
    attempt: UUID
    fingerprint: bytes
    answer: bytes | None
    is_abandoned: bool


def claim(db: Database, id_: bytes, fingerprint: bytes, attempt: UUID, *, take_over: bool) -> Claim:
    """Return whichever attempt holds the key now. `take_over` is of one that has died."""
    given: dict[str, object] = {"id": id_, "fingerprint": fingerprint, "attempt": attempt}
    given |= {"kept": KEPT, "lease": LEASE, "take_over": take_over}
    with transaction(db, durable=True):
        # This locks the row even if it leaves it as it is.
        db.execute(
            """
            INSERT INTO sendtrail.api_answers AS old (id, fingerprint, attempt)
            VALUES (%(id)s, %(fingerprint)s, %(attempt)s)
            ON CONFLICT (id) DO UPDATE SET fingerprint = %(fingerprint)s, attempt = %(attempt)s,
                                           answer = NULL, mentions = NULL, received_at = now()
            WHERE old.received_at < now() - %(kept)s
               OR (%(take_over)s AND old.answer IS NULL AND old.fingerprint = %(fingerprint)s
                   AND old.received_at < now() - %(lease)s)
            """,
            given,
        )
        query = """
            SELECT attempt, fingerprint, answer, received_at < now() - %(lease)s
            FROM sendtrail.api_answers WHERE id = %(id)s
        """
        [row] = db.execute(query, given)
    return Claim(*row)


def save(db: Database, id_: bytes, attempt: UUID, answer: bytes, addresses: list[str]) -> bool:
    """Return whether the attempt still held the key."""
    query = """
        UPDATE sendtrail.api_answers SET answer = %s, mentions = ARRAY(
            SELECT sendtrail.address_digest(address) FROM unnest(%s::text[]) AS address)
        WHERE id = %s AND attempt = %s
    """
    with transaction(db, durable=True):
        return bool(db.execute(query, [answer, addresses, id_, attempt]).rowcount)


def find(db: Database, id_: bytes) -> bytes | None:
    row = db.execute("SELECT answer FROM sendtrail.api_answers WHERE id = %s", [id_]).fetchone()
    return row[0] if row else None


def erase_address(db: Database, address: str) -> None:
    """The rows stay, so that a retry still does not act twice. They are only a day's changes."""
    query = """
        UPDATE sendtrail.api_answers SET answer = '', mentions = NULL
        WHERE (SELECT sendtrail.address_digest(%s)) = ANY(mentions)
    """
    db.execute(query, [address])


def release(db: Database, id_: bytes, attempt: UUID) -> None:
    query = "DELETE FROM sendtrail.api_answers WHERE id = %s AND attempt = %s AND answer IS NULL"
    db.execute(query, [id_, attempt])


def abandon(db: Database, id_: bytes, attempt: UUID) -> None:
    """End an attempt's lease, so that a repeat need not wait to learn that it has died."""
    query = """
        UPDATE sendtrail.api_answers SET received_at = received_at - %s
        WHERE id = %s AND attempt = %s
    """
    db.execute(query, [LEASE, id_, attempt])


def forget_expired(db: Database) -> None:
    delete_oldest(db, "api_answers", database_time(db) - KEPT)
