"""The store of which domains Resend lets the account send from. The latest update of each wins."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from sendtrail.domain.addresses.normalizing import normal_domain
from sendtrail.domain.sending.updates import KNOWN_SINCE
from sendtrail.errors import RefusedError
from sendtrail.infra.database import Database
from sendtrail.infra.text import storable

TEST_DOMAIN = "resend.dev"
# A partial status does not say whether sending is the verified half. If not, Resend holds the mail.
_MAY_SEND = ("verified", "partially_verified", "partially_failed")


class DomainUpdate(NamedTuple):
    name: str
    changed_at: datetime
    can_send: bool
    status: str


def read_domain(data: Mapping[str, Any], at: datetime) -> DomainUpdate:
    """Read a domain as Resend's list or a domain event has it."""
    status, capabilities = storable(str(data.get("status"))), data.get("capabilities")
    if isinstance(capabilities, dict) and capabilities.get("sending") == "disabled":
        status = "not enabled for sending"
    return DomainUpdate(
        storable(normal_domain(str(data.get("name")))), at, status in _MAY_SEND, status
    )


def record_domains(db: Database, updates: Iterable[DomainUpdate]) -> None:
    in_order = sorted(updates)
    if latest := {item.name: item for item in in_order}:
        db.execute(
            f"""
            INSERT INTO sendtrail.sending_domains AS known
            SELECT * FROM unnest(%s::text[], %s::timestamptz[], %s::boolean[], %s::text[])
            ON CONFLICT (name) DO UPDATE SET (changed_at, can_send, status, was_verified)
                = (excluded.changed_at, excluded.can_send, excluded.status,
                   (known.was_verified OR known.can_send) AND excluded.status <> 'deleted')
            WHERE ({KNOWN_SINCE}, known.can_send) < (excluded.changed_at, excluded.can_send)
            """,
            [list(column) for column in zip(*latest.values(), strict=True)],
        )
        # Even an update that is out of date tells this much.
        query = """
            UPDATE sendtrail.sending_domains SET was_verified = true
            WHERE name = ANY(%s) AND NOT was_verified AND status <> 'deleted'
        """
        db.execute(query, [[item.name for item in in_order if item.can_send]])


def known_domains(db: Database) -> dict[str, bool]:
    """Return whether each can send."""
    return dict(db.execute("SELECT name, can_send FROM sendtrail.sending_domains").fetchall())


class DomainBook:
    """Answers for the length of one transaction."""

    def __init__(self, db: Database, on_unverified: Callable[[], None]) -> None:
        self._db = db
        self._on_unverified = on_unverified
        self._known: dict[str, tuple[Any, ...]] = {TEST_DOMAIN: (True, True, "verified", True)}

    def require_verified(self, domain: str) -> None:
        """One that is being verified again passes. Its mail is held until that is done."""
        if domain not in self._known:
            [self._known[domain]] = self._db.execute(
                """
                SELECT can_send, was_verified, status, read_at > now() - interval '15 minutes'
                FROM sendtrail.list_readings LEFT JOIN sendtrail.sending_domains ON name = %s
                WHERE list = 'domains'
                """,
                [domain],
            )
        can_send, was_verified, status, list_is_fresh = self._known[domain]
        if can_send:
            return
        self._on_unverified()
        if was_verified and status == "pending":
            return
        if not (status or list_is_fresh):
            raise RefusedError(
                "unavailable",
                f"We cannot tell whether Resend has verified {domain}: its list of domains cannot "
                "be read. That needs a RESEND_API_KEY with full access.",
            )
        state = f"Its status is {status}" if status else "The account has no such domain"
        raise RefusedError("domain_not_verified", f"Resend has not verified {domain}. {state}.")
