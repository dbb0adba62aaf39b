"""Making a change once, however often its request comes, and repeating its first answer.

An answer can hold a password or a new key. It is encrypted under the caller's own API key, so
that neither the database nor a backup of it gives one away.
"""

import json
from dataclasses import replace
from typing import Any
from uuid import uuid4

from sendtrail.api.endpoint import Endpoint
from sendtrail.domain.access import answers
from sendtrail.domain.events.mentions import addresses_in_json
from sendtrail.errors import RefusedError, SendtrailError
from sendtrail.infra.database import Database, transaction
from sendtrail.infra.encoding import to_json
from sendtrail.operations.caller import Context
from sendtrail.operations.operation import Request

_CONFLICT = "This Idempotency-Key was already used for a different request."
_IN_PROGRESS = "The first request with this Idempotency-Key has not ended yet. Try again."
_ERASED = "This request was carried out. Its answer named a person who has been erased since."
_INTERRUPTED = (
    "The first request with this Idempotency-Key was interrupted, and may have taken effect. "
    "Check whether it did, and if not, repeat it with a new key."
)


class Attempt:
    def __init__(self, secret: str, key: str, endpoint: Endpoint, fields: dict[str, Any]) -> None:
        self._key = answers.AnswerKey(secret)
        # As the client wrote them: parsed, an age such as 2h would differ at each retry.
        given = {name: value for name, value in fields.items() if value is not None}
        payload = json.dumps([endpoint.method, endpoint.path, given], sort_keys=True)
        self._id = self._key.sign(key.encode())
        self._fingerprint = self._key.sign(self._id + payload.encode())
        self._endpoint, self._own = endpoint, uuid4()

    def run(self, context: Context, request: Request) -> tuple[bytes, bool]:
        """Return the answer, and whether it is an earlier attempt's."""
        db, take_over = context.db, self._endpoint.is_atomic or self._endpoint.is_repeatable
        holder = answers.claim(db, self._id, self._fingerprint, self._own, take_over=take_over)
        if holder.attempt != self._own:
            return self._repeat(holder), True
        try:
            return self._change(context, request), False
        except SendtrailError:  # A request that was refused, or is to be retried, keeps its key.
            answers.release(db, self._id, self._own)
            raise

    def _change(self, context: Context, request: Request) -> bytes:
        operation = self._endpoint.operation
        if not self._endpoint.is_atomic:
            answer = to_json(operation(context, request)).encode()
            self._save(context.db, answer)
            return answer

        def with_answer(context: Context, request: Request) -> Any:
            with transaction(context.db, durable=True):
                result = operation.function(context, request)
                if not self._save(context.db, to_json(result).encode()):
                    raise RefusedError("request_in_progress", _IN_PROGRESS)
            return result

        return to_json(replace(operation, function=with_answer)(context, request)).encode()

    def _save(self, db: Database, answer: bytes) -> bool:
        sealed = self._key.seal(self._id, answer)
        return answers.save(
            db, self._id, self._own, sealed, list(addresses_in_json(answer.decode()))
        )

    def _repeat(self, first: answers.Claim) -> bytes:
        if first.fingerprint != self._fingerprint:
            raise RefusedError("idempotency_conflict", _CONFLICT)
        if first.answer and (answer := self._key.open(self._id, first.answer)):
            return answer
        if first.answer is not None:
            raise RefusedError("conflict", _ERASED)
        if first.is_abandoned:
            raise RefusedError("request_interrupted", _INTERRUPTED)
        raise RefusedError("request_in_progress", _IN_PROGRESS)
