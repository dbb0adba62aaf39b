"""Adding and removing suppressions by hand, here and at Resend."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass

import msgspec

from sendtrail.addresses import is_mailbox
from sendtrail.database import Database
from sendtrail.errors import SendtrailError
from sendtrail.resend.client import Resend
from sendtrail.resend.pace import background_pace
from sendtrail.settings import Settings
from sendtrail.text import normal_address
from sendtrail_sender import suppressions

_AT_ONCE = 100


@dataclass(frozen=True)
class Changed:
    addresses: int
    changed: int  # The others were that way already.
    written_to_resend: int
    resend_error: str | None


def change_suppressions(
    db: Database,
    settings: Settings,
    given: Sequence[str],
    *,
    suppress: bool,
    on_written: Callable[[int], None] = lambda _: None,
) -> Changed:
    if invalid := [text for text in given if not is_mailbox(text.strip())]:
        raise SendtrailError(f"{invalid[0]!r} is not an email address.")
    addresses = list(dict.fromkeys(map(normal_address, given)))
    with db.transaction():
        already = len(suppressions.reasons_for(db, addresses))
        suppressions.set_by_hand(db, addresses, "manual" if suppress else suppressions.LIFTED)
    changed, written = len(addresses) - already if suppress else already, 0
    path = ("suppressions", "batch", "add" if suppress else "remove")
    try:
        with closing(Resend(settings, background_pace(db, settings))) as resend:
            while part := addresses[written : written + _AT_ONCE]:
                resend.call("POST", msgspec.Raw, *path, json={"emails": part})
                written += len(part)
                on_written(len(part))
    except SendtrailError as error:
        return Changed(len(addresses), changed, written, str(error))
    return Changed(len(addresses), changed, written, None)
