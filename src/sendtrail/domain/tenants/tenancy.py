"""Whose event it is. Every service asks here, so that they all agree."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sendtrail.domain.addresses.normalizing import normal_addresses, normal_domain


@dataclass(frozen=True)
class Ownership:
    domain: str
    tenant: str
    since: datetime
    until: datetime | None = None


@dataclass(frozen=True)
class Merge:
    target: str
    since: datetime
    job_id: str | None = None


def follow_merges(merges: Mapping[str, Merge], tenant: str, at: datetime | None = None) -> str:
    """Return who gets the tenant's events that were received at this time, or in the end."""
    while (merge := merges.get(tenant)) and (at is None or merge.since <= at):
        tenant = merge.target
    return tenant


class Tenancy:
    def __init__(
        self,
        tag: str,
        ownerships: Iterable[Ownership] = (),
        *,
        merges: Mapping[str, Merge] | None = None,
        defaults: Sequence[tuple[datetime, str | None]] = (),  # the newest first
        removed: Collection[str] = (),
    ) -> None:
        self.tag = tag
        self.merges = merges or {}
        self._defaults = defaults if any(tenant for _, tenant in defaults) else ()
        self._by_domain: dict[str, list[Ownership]] = defaultdict(list)
        self._of_removed: set[str] = set()
        for ownership in ownerships:
            self._by_domain[ownership.domain].append(ownership)
            if ownership.tenant in removed:
                self._of_removed.add(ownership.domain)

    def tenant_of(
        self, event_type: str, data: Mapping[str, Any], tags: Mapping[str, str | None], at: datetime
    ) -> str | None:
        """A tag always wins, even one that cannot be read. Failing a tag, one owner of a domain.

        The default tenant gets only what cannot be another's.
        """
        tagged = tags.get(self.tag, "")
        if tagged != "":
            return follow_merges(self.merges, tagged, at) if tagged and self.merges else tagged
        domains = domains_of(event_type, data) if self._by_domain else []
        if owners := {follow_merges(self.merges, o, at) for o in self.owners(domains, at)}:
            return owners.pop() if len(owners) == 1 else None
        cause = data.get("source_id") if event_type.startswith("suppression.") else None
        # The router finds such a suppression's tenant by its cause.
        if (cause and isinstance(cause, str)) or not self._of_removed.isdisjoint(domains):
            return None
        return self.default_at(at)

    def default_at(self, at: datetime) -> str | None:
        tenant = next((tenant for since, tenant in self._defaults if since <= at), None)
        return tenant and follow_merges(self.merges, tenant, at)

    def owners(self, domains: Iterable[str], at: datetime) -> set[str]:
        return {
            owned.tenant
            for domain in domains
            for owned in self._by_domain.get(domain, ())
            if owned.since <= at and (owned.until is None or at < owned.until)
        }

    def nearest_owners(self, domain: str, at: datetime) -> set[str]:
        """For sending, a domain that nobody owns counts as its nearest parent that is owned."""
        while domain and not self.owners([domain], at):
            domain = domain.partition(".")[2]
        return self.owners([domain], at)


def domains_of(event_type: str, data: Mapping[str, Any]) -> list[str]:
    """Return the domains whose owner an untagged event belongs to."""
    if event_type.startswith(("domain.", "sendtrail.message.")):
        name = data.get("name" if event_type.startswith("domain.") else "domain")
        return [normal_domain(name)] if isinstance(name, str) else []
    if event_type == "email.received":
        # All of these come from the mail's headers, so none can overrule another.
        fields = ("to", "cc", "bcc", "received_for")
        addresses = [address for field in fields for address in normal_addresses(data.get(field))]
    elif event_type.startswith("email."):
        addresses = normal_addresses(data.get("from"))
    else:
        return []
    return [normal_domain(address.rpartition("@")[2]) for address in addresses if "@" in address]
