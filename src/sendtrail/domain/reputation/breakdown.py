"""Which of a tenant's journeys and tags its bounces and complaints come from."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from sendtrail.domain.events.tags import KEY_TAG, MESSAGE_TAG
from sendtrail.domain.reputation.standings import Rates, Window, judge
from sendtrail.domain.sending import obstacles
from sendtrail.infra.database import Database, transaction
from sendtrail.infra.settings import Settings

MOST_EVENTS = 10_000
_SAMPLE = f"""
    SELECT journeys.id, event.tags - %(own_tags)s::text[], message.id IS NOT NULL,
        coalesce(is_paused, false), coalesce(is_new, false),
        count(*) FILTER (WHERE type <> 'email.complained'),
        count(*) FILTER (WHERE type = 'email.bounced'),
        count(*) FILTER (WHERE type = 'email.complained')
    FROM (
        SELECT type, email_id, tags FROM sendtrail.events
        WHERE tenant = %(tenant)s AND received_at > now() - %(span)s::interval
          AND coalesce(created_at, received_at) > now() - %(span)s::interval
          AND type IN ('email.delivered', 'email.bounced', 'email.complained')
        ORDER BY received_at DESC LIMIT {MOST_EVENTS}) AS event
    LEFT JOIN LATERAL (
        SELECT id, journey_id, {obstacles.IS_PAUSED} AS is_paused, accepted_at > (
            SELECT coalesce(max(resumed_at), '-infinity') FROM sendtrail.resumptions
            WHERE tenant IN ('', %(tenant)s)) AS is_new
        FROM ({obstacles.MESSAGES} WHERE email_id = event.email_id LIMIT 1) AS found
    ) AS message ON true
    LEFT JOIN sendtrail.journeys ON journeys.id = journey_id
    GROUP BY 1, 2, 3, 4, 5
"""


class Group(NamedTuple):
    """The outcomes of emails that are alike."""

    journey: str | None
    tags: dict[str, str]
    is_ours: bool  # They passed through the sender.
    is_paused: bool
    is_new: bool  # They left after an operator last ended a pause.
    emails: int
    bounced: int
    complained: int


@dataclass(frozen=True)
class Stream:
    """A tenant's mail of one journey, or with one tag."""

    scope: Literal["journey", "tag"]
    name: str
    rates: Rates
    pausable: bool  # Some of it passed through the sender.


def read_sample(db: Database, settings: Settings, tenant: str, window: Window) -> list[Group]:
    """Group the tenant's latest outcomes within the window."""
    own_tags = [MESSAGE_TAG, KEY_TAG, settings.tenant_tag]
    values = {"tenant": tenant, "span": f"1 {window}", "own_tags": own_tags}
    with transaction(db):
        return [Group(*row) for row in db.execute(_SAMPLE, values)]


def total(settings: Settings, groups: list[Group]) -> Rates:
    return judge(
        settings,
        sum(group.emails for group in groups),
        sum(group.bounced for group in groups),
        sum(group.complained for group in groups),
    )


def streams_in(settings: Settings, groups: Iterable[Group]) -> list[Stream]:
    """Return the most harmful first."""
    members: dict[tuple[Literal["journey", "tag"], str], list[Group]] = defaultdict(list)
    for group in groups:
        if group.journey:
            members["journey", group.journey].append(group)
        for name, value in group.tags.items():
            members["tag", f"{name}={value}"].append(group)
    streams = (
        Stream(scope, name, total(settings, some), any(group.is_ours for group in some))
        for (scope, name), some in members.items()
    )
    return sorted(streams, key=lambda s: (-_excess(settings, s.rates), s.scope, s.name))


def _excess(settings: Settings, rates: Rates) -> float:
    """How many more good emails would bring it within the limits.

    Good mail lowers this, so a tag that all the mail has ranks below that of the bad part alone.
    """
    needed = rates.bounced / settings.bounce_limit, rates.complained / settings.complaint_limit
    return max(needed) - rates.emails
