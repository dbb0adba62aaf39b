"""Whose event it is. Every service asks here, so that they all agree."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sendtrail.infra.text import normal_addresses, normal_domain


@dataclass(frozen=True)
class Ownership:
    domain: str
    tenant: str
    since: datetime
    until: datetime | None = None


class Tenancy:
    def __init__(self, tag: str, ownerships: Iterable[Ownership] = ()) -> None:
        self.tag = tag
        self._by_domain: dict[str, list[Ownership]] = defaultdict(list)
        for ownership in ownerships:
            self._by_domain[ownership.domain].append(ownership)

    def tenant_of(
        self, event_type: str, data: Mapping[str, Any], tags: Mapping[str, str | None], at: datetime
    ) -> str | None:
        """A tag always wins, even one that cannot be read. Failing a tag, one owner of a domain."""
        tagged = tags.get(self.tag, "")
        if tagged != "" or not self._by_domain:
            return tagged or None
        owners = self.owners(_domains(event_type, data), at)
        return owners.pop() if len(owners) == 1 else None

    def owners(self, domains: Iterable[str], at: datetime) -> set[str]:
        return {
            owned.tenant
            for domain in domains
            for owned in self._by_domain.get(domain, ())
            if owned.since <= at and (owned.until is None or at < owned.until)
        }


def _domains(event_type: str, data: Mapping[str, Any]) -> list[str]:
    if event_type.startswith("domain."):
        name = data.get("name")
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
