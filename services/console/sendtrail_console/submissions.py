"""Acting once on a form, however often it is sent, and keeping its first result.

A result can hold a password or a new key. It is encrypted under a secret that only the browser
has, so neither the database nor a backup of it gives one away.
"""

import json
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from urllib.parse import unquote
from uuid import uuid4

import msgspec

from sendtrail.domain.access import answers
from sendtrail.domain.access.answers import AnswerKey
from sendtrail.domain.events.mentions import addresses_in_text
from sendtrail.errors import RefusedError
from sendtrail.infra.database import Database
from sendtrail_console.forms import COUNTED

SHOWN_FOR = timedelta(minutes=15)  # how long a result's own page can be opened again
_GONE = (
    "The result of a form is shown only for 15 minutes, and only to the person and browser that "
    "sent it. If it held a password or a key that you did not copy, make a new one."
)
_INTERRUPTED = (
    "This form was sent before. That attempt was interrupted, and may have taken effect. "
    "Check whether it did before you send the form again."
)


class StillRunningError(Exception):
    """The first submission has not ended yet."""


class Result(msgspec.Struct, frozen=True):
    location: str
    html: str | None = None  # if the change answered with a page of its own
    at: datetime = msgspec.field(default_factory=lambda: datetime.now(UTC))


class Submission:
    def __init__(self, db: Database, key: AnswerKey, id_: bytes) -> None:
        self._db, self._key, self.id, self._attempt = db, key, id_, uuid4()

    @classmethod
    def of_form(
        cls, db: Database, key: AnswerKey, token: str, path: str, fields: Mapping[str, str]
    ) -> Submission:
        """A page's forms share its token. With other values, a form is a new submission."""
        given = {name: text for name, text in fields.items() if not name.startswith(COUNTED)}
        return cls(db, key, key.sign(json.dumps([token, path, given], sort_keys=True).encode()))

    @classmethod
    def find(cls, db: Database, key: AnswerKey, id_: str) -> Submission:
        try:
            return cls(db, key, bytes.fromhex(id_))
        except ValueError:
            raise RefusedError("not_found", "There is no such result.") from None

    def claim(self) -> Result | None:
        """Return the first submission's result, or None if this is the first."""
        holder = answers.claim(self._db, self.id, self.id, self._attempt, take_over=False)
        if holder.attempt == self._attempt:
            return None
        if holder.answer is not None:
            return self._open(holder.answer)
        if holder.is_abandoned:
            raise RefusedError("request_interrupted", _INTERRUPTED)
        raise StillRunningError

    def save(self, result: Result) -> None:
        sealed = self._key.seal(self.id, msgspec.json.encode(result))
        addresses = addresses_in_text(f"{unquote(result.location)} {result.html}")
        answers.save(self._db, self.id, self._attempt, sealed, list(addresses))

    def release(self) -> None:
        """Let the form be sent again, as it changed nothing."""
        answers.release(self._db, self.id, self._attempt)

    def abandon(self) -> None:
        answers.abandon(self._db, self.id, self._attempt)

    def page(self) -> str:
        result = self._open(answers.find(self._db, self.id))
        if result.html is None or datetime.now(UTC) - result.at > SHOWN_FOR:
            raise RefusedError("cursor_expired", _GONE)
        return result.html

    def _open(self, sealed: bytes | None) -> Result:
        if not (plain := sealed and self._key.open(self.id, sealed)):
            raise RefusedError("cursor_expired", _GONE)
        return msgspec.json.decode(plain, type=Result)
