"""The suppression list. All tenants share it, so a key that is bound to one cannot change it."""

from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal

from pydantic import Field, InstanceOf

from sendtrail.domain.addresses.searching import read_search
from sendtrail.domain.jobs.runner import Work
from sendtrail.domain.suppressions import importing, store
from sendtrail.domain.suppressions.address_set import AddressSet
from sendtrail.domain.suppressions.store import Suppression
from sendtrail.domain.suppressions.suppressing import change_at_resend, change_here, typed_addresses
from sendtrail.errors import RefusedError
from sendtrail.infra.database import transaction
from sendtrail.operations.caller import Context, no_such
from sendtrail.operations.jobs import JobChange, start_job
from sendtrail.operations.operation import Request, change, query
from sendtrail.operations.paging import Page, PageRequest, Total

JOBS: dict[str, Work] = {"import": importing.run_import}

Reason = Literal["bounce", "complaint", "manual"]
_Address = Annotated[str, Field(min_length=1, max_length=1000)]
_MOST_COUNTED = 100_000


class CountSuppressions(Request):
    address: _Address | None = None
    search: _Address | None = None
    """An address, its start or its domain."""
    reason: Reason | None = None
    tenant: str | None = Field(None, max_length=1000)
    """Only those that this tenant's mail caused."""


class ListSuppressions(CountSuppressions, PageRequest):
    pass


class SuppressedAddress(Request):
    address: _Address


class ImportSuppressions(Request):
    addresses: list[_Address] = Field(min_length=1, max_length=1_000_000)
    """If any is not an address, none is imported."""


class ChangeSuppressions(ImportSuppressions):
    suppress: bool


class ImportAddressSet(Request):
    """For a file, whose addresses need not fit in memory."""

    addresses: InstanceOf[AddressSet]


@dataclass(frozen=True)
class SuppressionsChanged:
    addresses: int
    changed: int  # The others were that way already.
    written_to_resend: int
    resend_error: str | None
    suppressed: bool
    address: str | None = None  # if there is only one

    @property
    def is_partial(self) -> bool:
        return bool(self.resend_error) or self.written_to_resend < self.addresses

    def summary(self) -> str:
        if self.address:
            what = f"{self.address} is {'' if self.suppressed else 'no longer '}suppressed"
        else:
            what = f"{self.addresses:,} addresses are {'' if self.suppressed else 'not '}suppressed"
        unwritten = self.addresses - self.written_to_resend
        counts = f"{self.changed:,} changed here"
        if self.resend_error:
            failure = f"{unwritten:,} could not be written to Resend. {self.resend_error}"
            return f"{what} here ({counts}), but {failure}"
        if unwritten:
            return f"{what} ({counts}). Resend's list was left as it is for {unwritten:,}."
        return f"{what} here and at Resend ({counts})."


@query("suppressions:read", for_tenants=True)
def list_suppressions(context: Context, request: ListSuppressions) -> Page[Suppression]:
    """List the suppressed addresses. A tenant sees only those that its own mail caused."""
    fetch = partial(
        store.select_suppressions,
        context.db,
        reach=context.caller.narrow(request.tenant),
        address=request.address,
        reason=request.reason,
        search=read_search(request.search) if request.search else None,
        after=request.last_key(str),
    )
    return request.page(fetch, lambda entry: entry.address)


@query("suppressions:read", for_tenants=True)
def count_suppressions(context: Context, request: CountSuppressions) -> Total:
    """Count the suppressed addresses that match, up to 100,000."""
    count = store.count_suppressions(
        context.db,
        _MOST_COUNTED,
        context.caller.narrow(request.tenant),
        address=request.address,
        reason=request.reason,
        search=read_search(request.search) if request.search else None,
    )
    return Total(count, more=count == _MOST_COUNTED)


@query("suppressions:read", for_tenants=True)
def get_suppression(context: Context, request: SuppressedAddress) -> Suppression:
    """Say why an address is suppressed. A tenant learns only of what its own mail caused."""
    return _find(context, request.address)


@change("suppressions:write", "Suppress an address")
def add_suppression(context: Context, request: SuppressedAddress) -> SuppressionsChanged:
    """Suppress an address, here and at Resend. If Resend fails, it is suppressed only here."""
    done = _change(context, [request.address], suppress=True)
    if done.resend_error and context.settings.can_call_resend:
        raise RefusedError("unavailable", f"{done.summary()} Try again to finish.")
    return done


@change("suppressions:write", "Lift a suppression")
def remove_suppression(context: Context, request: SuppressedAddress) -> SuppressionsChanged:
    """Mail an address again, here and at Resend. If Resend fails, it stays suppressed."""
    db, settings = context.db, context.settings
    _find(context, request.address)
    with closing(AddressSet([request.address])) as addresses:
        # Resend comes first, or a retry after its failure would find nothing left to lift.
        written, error = change_at_resend(db, settings, addresses, suppress=False)
        if error and settings.can_call_resend:
            raise RefusedError("unavailable", f"The address is still suppressed. {error}")
        changed = change_here(db, addresses, suppress=False)
        return SuppressionsChanged(1, changed, written, error, False, addresses.ends()[0])


@change("suppressions:write", "Change suppressions")
def change_suppressions(context: Context, request: ChangeSuppressions) -> SuppressionsChanged:
    """Suppress or lift several addresses, whatever the list says of them. Safe to repeat."""
    return _change(context, request.addresses, suppress=request.suppress)


@change("suppressions:write", "Import suppressions")
def import_suppressions(context: Context, request: ImportSuppressions) -> JobChange:
    """Start a job that suppresses the addresses here, and then writes them to Resend."""
    with closing(typed_addresses(request.addresses, suppress=True)) as addresses:
        return import_address_set.function(context, ImportAddressSet(addresses=addresses))


@change("suppressions:write", "Import suppressions")
def import_address_set(context: Context, request: ImportAddressSet) -> JobChange:
    with transaction(context.db, durable=True):
        started = start_job(context, "import", {}, tenant=None, total=len(request.addresses))
        importing.store_input(context.db, started.job.id, request.addresses)
    return started


def _find(context: Context, address: str) -> Suppression:
    if found := store.find_suppression(context.db, context.caller.reach, address):
        return found
    raise no_such("suppression of", address)


def _change(context: Context, given: list[str], *, suppress: bool) -> SuppressionsChanged:
    with closing(typed_addresses(given, suppress=suppress)) as addresses:
        changed = change_here(context.db, addresses, suppress=suppress)
        at_resend = change_at_resend(context.db, context.settings, addresses, suppress=suppress)
        only = addresses.ends()[0] if len(addresses) == 1 else None
        return SuppressionsChanged(len(addresses), changed, *at_resend, suppress, only)
