"""Adding and removing suppressions by hand, here and at Resend."""

from collections.abc import Sequence
from contextlib import closing

import msgspec

from sendtrail.domain.addresses.mailboxes import is_mailbox, parse_mailbox
from sendtrail.domain.sending import messages
from sendtrail.domain.suppressions import store as suppressions
from sendtrail.domain.suppressions.address_set import AddressSet
from sendtrail.errors import RefusedError, SendtrailError
from sendtrail.infra.database import Database
from sendtrail.infra.settings import Settings
from sendtrail.resend.client import Resend
from sendtrail.resend.rate_limiter import background_limiter

PER_REQUEST = 100


def typed_addresses(given: Sequence[str], *, suppress: bool) -> AddressSet:
    for text in given:
        try:
            # An event may have put on the list what we would not take.
            if suppress or not is_mailbox(text):
                parse_mailbox(text)
        except ValueError as error:
            message = f"{text[:100]!r} is not an email address. {error}"
            raise RefusedError("invalid_request", message) from None
    return AddressSet(given)


def change_here(db: Database, addresses: AddressSet, *, suppress: bool) -> int:
    """Work in short steps, between which mail goes on. Return how many changed."""
    changed, reason = 0, "manual" if suppress else suppressions.LIFTED
    for part in addresses.in_parts(suppressions.AT_ONCE):
        with messages.changing(db):
            suppressions.respell_some(db)
            changed += suppressions.set_by_hand(db, part, reason)
    return changed


def change_at_resend(
    db: Database, settings: Settings, addresses: AddressSet, *, suppress: bool
) -> tuple[int, str | None]:
    """Return how many were written, and the error that stopped it, if one did."""
    written = 0
    try:
        with closing(open_resend(db, settings)) as resend:
            for part in addresses.in_parts(PER_REQUEST):
                written += write_to_resend(resend, part, suppress=suppress)
    except SendtrailError as error:
        return written, str(error)
    return written, None


def open_resend(db: Database, settings: Settings) -> Resend:
    return Resend(settings, background_limiter(db, settings))


def write_to_resend(resend: Resend, addresses: Sequence[str], *, suppress: bool) -> int:
    # Resend mails no other address, and one could make it refuse the whole request.
    if emails := [address for address in addresses if address.isascii()]:
        path = ("suppressions", "batch", "add" if suppress else "remove")
        resend.call("POST", msgspec.Raw, *path, json={"emails": emails})
    return len(emails)
