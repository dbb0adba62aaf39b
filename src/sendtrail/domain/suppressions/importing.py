"""Importing a list of suppressions, as a job: first here, and then at Resend's slower pace."""

from contextlib import closing

from sendtrail.domain.jobs.runner import Steps
from sendtrail.domain.jobs.store import Lease, Progress
from sendtrail.domain.sending import messages
from sendtrail.domain.suppressions import store as suppressions
from sendtrail.domain.suppressions.address_set import AddressSet
from sendtrail.domain.suppressions.suppressing import PER_REQUEST, open_resend, write_to_resend
from sendtrail.errors import RefusedError, SendtrailError
from sendtrail.infra.database import Database
from sendtrail.infra.settings import Settings
from sendtrail.resend.client import ResendError


def store_input(db: Database, job_id: str, addresses: AddressSet) -> None:
    """Call it in the transaction that adds the job. A trigger deletes it when the job ends."""
    table = "sendtrail.import_parts (job_id, number, size, addresses)"
    with db.cursor().copy(f"COPY {table} FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["text", "integer", "integer", "text[]"])
        for number, part in enumerate(addresses.in_parts(suppressions.AT_ONCE)):
            copy.write_row([job_id, number, len(part), part])


def run_import(db: Database, settings: Settings, held: Lease) -> Steps:
    """An address counts as done once both lists have it."""
    job = held.job
    while _suppress_next_part(db, job.id):
        yield Progress(0, job.total, result=_counts_here(db, job.id))
    number, start, written = held.checkpoint or (0, 0, 0)
    done = job.done
    if not held.checkpoint:
        result = _counts_here(db, job.id) | {"written_to_resend": 0}
        yield Progress(0, job.total, (0, 0, 0), result)
    try:
        with closing(open_resend(db, settings)) as resend:
            while part := _read(db, job.id, number, start):
                # One that was lifted since it was imported must not come back by way of Resend.
                still = suppressions.reasons_for(db, [address for address in part if address])
                written += write_to_resend(resend, list(still), suppress=True)
                done, start = done + len(part), start + len(part)
                if not _read(db, job.id, number, start):
                    number, start = number + 1, 0
                result = {"written_to_resend": written}
                yield Progress(done, job.total, (number, start, written), result)
    except SendtrailError as error:
        if isinstance(error, ResendError) and error.may_pass:
            raise
        raise RefusedError("unavailable", str(error)) from None


def _suppress_next_part(db: Database, job_id: str) -> bool:
    query = """
        SELECT number, array_remove(addresses, NULL) FROM sendtrail.import_parts
        WHERE job_id = %s AND changed IS NULL ORDER BY number LIMIT 1
    """
    with messages.changing(db):
        if not (part := db.execute(query, [job_id]).fetchone()):
            return False
        suppressions.respell_some(db)
        changed = suppressions.set_by_hand(db, part[1], "manual")
        query = "UPDATE sendtrail.import_parts SET changed = %s WHERE job_id = %s AND number = %s"
        db.execute(query, [changed, job_id, part[0]])
    return True


def _counts_here(db: Database, job_id: str) -> dict[str, int]:
    query = """
        SELECT coalesce(sum(size), 0), coalesce(sum(changed), 0) FROM sendtrail.import_parts
        WHERE job_id = %s AND changed IS NOT NULL
    """
    [[suppressed, changed]] = db.execute(query, [job_id])
    return {"suppressed_here": suppressed, "changed": changed}


def _read(db: Database, job_id: str, number: int, start: int) -> list[str | None]:
    """Return one request's addresses. One that was erased is None."""
    query = "SELECT addresses[%s:%s] FROM sendtrail.import_parts WHERE job_id = %s AND number = %s"
    row = db.execute(query, [start + 1, start + PER_REQUEST, job_id, number]).fetchone()
    return row[0] if row else []
