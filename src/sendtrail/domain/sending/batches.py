"""The store of batches: requests to Resend that are frozen, and only ever repeated as they are."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sendtrail.domain.access.keys import digest_of
from sendtrail.domain.sending import caps, messages
from sendtrail.infra.backoff import Backoff
from sendtrail.infra.database import Database
from sendtrail.infra.settings import Settings

# A second try while the first still runs is safe, since Resend answers it with a 409.
_BACKOFF = Backoff(0.25, 60)
_LEASE = """interval '10 seconds' + interval '1 second' * coalesce(
    (SELECT attachment_bytes / 1000000 FROM sendtrail.outgoing WHERE id = {first_message}), 0)"""
# Resend does not say whether another API key shares the idempotency keys of the first.
_IS_DUE = """
    next_try_at <= now() AND deadline > now() AND credential = %s
    AND (%s OR substring(body FOR 1) = '[')
    AND NOT EXISTS (SELECT FROM sendtrail.pauses WHERE scope = 'all')
"""


@dataclass(frozen=True)
class Batch:
    id: str
    message_ids: list[str]
    body: bytes
    tries: int = 1

    @property
    def is_upload(self) -> bool:
        """Resend takes attachments only with a lone email. They are added as it leaves."""
        return self.body.startswith(b"{")


def credential_of(settings: Settings) -> bytes:
    return digest_of(settings.resend_access()[1]) if settings.can_call_resend else b""


def freeze(
    db: Database,
    emails: dict[str, str],
    deadline: datetime,
    credential: bytes,
    *,
    is_upload: bool = False,
) -> Batch:
    """Make a batch of these messages, leased for its first try."""
    body = ",".join(emails.values())
    batch = Batch(str(uuid.uuid4()), list(emails), (body if is_upload else f"[{body}]").encode())
    messages.move(db, batch.message_ids, ["queued"], "sending")
    caps.charge(db, batch.id, batch.message_ids)
    db.execute(
        f"""
        INSERT INTO sendtrail.batches (id, message_ids, body, next_try_at, deadline, credential)
        VALUES (%s, %s, %b, now() + {_LEASE.format(first_message="%s")}, %s, %s)
        """,
        [batch.id, batch.message_ids, batch.body, batch.message_ids[0], deadline, credential],
    )
    return batch


def any_due(db: Database, credential: bytes, *, uploads: bool = True) -> bool:
    query = f"SELECT FROM sendtrail.batches WHERE {_IS_DUE} LIMIT 1"
    return db.execute(query, [credential, uploads]).rowcount > 0


def lease_due(db: Database, credential: bytes, *, uploads: bool = True) -> Batch | None:
    """Take a batch that is in doubt, and count its try."""
    while row := db.execute(
        f"""
        UPDATE sendtrail.batches SET tries = tries + 1,
            next_try_at = now() + {_LEASE.format(first_message="message_ids[1]")}
        WHERE id = (SELECT id FROM sendtrail.batches WHERE {_IS_DUE} ORDER BY next_try_at LIMIT 1)
        RETURNING id, message_ids, body, tries,
            'sending' IN (SELECT state FROM sendtrail.outgoing WHERE id = ANY(message_ids))
        """,
        [credential, uploads],
        binary=True,
    ).fetchone():
        *fields, unsettled = row
        if unsettled:
            return Batch(*fields)
        remove(db, Batch(*fields))  # Webhooks have told of each of its messages.
    return None


def remove(db: Database, batch: Batch) -> None:
    db.execute("DELETE FROM sendtrail.batches WHERE id = %s", [batch.id])


def dissolve(db: Database, batch: Batch) -> bool:
    """Remove a refused batch, unless another try of it may have got through."""
    query = "DELETE FROM sendtrail.batches WHERE id = %s AND tries = 1"
    if dissolved := db.execute(query, [batch.id]).rowcount > 0:
        caps.refund(db, batch.id)
    return dissolved


def retry_later(db: Database, batch: Batch) -> None:
    query = f"""
        UPDATE sendtrail.batches SET next_try_at = now() + {_BACKOFF.sql("tries")} WHERE id = %s
    """
    db.execute(query, [batch.id])


def give_up(db: Database, message_ids: Sequence[str], reason: str) -> int:
    return messages.move(db, message_ids, ["sending"], "unknown", reason)


def give_up_all_due(db: Database, *, dry_run: bool = False) -> int:
    """After a restore: whatever is due may have left since the backup, under any key."""
    query = """
        SELECT id FROM sendtrail.outgoing
        WHERE state IN ('queued', 'held', 'sending') AND due_at <= now()
    """
    with messages.changing(db):
        ids = [message_id for (message_id,) in db.execute(query)]
        if dry_run:
            return len(ids)
        db.execute("DELETE FROM sendtrail.batches")
        return messages.move(db, ids, [*messages.WAITING, "sending"], "unknown", "restored")


def give_up_overdue(db: Database, credential: bytes) -> int:
    """End the batches whose time is up, and those that no replica has the key for any more."""
    query = """
        DELETE FROM sendtrail.batches WHERE next_try_at <= now()
        AND (deadline <= now() OR (credential <> %s AND next_try_at < now() - interval '5 minutes'))
        RETURNING message_ids
    """
    with messages.changing(db):
        overdue = db.execute(query, [credential])
        return give_up(db, [id_ for (ids,) in overdue for id_ in ids], "no_answer")
