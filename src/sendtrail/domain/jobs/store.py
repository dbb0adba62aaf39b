"""The store of jobs: long work that outlives the process that began it."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from typing import Any, Literal

import msgspec

from sendtrail.domain.tenants.reach import Reach, tenant_of
from sendtrail.infra.database import Database, select_matching
from sendtrail.infra.text import storable

State = Literal["running", "done", "failed", "canceled"]
LEASE = timedelta(seconds=30)  # It is renewed for as long as a step runs.
_KEPT = timedelta(days=30)


@dataclass(frozen=True)
class Job:
    id: str
    kind: str
    tenant: str | None
    started_by: str
    state: State
    total: int | None  # None until it has been counted
    done: int
    result: dict[str, Any]
    error: str | None  # why it failed, or why its last step is being tried again
    created_at: datetime
    updated_at: datetime
    ended_at: datetime | None


@dataclass(frozen=True)
class Progress:
    """What a job reports after each step. It is resumed from its last checkpoint."""

    done: int
    total: int | None
    checkpoint: Any = None
    result: dict[str, Any] | None = None


@dataclass(frozen=True)
class Lease:
    job: Job
    token: str
    arguments: Any
    checkpoint: Any
    failures: int  # in a row


_COLUMNS = ", ".join(field.name for field in fields(Job))
_HIDDEN_CAUSE = """
    CASE WHEN failures > 0 AND error IS NOT NULL THEN 'A server failed. Its log has the cause.'
    ELSE error END AS error
"""
_HELD = "id = %(id)s AND lease = %(token)s AND state = 'running'"


def add(
    db: Database,
    kind: str,
    arguments: object,
    *,
    tenant: str | None,
    started_by: str,
    total: int | None = None,
    reserved: bool = False,
    result: dict[str, Any] | None = None,
) -> Job:
    """For as long as a lease, a reserved job goes only to a process that asks for it by id."""
    query = f"""
        INSERT INTO sendtrail.jobs (id, kind, tenant, started_by, total, arguments, result, due_at)
        VALUES (%s, %s, %s, %s, %s, %s::jsonb, %s::jsonb, now() + %s) RETURNING {_COLUMNS}
    """
    job_id = f"job_{secrets.token_hex(8)}"
    delay = LEASE if reserved else timedelta()
    documents = _json(arguments), _json(result or {})
    [row] = db.execute(query, [job_id, kind, tenant, started_by, total, *documents, delay])
    return Job(*row)


def list_jobs(
    db: Database,
    limit: int | None,
    reach: Reach,
    *,
    job_id: str | None = None,
    kind: str | None = None,
    state: State | None = None,
    result_has: dict[str, Any] | None = None,
    before: tuple[datetime, str] | None = None,
    hide_causes: bool = False,
) -> Iterator[Job]:
    """A failure's cause can name our servers. A refusal's is the caller's to know."""
    columns = _COLUMNS.replace("error", _HIDDEN_CAUSE) if hide_causes else _COLUMNS
    query = f"""
        SELECT {columns} FROM sendtrail.jobs WHERE {{matching}} ORDER BY created_at DESC, id DESC
    """
    conditions = {
        "tenant = %s": tenant_of(reach),
        "id = %s": job_id,
        "kind = %s": kind,
        "state = %s": state,
        "result @> %s::jsonb": result_has and _json(result_has),
        "(created_at, id) < (%s, %s)": before,
    }
    return (Job(**row) for row in select_matching(db, query, conditions, limit))


