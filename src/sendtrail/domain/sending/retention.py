"""What leaves the message log, for its age. Keys stay used for ever.

Tables are searched under no lock and changed in short steps, so that mail goes on meanwhile.
"""

from collections.abc import Iterator
from datetime import timedelta

from sendtrail.domain.events.mentions import addresses_in_text
from sendtrail.domain.sending import messages, sends
from sendtrail.infra.database import Database, advisory_lock, transaction
from sendtrail.infra.periodic import PeriodicTask
from sendtrail.infra.settings import Settings

_AT_ONCE = 5000
_AT_ONCE_UNDER_LOCK = 500
# For so long Resend or Kafka could bring older news of an address, which its lifting overrules.
_LIFTINGS_KEPT = timedelta(days=45)
# The event of a message's ending is made from its email.
_IS_PUBLISHED = "NOT EXISTS (SELECT FROM sendtrail.endings WHERE message_id = id)"


class Retention:
    """Call it at every turn of the sender's upkeep."""

    def __init__(self, settings: Settings) -> None:
        self._contents_kept = settings.content_retention
        self._kept = settings.archive_retention
        self._after = ""  # the id that the scan through old messages has reached
        self._begin_scan = PeriodicTask(self._prune_messages, 60)
        self._prune_liftings = PeriodicTask(_prune_liftings, 600)

    def __call__(self, db: Database) -> None:
        drop_contents(db, self._contents_kept)
        if self._kept:
            (self._prune_messages if self._after else self._begin_scan)(db, self._kept)
            self._prune_liftings(db, max(self._kept, _LIFTINGS_KEPT))

    def _prune_messages(self, db: Database, kept: timedelta) -> None:
        """Ids sort by time, so the old ones come first. Those that have not ended are passed."""
        query = """
            SELECT id, idempotency_key, created_at < now() - %(kept)s, ended_at < now() - %(kept)s
            FROM sendtrail.outgoing WHERE id > %(after)s ORDER BY id LIMIT %(most)s
        """
        with transaction(db):
            page = db.execute(query, {"kept": kept, "after": self._after, "most": _AT_ONCE})
            rows = page.fetchall()
        old = [message_id for message_id, _, is_old, _ in rows if is_old]
        keys = {message_id: key for message_id, key, _, is_due in rows if is_due}
        pseudonymize_keys(db, sorted(filter(addresses_in_text, {*keys.values()})))
        for ids in _steps(list(keys)):
            with messages.changing(db):
                query = "DELETE FROM sendtrail.outgoing WHERE id = ANY(%s) AND ended_at IS NOT NULL"
                db.execute(query, [ids])
        self._after = old[-1] if old else ""


def drop_contents(db: Database, kept_for: timedelta) -> None:
    with transaction(db):
        db.execute(
            f"""
            UPDATE sendtrail.outgoing SET email = NULL, variables = NULL WHERE ctid = ANY(ARRAY(
                SELECT ctid FROM sendtrail.outgoing
                WHERE ended_at < now() - %s AND email IS NOT NULL AND {_IS_PUBLISHED}
                LIMIT %s FOR UPDATE SKIP LOCKED))
            """,
            [kept_for, _AT_ONCE],
        )
        # Of an unknown one they are kept for sending it again, as long as that can be done.
        db.execute(f"""
            UPDATE sendtrail.outgoing SET email = NULL, variables = NULL WHERE ctid = ANY(ARRAY(
                SELECT ctid FROM sendtrail.outgoing
                WHERE state = 'unknown' AND expires_at < now() AND email IS NOT NULL
                  AND {_IS_PUBLISHED}
                FOR UPDATE SKIP LOCKED))
        """)


def pseudonymize_keys(db: Database, keys: list[str]) -> None:
    for some in _steps(keys):
        with transaction(db):
            # No request may be between looking its key up and claiming it.
            advisory_lock(db, "rules")
            with messages.changing(db):
                sends.pseudonymize_keys(db, some)


def _prune_liftings(db: Database, kept: timedelta) -> None:
    query = """
        DELETE FROM sendtrail.suppressions WHERE ctid = ANY(ARRAY(
            SELECT ctid FROM sendtrail.suppressions WHERE reason = '' AND changed_at < now() - %s
            LIMIT %s FOR UPDATE SKIP LOCKED))
    """
    db.execute(query, [kept, _AT_ONCE])


def _steps(items: list[str]) -> Iterator[list[str]]:
    for start in range(0, len(items), _AT_ONCE_UNDER_LOCK):
        yield items[start : start + _AT_ONCE_UNDER_LOCK]
