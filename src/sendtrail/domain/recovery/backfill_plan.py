"""The store of what a backfill has found in Resend's lists, so that it can be resumed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sendtrail.infra.database import Database, transaction
from sendtrail.infra.text import storable
from sendtrail.resend.webhooks import Listed

# To be fetched; one of our webhook's first events; or a later one, which is the reconciler's.
Role = Literal["wanted", "seam", "lost"]


@dataclass(frozen=True)
class Plan:
    db: Database
    job_id: str

    def add(self, role: Role, webhook_id: str, events: Sequence[Listed]) -> None:
        query = """
            INSERT INTO sendtrail.backfill_events
                (job_id, role, webhook_id, event_id, type, status, created_at)
            SELECT %s, %s, %s, * FROM unnest(%s::text[], %s::text[], %s::text[], %s::timestamptz[])
            ON CONFLICT DO NOTHING
        """
        rows = [(e.id, storable(e.type), storable(e.status), e.created_at) for e in events]
        if rows:
            columns = map(list, zip(*rows, strict=True))
            self.db.execute(query, [self.job_id, role, webhook_id, *columns])

    def oldest(self, role: Role, most: int) -> list[tuple[str, Listed]]:
        """Return events, each with its webhook's id."""
        query = """
            SELECT webhook_id, event_id, type, created_at, status FROM sendtrail.backfill_events
            WHERE job_id = %s AND role = %s ORDER BY created_at LIMIT %s
        """
        with transaction(self.db):
            rows = self.db.execute(query, [self.job_id, role, most])
            return [(webhook_id, Listed(*event)) for webhook_id, *event in rows]

    def remove(self, role: Role, event_ids: list[str]) -> None:
        query = """
            DELETE FROM sendtrail.backfill_events
            WHERE job_id = %s AND role = %s AND event_id = ANY(%s)
        """
        with transaction(self.db):
            self.db.execute(query, [self.job_id, role, event_ids])

    def share(self, event_ids: list[str]) -> set[str]:
        """Return those that the seam has under the same id. They are no other event's double."""
        query = """
            UPDATE sendtrail.backfill_events SET shared = true
            WHERE job_id = %s AND role = 'seam' AND event_id = ANY(%s) RETURNING event_id
        """
        with transaction(self.db):
            return {id_ for (id_,) in self.db.execute(query, [self.job_id, event_ids])}

    def count_by_type(self, role: Role) -> dict[str, int]:
        query = """
            SELECT type, count(*) FROM sendtrail.backfill_events
            WHERE job_id = %s AND role = %s GROUP BY type
        """
        return dict(self.db.execute(query, [self.job_id, role]).fetchall())

    def seam(self, event_type: str) -> list[tuple[str, bytes | None]]:
        """Return the id and the digest of our webhook's first events of a type."""
        query = """
            SELECT event_id, digest FROM sendtrail.backfill_events
            WHERE job_id = %s AND role = 'seam' AND type = %s AND NOT shared
        """
        with transaction(self.db):
            return self.db.execute(query, [self.job_id, event_type]).fetchall()

    def note_digest(self, event_id: str, digest: bytes) -> None:
        query = """
            UPDATE sendtrail.backfill_events SET digest = %s
            WHERE job_id = %s AND role = 'seam' AND event_id = %s
        """
        self.db.execute(query, [digest, self.job_id, event_id])

    def take_over(self, job_id: str) -> None:
        """Move a dry run's findings here, so that Resend's lists need not be read again."""
        query = "UPDATE sendtrail.backfill_events SET job_id = %s WHERE job_id = %s"
        self.db.execute(query, [self.job_id, job_id])
