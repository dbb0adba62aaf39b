"""The store of deliveries. The view `sendtrail.gaps` says which of them are gaps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, get_args

import msgspec

from sendtrail.domain.gaps.deliveries import Delivery
from sendtrail.domain.tenants.reach import Reach, tenant_of
from sendtrail.infra.database import (
    Database,
    advisory_lock,
    fill_in_matching,
    select_matching,
    transaction,
)

Kind = Literal["no_outcome", "no_sent", "delayed"]
Diagnosis = Literal["event_lost", "mail_stuck", "canceled", "not_found", "unclear"]
_UPKEEP_LIMIT = 20_000

_COLUMNS = "tenant, email_created_at, sent_at, delayed_at, ended_at, answered_at"
_MERGED = """
    coalesce(known.tenant, excluded.tenant),
    least(known.email_created_at, excluded.email_created_at),
    least(known.sent_at, excluded.sent_at),
    least(known.delayed_at, excluded.delayed_at),
    least(known.ended_at, excluded.ended_at),
    least(known.answered_at, excluded.answered_at)
"""
_RECORD = f"""
    INSERT INTO sendtrail.deliveries AS known
    SELECT * FROM json_populate_recordset(NULL::sendtrail.deliveries, %s::json)
    ON CONFLICT (email_id, recipient) DO UPDATE SET ({_COLUMNS}) = ({_MERGED})
    WHERE ({_MERGED}) IS DISTINCT FROM (
        known.tenant, known.email_created_at,
        known.sent_at, known.delayed_at, known.ended_at, known.answered_at)
"""
_PRUNE = """
    DELETE FROM sendtrail.deliveries WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM sendtrail.deliveries
        WHERE email_created_at < (SELECT watermark - interval '45 days' FROM sendtrail.gap_horizon)
        ORDER BY email_created_at LIMIT %s FOR UPDATE SKIP LOCKED))
"""
# Changes no gap. It takes copied recipients, whom no send names, out of the index of suspects.
_SHARE_SENDS = """
    UPDATE sendtrail.deliveries AS copied
    SET sent_at = (SELECT min(sent_at) FROM sendtrail.deliveries WHERE email_id = copied.email_id)
    WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM sendtrail.deliveries AS answered
        WHERE sent_at IS NULL AND dismissed_at IS NULL
          AND answered_at < (SELECT overdue_before FROM sendtrail.gap_horizon)
          AND EXISTS (SELECT FROM sendtrail.deliveries
                      WHERE email_id = answered.email_id AND sent_at IS NOT NULL)
        LIMIT %s FOR UPDATE SKIP LOCKED))
"""
# The last 30 seconds are read again, since a send is dated a moment before it is committed.
_NOTE_OWN_SENDS = """
    WITH unknown AS (
        SELECT * FROM sendtrail.accepted_emails AS own
        WHERE accepted_at >= (SELECT sends_read_until FROM sendtrail.gap_policy)
          AND (SELECT accepted_at FROM sendtrail.deliveries
               WHERE email_id = own.email_id AND recipient = own.recipient) IS NULL
        ORDER BY accepted_at LIMIT %(most)s),
    noted AS (
        INSERT INTO sendtrail.deliveries AS known
            (email_id, recipient, tenant, email_created_at, accepted_at)
        SELECT DISTINCT ON (email_id, recipient)
            email_id, recipient, tenant, accepted_at, accepted_at
        FROM unknown ORDER BY email_id, recipient
        ON CONFLICT (email_id, recipient) DO UPDATE SET accepted_at = excluded.accepted_at)
    UPDATE sendtrail.gap_policy SET sends_read_until = least(
        now() - interval '30 seconds',
        (SELECT max(accepted_at) FROM unknown HAVING count(*) = %(most)s))
