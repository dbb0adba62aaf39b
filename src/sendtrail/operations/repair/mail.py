"""Keeping a restored database from sending again what has left since its backup."""

from datetime import timedelta

from sendtrail.errors import SendtrailError
from sendtrail.infra.consuming.positions import await_watermark, read_watermark
from sendtrail.infra.database import Database, database_time

_SIGN_OF_LIFE_SECONDS = 3


def require_stopped_senders(db: Database) -> None:
    last = read_watermark(db, "sender") or database_time(db)
    if await_watermark(db, "sender", last + timedelta(microseconds=1), _SIGN_OF_LIFE_SECONDS):
        raise SendtrailError(
            "A sender is running, and could send again what has left since the backup. "
            "Stop all senders first. "
            "If nothing was restored, add --routing-only."
        )