def lease(db: Database, job_id: str | None = None) -> Lease | None:
    """Take this job, or the one that has waited longest, unless another process has it.

    A lease that ran out counts as a failure, so that a job which kills its process has an end.
    """
    query = f"""
        UPDATE sendtrail.jobs SET lease = %(token)s, due_at = now() + %(lease)s,
            failures = failures + (lease IS NOT NULL)::integer
        WHERE id = (SELECT id FROM sendtrail.jobs
                    WHERE state = 'running' AND id = coalesce(%(id)s, id)
                        AND (due_at <= now() OR (id = %(id)s AND lease IS NULL))
                    ORDER BY due_at, updated_at LIMIT 1 FOR UPDATE SKIP LOCKED)
        RETURNING arguments, checkpoint, failures, {_COLUMNS}
    """
    token = secrets.token_hex(8)
    row = db.execute(query, {"token": token, "lease": LEASE, "id": job_id}).fetchone()
    return Lease(Job(*row[3:]), token, *row[:3]) if row else None


def record(db: Database, held: Lease, progress: Progress) -> bool:
    """Renew the lease too. Return False if the job was canceled, or is another's by now."""
    changes = """
        done = %(done)s, total = %(total)s, checkpoint = %(checkpoint)s::jsonb,
        result = result || %(result)s::jsonb, failures = 0, error = NULL, due_at = now() + %(lease)s
    """
    return _update(
        db,
        held,
        changes,
        done=progress.done,
        total=progress.total,
        checkpoint=_json(progress.checkpoint),
        result=_json(progress.result or {}),
        lease=LEASE,
    )


def renew(db: Database, held: Lease) -> None:
    _update(db, held, "due_at = now() + %(lease)s", lease=LEASE)


def release(db: Database, held: Lease) -> None:
    _update(db, held, "lease = NULL, due_at = now()")


def revoke_lease(db: Database, job_id: str, *, reserved: bool = False) -> Job | None:
    """Make a running job like one just added. A process that has it stops after its step."""
    query = f"""
        UPDATE sendtrail.jobs SET lease = NULL, due_at = now() + %s
        WHERE id = %s AND state = 'running' RETURNING {_COLUMNS}
    """
    row = db.execute(query, [LEASE if reserved else timedelta(), job_id]).fetchone()
    return Job(*row) if row else None


def requeue(db: Database, tenant: str | None) -> None:
    """Put a tenant's waiting jobs behind all others, so that turns are shared between tenants."""
    query = """
        UPDATE sendtrail.jobs SET due_at = now() WHERE id IN (
            SELECT id FROM sendtrail.jobs
            WHERE state = 'running' AND due_at < now() AND tenant IS NOT DISTINCT FROM %s
            FOR UPDATE SKIP LOCKED)
    """
    db.execute(query, [tenant])


def retry_later(db: Database, held: Lease, error: str, seconds: float, failures: int) -> None:
    changes = "lease = NULL, due_at = now() + %(pause)s, failures = %(failures)s, error = %(error)s"
    pause = timedelta(seconds=seconds)
    _update(db, held, changes, pause=pause, failures=failures, error=storable(error, 2000))


def end(db: Database, held: Lease, error: str | None = None, failures: int = 0) -> None:
    state = "done" if error is None else "failed"
    changes = f"state = %(state)s, error = %(error)s, failures = %(failures)s, {_ENDED}"
    _update(
        db, held, changes, state=state, failures=failures, error=error and storable(error, 2000)
    )


def cancel(db: Database, job_id: str) -> bool:
    query = f"""
        UPDATE sendtrail.jobs SET state = 'canceled', updated_at = now(), {_ENDED}
        WHERE id = %s AND state = 'running'
    """
    return db.execute(query, [job_id]).rowcount > 0


def delete_old(db: Database) -> None:
    db.execute("DELETE FROM sendtrail.jobs WHERE ended_at < now() - %s", [_KEPT])


# The arguments and the checkpoint can name a person.
_ENDED = "ended_at = now(), lease = NULL, arguments = NULL, checkpoint = NULL"


def _update(db: Database, held: Lease, changes: str, **values: object) -> bool:
    query = f"UPDATE sendtrail.jobs SET updated_at = now(), {changes} WHERE {_HELD}"
    return db.execute(query, values | {"id": held.job.id, "token": held.token}).rowcount > 0


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
