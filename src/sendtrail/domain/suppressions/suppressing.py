"""Adding and removing suppressions by hand, here and at Resend."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass

import msgspec

from sendtrail.domain.events.addresses import is_mailbox, parse_mailbox
from sendtrail.domain.sending import messages
from sendtrail.domain.suppressions import store as suppressions
from sendtrail.domain.suppressions.address_set import AddressSet
from sendtrail.errors import SendtrailError
from sendtrail.infra.database import Database
from sendtrail.infra.settings import Settings
from sendtrail.resend.client import Resend
from sendtrail.resend.rate_limiter import background_limiter

_PER_REQUEST = 100

# Takes a description and a total, and gives a function that is told of each advance.
_Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]


@dataclass(frozen=True)
class Changed:
    addresses: int
    changed: int  # The others were that way already.
    written_to_resend: int
    resend_error: str | None


def typed_addresses(given: Sequence[str], *, suppress: bool) -> AddressSet:
    for text in given:
        try:
            # An event may have put on the list what we would not take.
            if suppress or not is_mailbox(text):
                parse_mailbox(text)
        except ValueError as error:
            raise SendtrailError(f"{text!r} is not an email address. {error}") from None
    return AddressSet(given)


def change_suppressions(
    db: Database,
    settings: Settings,
    addresses: AddressSet,
    *,
    suppress: bool,
    progress: _Progress = lambda *_: nullcontext(lambda _: None),
) -> Changed:
    """Work in short steps, between which mail goes on. Safe to repeat."""
    total, changed, written = len(addresses), 0, 0
    reason = "manual" if suppress else suppressions.LIFTED
    with progress("Changing the list", total) as advance:
        for part in addresses.in_parts(suppressions.AT_ONCE):
            with messages.changing(db):
                suppressions.respell_some(db)
                changed += suppressions.set_by_hand(db, part, reason)
            advance(len(part))
    path = ("suppressions", "batch", "add" if suppress else "remove")
    try:
        with (
            closing(Resend(settings, background_limiter(db, settings))) as resend,
            progress("Writing to Resend", total) as advance,
        ):
            for part in addresses.in_parts(_PER_REQUEST):
                # Resend mails no other address, and one could make it refuse the whole request.
                if emails := [address for address in part if address.isascii()]:
                    resend.call("POST", msgspec.Raw, *path, json={"emails": emails})
                written += len(emails)
                advance(len(part))
    except SendtrailError as error:
        return Changed(total, changed, written, str(error))
    return Changed(total, changed, written, None)