"""


@dataclass(frozen=True)
class Gap:
    email_id: str
    recipient: str
    tenant: str | None
    kind: Kind
    since: datetime
    opened_at: datetime
    last_event: str | None  # as Resend has it
    diagnosis: Diagnosis | None  # None until Resend has been asked


@dataclass(frozen=True)
class Slo:
    tenant: str | None  # None for the default
    slo: timedelta


@dataclass(frozen=True)
class Filter:
    reach: Reach
    kind: Kind | None = None
    diagnosis: Diagnosis | None = None
    email_ids: list[str] | None = None
    since: datetime | None = None
    until: datetime | None = None
    opened_before: datetime | None = None
    recipient: str | None = None
    after: tuple[datetime, str, str] | None = None  # the last row of the page before
    diagnosed_before: datetime | None = None

    def conditions(self) -> dict[str, object]:
        return {
            "tenant = %s": tenant_of(self.reach),
            "kind = %s": self.kind,
            "diagnosis = %s": self.diagnosis,
            "email_id = ANY(%s)": self.email_ids,
            "since >= %s": self.since,
            "since < %s": self.until,
            "opened_at <= %s": self.opened_before,
            "recipient = %s": self.recipient,
            "email_id NOT IN (SELECT email_id FROM sendtrail.inquiries WHERE answered_at > %s)": (
                self.diagnosis and self.diagnosed_before
            ),
            "(since, email_id, recipient) > (%s, %s, %s)": self.after,
        }


def record(db: Database, deliveries: Sequence[Delivery]) -> None:
    if deliveries:
        db.execute(_RECORD, [msgspec.json.encode(deliveries).decode()])


def note_own_sends(db: Database) -> None:
    """Start the wait of each email that Resend accepted from the sender, webhook or no webhook."""
    with transaction(db):
        advisory_lock(db, "own-sends")
        db.execute(_NOTE_OWN_SENDS, {"most": _UPKEEP_LIMIT})


def erase_recipient(db: Database, recipient: str, email_ids: list[str]) -> int:
    """The send may have named only this person, so the others' rows take it over."""
    [[erased]] = db.execute(
        """
        WITH erased AS (
            DELETE FROM sendtrail.deliveries
            WHERE email_id = ANY(%(email_ids)s) AND recipient = %(recipient)s
            RETURNING email_id, sent_at),
        handed_over AS (
            UPDATE sendtrail.deliveries AS other SET sent_at = erased.sent_at FROM erased
            WHERE other.email_id = erased.email_id AND other.recipient <> %(recipient)s
              AND other.sent_at IS NULL)
        SELECT count(*) FROM erased
        """,
        {"recipient": recipient, "email_ids": email_ids},
    )
    return int(erased)


def set_slo(db: Database, slo: timedelta) -> None:
    db.execute(
        """
        INSERT INTO sendtrail.gap_policy (slo) VALUES (make_interval(secs => %s))
        ON CONFLICT (only_row) DO UPDATE SET slo = excluded.slo
        """,
        [slo.total_seconds()],
    )


def tidy(db: Database) -> None:
    with transaction(db):
        db.execute(_PRUNE, [_UPKEEP_LIMIT])
        db.execute(_SHARE_SENDS, [_UPKEEP_LIMIT])


def set_tenant_slo(db: Database, tenant: str, slo: timedelta | None) -> None:
    with db.transaction():
        db.execute("DELETE FROM sendtrail.tenant_slos WHERE tenant = %s", [tenant])
        if slo:
            query = "INSERT INTO sendtrail.tenant_slos VALUES (%s, make_interval(secs => %s))"
            db.execute(query, [tenant, slo.total_seconds()])


def read_slos(db: Database, reach: Reach) -> list[Slo]:
    """Return the default SLO, and then the tenants' own."""
    query = """
        SELECT NULL AS tenant, slo FROM sendtrail.gap_policy UNION ALL
        SELECT tenant, slo FROM sendtrail.tenant_slos WHERE {matching} ORDER BY tenant NULLS FIRST
    """
    return [
        Slo(**row) for row in select_matching(db, query, {"tenant = %s": tenant_of(reach)}, None)
    ]


def survey_gaps(db: Database) -> dict[str, tuple[int, timedelta]]:
    """Return for each kind how many are open, and for how long the oldest has been."""
    with transaction(db):
        rows = db.execute("""
            SELECT kind, count(*), (SELECT watermark FROM sendtrail.gap_horizon) - min(opened_at)
            FROM sendtrail.gaps GROUP BY kind
        """)
        found = {kind: (count, longest) for kind, count, longest in rows}
    return {kind: found.get(kind, (0, timedelta())) for kind in get_args(Kind)}


def find_gaps(db: Database, limit: int | None, chosen: Filter) -> Iterator[Gap]:
    """Yield the open gaps, oldest first."""
    query = """
        SELECT * FROM sendtrail.diagnosed_gaps WHERE {matching} ORDER BY since, email_id, recipient
    """
    return (Gap(**row) for row in select_matching(db, query, chosen.conditions(), limit))


def count_gaps(db: Database, chosen: Filter) -> dict[str, int]:
    query = "SELECT kind, count(*) FROM sendtrail.diagnosed_gaps WHERE {matching} GROUP BY kind"
    with transaction(db):
        counted = db.execute(*fill_in_matching(query, chosen.conditions())).fetchall()
    return dict.fromkeys(get_args(Kind), 0) | dict(counted)


def count_by_tenant(db: Database) -> dict[tuple[str | None, str], int]:
    with transaction(db):
        rows = db.execute("SELECT tenant, kind, count(*) FROM sendtrail.gaps GROUP BY tenant, kind")
        return {(tenant, kind): count for tenant, kind, count in rows}
