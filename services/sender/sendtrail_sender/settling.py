"""Recording what came of a batch's try."""

import structlog

from sendtrail.domain.sending import batches, holds, messages, metrics
from sendtrail.domain.sending.batches import Batch
from sendtrail.domain.sending.domains import TEST_DOMAIN
from sendtrail.infra.database import Database
from sendtrail_sender.transport import Accepted, Failure, is_about_the_domain

log = structlog.get_logger()


def settle(db: Database, batch: Batch, result: Accepted | Failure) -> None:
    with messages.changing(db):
        if isinstance(result, Accepted):
            _record_answer(db, batch, result)
        else:
            _record_failure(db, batch, result)
        if isinstance(result, Failure) or result.rejections:
            metrics.count_moved(
                "canceled", messages.cancel_of_removed_tenants(db, batch.message_ids)
            )
    metrics.TRIES["accepted" if isinstance(result, Accepted) else result.trouble].inc()


def _record_answer(db: Database, batch: Batch, answer: Accepted) -> None:
    batches.remove(db, batch)
    holds.close_breaker(db)
    messages.note_accepted(db, answer.email_ids)
    metrics.count_moved("sent", len(answer.email_ids))
    for message_id, cause in answer.rejections.items():
        for_domain = is_about_the_domain(cause) and _share_an_own_domain(db, [message_id])
        _reject(db, [message_id], cause, for_domain=for_domain)


def _record_failure(db: Database, batch: Batch, failure: Failure) -> None:
    trouble, ids = failure.trouble, batch.message_ids
    log.warning("try_failed", batch=batch.id, trouble=trouble, error=failure.detail)
    # A batch that keeps failing says more about itself than about Resend.
    if trouble in holds.BREAKER_CAUSES and (batch.tries == 1 or trouble != "unavailable"):
        holds.open_breaker(db, trouble, failure.detail)
    elif trouble in ("invalid", "domain"):
        holds.close_breaker(db)

    if trouble == "key_reused":
        batches.remove(db, batch)
        batches.give_up(db, ids, "idempotency_conflict")
    elif not (failure.definite and batches.dissolve(db, batch)):
        batches.retry_later(db, batch)
    elif trouble not in ("invalid", "domain"):
        messages.move(db, ids, ["sending"], "queued")
    elif (for_domain := trouble == "domain" and _share_an_own_domain(db, ids)) or len(ids) == 1:
        _reject(db, ids, failure.detail, for_domain=for_domain)
    else:
        # Resend refused all for the sake of some. Halving finds those.
        messages.move(db, ids, ["sending"], "queued", batch_limit=len(ids) // 2)


def _reject(db: Database, ids: list[str], cause: str, *, for_domain: bool) -> None:
    if for_domain:
        messages.move(db, ids, messages.IN_DOUBT, "held", holds.UNVERIFIED)
    else:
        metrics.count_moved("failed", messages.move(db, ids, messages.IN_DOUBT, "failed", cause))


def _share_an_own_domain(db: Database, ids: list[str]) -> bool:
    query = "SELECT DISTINCT domain FROM sendtrail.outgoing WHERE id = ANY(%s)"
    domains = db.execute(query, [ids]).fetchall()
    return len(domains) == 1 and domains[0][0] not in (TEST_DOMAIN, "")  # A template has none.
