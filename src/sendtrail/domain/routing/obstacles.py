"""What keeps an unrouted event from its tenant today, without sending it through the router."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Literal

from sendtrail.domain.archive.store import read_back
from sendtrail.domain.events.model import Event, data_in, read_event
from sendtrail.domain.routing import causes
from sendtrail.domain.routing.rules import RuleBook
from sendtrail.domain.tenants import store as tenants
from sendtrail.domain.tenants.tenancy import Tenancy, domains_of, follow_merges
from sendtrail.infra.database import Database, transaction
from sendtrail.infra.settings import Settings
from sendtrail.infra.text import storable

Obstacle = Literal[
    "conflicting_tags",
    "unreadable_tag",
    "unowned_domain",
    "shared_domain",
    "unknown_email",  # of a suppression, whose tenant is that of the email that caused it
    "no_domain",
    "tenant_cap",
    "tenant_removed",
    "unreadable_body",
]
_MOST_NAMED = 5


@dataclass(frozen=True)
class Verdict:
    obstacle: Obstacle | None  # None if a redrive would bring it to its tenant's topic
    tenants: list[str]  # that its tags name, or that own its domains
    domains: list[str]  # its sender's, or the recipients' of received mail


def judge(db: Database, settings: Settings, event_ids: Sequence[str]) -> dict[str, Verdict]:
    """Judge archived events by today's rules, as a redrive would."""
    with transaction(db):
        tenancy = RuleBook(settings.tenant_tag).current(db).tenancy
    verdicts = dict.fromkeys(event_ids, Verdict("unreadable_body", [], []))
    events = [event for event in read_back(db, event_ids) if isinstance(event, Event)]
    of_causes = causes.tenants_of(db, [e.caused_by for e in events if e.caused_by], tenancy)
    verdicts |= {event.raw.event_id: _whose(event, tenancy, of_causes) for event in events}
    named = list({v.tenants[0] for v in verdicts.values() if not v.obstacle})
    admitted = tenants.admissible(db, named, settings.max_tenants)
    for event_id, verdict in verdicts.items():
        if verdict.obstacle:
            continue
        if verdict.tenants[0] not in admitted:
            verdicts[event_id] = replace(verdict, obstacle="tenant_cap")
        elif admitted[verdict.tenants[0]]:
            verdicts[event_id] = replace(verdict, obstacle="tenant_removed")
    return verdicts


def _whose(event: Event, tenancy: Tenancy, of_causes: Mapping[str, str | None]) -> Verdict:
    now, data = datetime.now(UTC), data_in(event.raw.body)
    domains = list(dict.fromkeys(map(storable, domains_of(event.type, data))))
    tenant = event.tenant or read_event(event.raw, tenancy, now).tenant
    if not tenant and event.caused_by:
        tenant = of_causes.get(event.caused_by, tenancy.default_at(now))
    owners = sorted({follow_merges(tenancy.merges, o) for o in tenancy.owners(domains, now)})
    domains = domains[:_MOST_NAMED]
    if tenant:
        return Verdict(None, [follow_merges(tenancy.merges, tenant)], domains)
    tagged = _tagged(data, tenancy.tag)
    if any(value != "" for value in tagged):
        names = sorted({storable(value) for value in tagged if isinstance(value, str)})
        obstacle: Obstacle = "conflicting_tags" if len(names) > 1 else "unreadable_tag"
        return Verdict(obstacle, names[:_MOST_NAMED], domains)
    if event.caused_by:
        return Verdict("unknown_email", [], domains)
    if owners:
        return Verdict("shared_domain", owners[:_MOST_NAMED], domains)
    return Verdict("unowned_domain" if domains else "no_domain", [], domains)


def _tagged(data: Mapping[str, Any], name: str) -> list[object]:
    """Return every value that the body gives this tag."""
    tags = data.get("tags")
    if isinstance(tags, list):
        return [
            tag.get("value") for tag in tags if isinstance(tag, dict) and tag.get("name") == name
        ]
    if isinstance(tags, dict) and name in tags:
        return tags[name] if isinstance(tags[name], list) and tags[name] else [tags[name]]
    return []
