"""Reading Resend's lists: its suppressions once, and its domains every few minutes."""

import threading
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
import structlog

from sendtrail.domain.addresses.normalizing import normal_address
from sendtrail.domain.sending import domains, holds, messages
from sendtrail.domain.sending.domains import DomainUpdate
from sendtrail.domain.suppressions import respelling
from sendtrail.domain.suppressions import store as suppressions
from sendtrail.infra.database import Database
from sendtrail.infra.periodic import PeriodicTask
from sendtrail.infra.service import Sleep
from sendtrail.infra.settings import Settings
from sendtrail.infra.text import storable
from sendtrail.resend.client import Instant, Resend, ResendError
from sendtrail.resend.rate_limiter import background_limiter
from sendtrail.resend.webhooks import PAGE_SIZE, Page

log = structlog.get_logger()

_DOMAINS_APART = timedelta(minutes=5)
_SOONEST = timedelta(seconds=5)


class _Suppression(msgspec.Struct):
    id: str
    email: str
    created_at: Instant
    origin: str | None = None
    source_id: str | None = None


class Signals:
    def __init__(self) -> None:
        self.domain_refused = threading.Event()  # It may have been verified a moment ago.
        self.has_tried = threading.Event()


class ListReader:
    def __init__(self, db: Database, sleep: Sleep, settings: Settings, signals: Signals) -> None:
        self._db = db
        self._signals = signals
        self._resend = Resend(settings, background_limiter(db, settings, sleep))
        self._respell = PeriodicTask(respelling.catch_up, pause=_DOMAINS_APART.total_seconds())

    def close(self) -> None:
        self._resend.close()

    def turn(self) -> float:
        try:
            apart = _SOONEST if self._signals.domain_refused.is_set() else _DOMAINS_APART
            if self._take("domains", "read_at IS NULL OR read_at < now() - %s", apart):
                self._read_domains()
            if self._take("suppressions", "read_at IS NULL"):
                self._read_suppressions()
                return 0
        except ResendError as error:
            log.error("list_unread", error=str(error))
            return 10
        finally:
            self._signals.has_tried.set()
        self._respell(self._db)
        return 1

    def _take(self, name: str, condition: str, *values: object) -> bool:
        """Take the turn to read a list, which lapses after a moment if we die."""
        query = f"""
            UPDATE sendtrail.list_readings SET tried_at = now()
            WHERE list = %s AND ({condition}) AND (tried_at IS NULL OR tried_at < now() - %s)
        """
        return self._db.execute(query, [name, *values, _SOONEST]).rowcount > 0

    def _read_domains(self) -> None:
        db, asked_at = self._db, datetime.now(UTC)
        self._signals.domain_refused.clear()
        listed = self._resend.get(Page[dict[str, Any]], "domains").data  # With no limit, all.
        updates = [domains.read_domain(domain, asked_at) for domain in listed]
        gone = domains.known_domains(db).keys() - {domain.name for domain in updates}
        with messages.changing(db):
            domains.record_domains(
                db, updates + [DomainUpdate(n, asked_at, False, "deleted") for n in gone]
            )
            messages.release(db, holds.UNVERIFIED, [d.name for d in updates if d.can_send])
            db.execute("UPDATE sendtrail.list_readings SET read_at = now() WHERE list = 'domains'")

    def _read_suppressions(self) -> None:
        db = self._db
        [[cursor]] = db.execute(
            "SELECT cursor FROM sendtrail.list_readings WHERE list = 'suppressions'"
        )
        try:
            page = self._resend.get(
                Page[_Suppression], "suppressions", limit=PAGE_SIZE, after=cursor
            )
        except ResendError as error:
            if not (error.may_pass or error.refuses_key):
                self._note_suppressions_read(None, finished=False)  # The cursor's entry has gone.
            raise
        with messages.changing(db):
            suppressions.record(db, map(_update_of, page.data))
            finished = not (page.data and page.has_more)
            self._note_suppressions_read(None if finished else page.data[-1].id, finished=finished)

    def _note_suppressions_read(self, cursor: str | None, *, finished: bool) -> None:
        query = """
            UPDATE sendtrail.list_readings
            SET cursor = %s, tried_at = NULL, read_at = CASE WHEN %s THEN now() END
            WHERE list = 'suppressions'
        """
        self._db.execute(query, [cursor, finished])


def _update_of(entry: _Suppression) -> suppressions.Update:
    reason, cause = storable(entry.origin or "manual"), storable(entry.source_id or "")
    happened_at = min(entry.created_at, datetime.now(UTC))  # Or it would override later news.
    return suppressions.Update(normal_address(entry.email), happened_at, reason, cause)
