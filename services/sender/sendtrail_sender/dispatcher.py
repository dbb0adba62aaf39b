"""Handing batches to Resend, several at a time, within the account's rate limit."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import psycopg

from sendtrail.domain.sending import batches, holds, messages
from sendtrail.domain.sending.batches import Batch
from sendtrail.infra.database import Database, transaction
from sendtrail.infra.service import Sleep
from sendtrail.infra.settings import API_KEY, Settings
from sendtrail.resend.rate_limiter import account_limiter
from sendtrail_sender import batch_builder
from sendtrail_sender.settling import settle
from sendtrail_sender.transport import Accepted, Failure, configure_sdk, try_batch

_AT_ONCE, _UPLOADS_AT_ONCE = 10, 4
_PROBES_TO_A_FRESH = 4
_IDLE_SECONDS = 0.25


class Dispatcher:
    def __init__(
        self, db: Database, sleep: Sleep, settings: Settings, wake: threading.Event
    ) -> None:
        self._db = db
        self._settings = settings
        self._wake = wake
        self._limiter = account_limiter(db, settings, sleep)
        self._credential = batches.credential_of(settings)
        self._builder = batch_builder.BatchBuilder(self._credential)
        self._pool = ThreadPoolExecutor(_AT_ONCE)
        self._tries: dict[Future[Accepted | Failure], Batch] = {}
        if settings.can_call_resend:
            configure_sdk(settings)

    def turn(self) -> float:
        self._wake.clear()
        self._settle_finished()
        if len(self._tries) < _AT_ONCE and (batch := self._take()):
            attempt = self._pool.submit(self._try, batch)
            self._tries[attempt] = batch
            attempt.add_done_callback(lambda _: self._wake.set())
        else:
            self._wake.wait(_IDLE_SECONDS)
        return 0

    def close(self) -> None:
        """An answer that cannot be recorded is not lost: the batch is repeated."""
        self._pool.shutdown()
        with suppress(psycopg.Error):
            self._settle_finished()

    def _take(self) -> Batch | None:
        db, credential = self._db, self._credential
        holds.release_steps(db)
        uploads = sum(batch.is_upload for batch in self._tries.values()) < _UPLOADS_AT_ONCE
        in_doubt = partial(batches.lease_due, db, credential, uploads=uploads)
        build = partial(self._builder.build_next, db, uploads=uploads)
        with transaction(db):
            is_due = batches.any_due(db, credential, uploads=uploads)
            is_due = is_due or batch_builder.any_due(db, uploads=uploads)
            if not is_due or holds.must_wait(db):
                return None
        # Waiting comes first, so that nothing stands between a lease and its call.
        self._limiter.wait_for_turn()
        self._settle_finished()
        with messages.changing(db):
            if holds.must_wait(db):
                return None
            if (probe := holds.take_probe(db)) is None:
                return in_doubt() or build()
            # A probe that fails leaves its mail in doubt. So it is a single message, and mostly
            # one in doubt already. But not always, since those may fail for reasons of their own.
            fresh = build(most=1) if probe % _PROBES_TO_A_FRESH == 0 else None
            return fresh or in_doubt() or build(most=1)

    def _try(self, batch: Batch) -> Accepted | Failure:
        if not self._settings.can_call_resend:
            return Failure("key_refused", f"{API_KEY} is not set.", definite=True)
        return try_batch(batch, self._settings)

    def _settle_finished(self) -> None:
        for attempt in [attempt for attempt in self._tries if attempt.done()]:
            batch, result = self._tries.pop(attempt), attempt.result()
            if isinstance(result, Failure) and result.trouble == "rate_limited":
                self._limiter.hold_as_asked(result.headers)
            settle(self._db, batch, result)
