"""Taking a person out of what jobs hold."""

from sendtrail.domain.erasure.redaction import redact, redact_json
from sendtrail.domain.events.mentions import addresses_in_json
from sendtrail.infra.database import Database, transaction


def redact_job(db: Database, job_id: str, address: str) -> bool:
    """Return False if the job is running and needs the address. It drops that when it ends."""
    query = """
        SELECT state, concat(arguments, checkpoint, result, to_json(error)), result::text, error
        FROM sendtrail.jobs WHERE id = %s FOR UPDATE
    """
    with transaction(db):
        for state, held, result, error in db.execute(query, [job_id]).fetchall():
            if address not in addresses_in_json(held):
                continue
            if state == "running":
                return False
            db.execute(
                "UPDATE sendtrail.jobs SET result = %s::jsonb, error = %s WHERE id = %s",
                [redact_json(result, address), error and redact(error, address), job_id],
            )
    return True
