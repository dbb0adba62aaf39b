"""Who may send from a domain, and what keeps a journey from sending."""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime

from sendtrail.domain.addresses.mailboxes import domain_of
from sendtrail.domain.journeys.journey import Journey
from sendtrail.domain.journeys.library import Library
from sendtrail.domain.sending.domains import DomainBook, known_domains
from sendtrail.domain.tenants import store as tenants
from sendtrail.domain.tenants.reach import ALL_TENANTS, Reach
from sendtrail.domain.tenants.tenancy import Tenancy
from sendtrail.errors import RefusedError
from sendtrail.infra.database import Database
from sendtrail.infra.settings import Settings

NO_SENDER = "It needs `from`, or a tenant that has a sender."


def is_anothers_domain(tenancy: Tenancy, address: str, tenant: str | None) -> bool:
    owners = _owners_of(tenancy, address) if tenant else ()
    return bool(owners) and tenant not in owners


def _owners_of(tenancy: Tenancy, address: str) -> Collection[str]:
    return tenancy.nearest_owners(domain_of(address), datetime.now(UTC))


class Readiness:
    """Answers as things stand when it is made, and tells a caller only of what it may reach."""

    def __init__(self, db: Database, settings: Settings, reach: Reach) -> None:
        self._db, self._reach = db, reach
        self._tenancy = Tenancy(settings.tenant_tag, tenants.ownerships(db))
        self._domains = DomainBook(db, on_unverified=lambda: None)
        self.library = Library.read(db, reach)

    def check_sender(self, address: str, tenant: str) -> None:
        domain, owners = domain_of(address), _owners_of(self._tenancy, address)
        # A tenant must not be able to tell another's domain from one that nobody has.
        if self._reach is not ALL_TENANTS and not (
            tenant in owners if owners else domain in known_domains(self._db)
        ):
            message = f"{tenant} cannot send from {domain}."
            raise RefusedError("domain_not_allowed", message, field="from")
        if owners and tenant not in owners:
            message = f"{domain} is another tenant's domain, not {tenant}'s."
            raise RefusedError("domain_not_allowed", message, field="from")

    def has_a_sender(self, journey: Journey) -> bool:
        if journey.tenant:
            return bool(self.library.sender_for(journey, journey.tenant)[0])
        return bool(journey.address or journey.senders or self.library.senders)

    def problem_of_sender(self, address: str, tenant: str | None) -> str | None:
        try:
            if tenant:
                self.check_sender(address, tenant)
            self._domains.require_verified(domain_of(address))
        except RefusedError as refusal:
            if refusal.code == "unavailable":
                return f"It is not known yet whether Resend has verified {domain_of(address)}."
            return str(refusal)
        return None

    def problems_of(self, journey: Journey) -> list[str]:
        """Say why live requests for it would be refused, whatever their variables."""
        if journey.status == "archived":
            return []
        return list(dict.fromkeys(filter(None, self._problems(journey))))

    def _problems(self, journey: Journey) -> Iterator[str | None]:
        library, owner = self.library, journey.tenant
        if not journey.steps:
            yield "It has no steps."
        if not self.has_a_sender(journey):
            yield NO_SENDER
        if owner and (found := tenants.find(self._db, [owner]).get(owner)) and found.removed:
            yield f"The tenant {owner} was removed."
        # The tenants' senders are left out of a shared journey's, or each would be said of all.
        for tenant in (owner, *journey.senders):
            if address := library.sender_for(journey, tenant)[0]:
                yield self.problem_of_sender(address, tenant)
        yield (fault := library.fault_of(journey, owner))
        for tenant in () if owner or fault else library.tenants_with_partials():
            if own_fault := library.fault_of(journey, tenant):
                yield f"With the partials of {tenant}: {own_fault}"
