"""What the reader of a tenant's or a route's topic is handed."""

from collections.abc import Callable
from dataclasses import dataclass

from sendtrail.domain.tenants.accounts import (
    Access,
    Account,
    UnmanagedError,
    address_notes,
    client_properties,
)
from sendtrail.domain.tenants.acls import group_prefix, reader_acls
from sendtrail.errors import RefusedError
from sendtrail.infra.settings import Settings


@dataclass(frozen=True)
class Credentials:
    kafka: dict[str, str] | None  # None if the reader has them already: the password is not kept
    acls_to_make: list[str]
    notes: list[str]


# Stores an account's name, and returns False if the owner was changed meanwhile.
Record = Callable[[str], bool]


def issue(settings: Settings, topic: str, record: Record, *, close_cluster: bool) -> Credentials:
    """Make an account. Where Kafka allows none, say how to make one by hand."""
    try:
        return _open(settings, topic, record, close_cluster)
    except UnmanagedError as refusal:
        acls = [acl.as_options() for acl in reader_acls("User:ACCOUNT", topic)]
        note = f"Its events are routed, but Kafka lets us make no account: {refusal}"
        return Credentials(
            _properties(settings, topic, None), acls, [*address_notes(settings), note]
        )


def rotate(
    settings: Settings, topic: str, old: str | None, record: Record, *, close_cluster: bool
) -> Credentials:
    try:
        if old:
            Access(settings).close_account(old)
        return _open(settings, topic, record, close_cluster)
    except UnmanagedError as refusal:
        raise RefusedError("conflict", f"Kafka lets us manage no accounts: {refusal}") from None


def without_password(settings: Settings, topic: str, account: str) -> dict[str, str]:
    """Return what was handed over with an account, but for the password, which is not kept."""
    properties = _properties(settings, topic, Account(account, ""))
    del properties["sasl.password"]
    return properties


def changed_meanwhile(what: str) -> RefusedError:
    return RefusedError("conflict", f"Someone else changed {what} meanwhile. Try again.")


def _open(settings: Settings, topic: str, record: Record, close_cluster: bool) -> Credentials:
    access = Access(settings)
    account = access.open_account(topic, close_cluster=close_cluster)
    try:
        if not record(account.name):
            raise changed_meanwhile(f"the account of {topic}")
    except BaseException:
        access.close_account(account.name)  # One that is not on record could never be revoked.
        raise
    return Credentials(_properties(settings, topic, account), [], address_notes(settings))


def _properties(settings: Settings, topic: str, account: Account | None) -> dict[str, str]:
    return client_properties(settings, account) | {
        "group.id": f"{group_prefix(topic)}main",
        # Clients' defaults would repeat events, or skip them.
        "isolation.level": "read_committed",
        "auto.offset.reset": "earliest",
    }
