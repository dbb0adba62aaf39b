"""The store of what holds mail back: an operator's pauses, and a circuit breaker."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, NamedTuple, get_args

from sendtrail.domain.sending import messages, obstacles
from sendtrail.domain.tenants.reach import Reach, tenant_of
from sendtrail.infra.backoff import Backoff
from sendtrail.infra.database import Database, fill_in_matching, transaction

PauseScope = Literal["all", "tenant", "journey", "tag"]
BreakerCause = Literal["key_refused", "quota", "unavailable"]
BREAKER_CAUSES: tuple[BreakerCause, ...] = get_args(BreakerCause)
PAUSED, UNVERIFIED, EARLIER_STEP = "paused", "domain_not_verified", "earlier_step"
_PROBE_BACKOFF = Backoff(0.5, 15)
_FIRST_PAUSE = timedelta(seconds=0.25)


class Target(NamedTuple):
    """The mail that a pause holds."""

    scope: PauseScope
    name: str = ""  # a tenant, a journey's id, or a tag as name=value
    tenant: str | None = None  # narrows a journey or a tag to this tenant's mail

    def describe(self) -> str:
        whose = f"{self.tenant}'s mail" if self.tenant else "the mail"
        what = "with the tag" if self.scope == "tag" else f"of the {self.scope}"
        return "all mail" if self.scope == "all" else f"{whose} {what} {self.name}"


@dataclass(frozen=True)
class Pause:
    scope: PauseScope
    name: str
    tenant: str | None  # if it holds only this tenant's mail of a journey or with a tag
    since: datetime
    by_tenant: str | None  # None if an operator made it
    reason: str | None  # if it was made automatically

    @property
    def target(self) -> Target:
        return Target(self.scope, self.name, self.tenant)

    @property
    def whose(self) -> str | None:
        """The tenant that it names."""
        return self.name if self.scope == "tenant" else self.tenant

    @property
    def fields(self) -> dict[str, str]:
        """What a request to resume it names."""
        named = {self.scope: self.name, **({"tenant": self.tenant} if self.tenant else {})}
        return {} if self.scope == "all" else named


@dataclass(frozen=True)
class Breaker:
    cause: BreakerCause
    detail: str
    since: datetime


def pause(
    db: Database,
    scope: PauseScope,
    name: str = "",
    tenant: str | None = None,
    *,
    by_tenant: str | None = None,
    reason: str | None = None,
) -> bool:
    """Return whether anything changed.

    An operator's pause takes over a tenant's own, and never the other way round.
    """
    query = """
        INSERT INTO sendtrail.pauses (scope, name, tenant, by_tenant, reason)
        VALUES (%s, %s, %s, %s, %s)
        ON CONFLICT (scope, name, tenant) DO UPDATE SET by_tenant = NULL, reason = excluded.reason
        WHERE excluded.by_tenant IS NULL AND pauses.by_tenant IS NOT NULL
    """
    with messages.changing(db):
        return db.execute(query, [scope, name, tenant or "", by_tenant, reason]).rowcount > 0


def resume(
    db: Database,
    scope: PauseScope,
    name: str = "",
    tenant: str | None = None,
    *,
    by_tenant: str | None = None,
) -> bool:
    """Return whether a pause was ended. A tenant can end only its own."""
    query = "DELETE FROM sendtrail.pauses WHERE {matching}"
    conditions = {"(scope, name, tenant) = (%s, %s, %s)": (scope, name, tenant or "")}
    statement = fill_in_matching(query, {**conditions, "by_tenant = %s": by_tenant})
    with messages.changing(db):
        if was_paused := db.execute(*statement).rowcount > 0:
            messages.release(db, PAUSED)
            if by_tenant is None:
                _note_resumption(db, name if scope == "tenant" else tenant or "")
    return was_paused


def _note_resumption(db: Database, tenant: str) -> None:
    query = """
        INSERT INTO sendtrail.resumptions VALUES (%s, clock_timestamp())
        ON CONFLICT (tenant) DO UPDATE SET resumed_at = excluded.resumed_at
    """
    db.execute(query, [tenant])


def delete_pauses_of(db: Database, tenants: Sequence[str]) -> None:
    query = """
        DELETE FROM sendtrail.pauses
        WHERE CASE scope WHEN 'tenant' THEN name ELSE tenant END = ANY(%s)
    """
    db.execute(query, [list(tenants)])
    db.execute("DELETE FROM sendtrail.resumptions WHERE tenant = ANY(%s)", [list(tenants)])


def release_steps(db: Database) -> None:
    """Queue again the steps that waited for Resend's answer to an earlier one."""
    query = f"""
        SELECT id FROM sendtrail.outgoing AS later WHERE state = 'held' AND reason = %s
        AND (SELECT state FROM ({obstacles.earlier_step_of("later.id")}) AS earlier)
            IS DISTINCT FROM 'sending'
    """
    with transaction(db):
        ids = [message_id for (message_id,) in db.execute(query, [EARLIER_STEP])]
    if ids:
        with messages.changing(db):
            messages.move(db, ids, ["held"], "queued")


def list_pauses(db: Database, reach: Reach) -> list[Pause]:
    query = """
        SELECT scope, name, nullif(tenant, ''), since,
            CASE WHEN by_tenant = coalesce(%(tenant)s, by_tenant) THEN by_tenant END, reason
        FROM sendtrail.pauses
        WHERE %(tenant)s::text IS NULL OR tenant = %(tenant)s
           OR (scope, name) IN (('all', ''), ('tenant', %(tenant)s))
           OR scope = 'journey' AND name IN (
               SELECT id FROM sendtrail.journeys WHERE journeys.tenant = %(tenant)s)
        ORDER BY since
    """
    return [Pause(*row) for row in db.execute(query, {"tenant": tenant_of(reach)})]


def any_tagged(db: Database, message_ids: list[str], tag: str) -> bool:
    query = f"""
        SELECT FROM sendtrail.outgoing
        WHERE id = ANY(%(ids)s) AND {obstacles.has_tag("%(tag)s::text")} LIMIT 1
    """
    return db.execute(query, {"ids": message_ids, "tag": tag}).rowcount > 0


def read_breaker(db: Database) -> Breaker | None:
    row = db.execute("SELECT cause, detail, since FROM sendtrail.stoppage").fetchone()
    return Breaker(*row) if row else None


def open_breaker(
    db: Database, cause: BreakerCause, detail: str, pause: timedelta = _FIRST_PAUSE
) -> None:
    db.execute(
        """
        INSERT INTO sendtrail.stoppage (cause, detail, probe_at) VALUES (%s, %s, now() + %s)
        ON CONFLICT (only_row) DO UPDATE SET cause = excluded.cause, detail = excluded.detail
        """,
        [cause, detail, pause],
    )


def close_breaker(db: Database) -> None:
    # Resend may accept mail and only then fail it for the quota, so an earlier try proves nothing.
    db.execute("DELETE FROM sendtrail.stoppage WHERE cause <> 'quota' OR probes > 0")


def must_wait(db: Database) -> bool:
    return db.execute("SELECT FROM sendtrail.stoppage WHERE probe_at > now()").rowcount > 0


def take_probe(db: Database) -> int | None:
    """Return the probe's number, or None if the breaker is closed."""
    row = db.execute(f"""
        UPDATE sendtrail.stoppage SET probes = probes + 1,
            probe_at = now() + {_PROBE_BACKOFF.sql("probes")}
        RETURNING probes
    """).fetchone()
    return int(row[0]) if row else None
