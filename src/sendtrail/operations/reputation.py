"""Which tenants bounce or draw complaints, and with which mail."""

from dataclasses import dataclass

from sendtrail.domain.reputation import breakdown, standings
from sendtrail.domain.reputation.breakdown import Stream
from sendtrail.domain.reputation.standings import Standing, Window
from sendtrail.domain.tenants import store as tenants
from sendtrail.operations.caller import Context, no_such
from sendtrail.operations.operation import Request, query
from sendtrail.operations.paging import Page, PageRequest
from sendtrail.operations.search import Name

_MOST_STREAMS = 20
_FEWEST_WITH_A_TAG = 10  # Otherwise tags that hold an id would fill the list.


class ListReputation(PageRequest):
    pass


class GetReputation(Request):
    tenant: Name
    window: Window | None = None
    """What to break down. By default the hour if that is over a limit, and otherwise the day."""


@dataclass(frozen=True)
class Reputation:
    standing: Standing
    window: Window
    sampled: int  # the latest emails of the window, which `streams` are counted from
    sent_elsewhere: int  # those of them that did not pass through the sender
    streams: list[Stream]  # the most harmful first


@query("events:read", for_tenants=True)
def list_reputation(context: Context, request: ListReputation) -> Page[Standing]:
    """Rank tenants by bounces and complaints over the last hour and day, the worst first."""
    ranking = standings.read_ranking(context.db, context.settings, context.caller.reach)
    page = request.page_among(enumerate(ranking), lambda ranked: ranked[0], int)
    return Page([standing for _, standing in page.data], page.next)


@query("events:read", for_tenants=True)
def get_reputation(context: Context, request: GetReputation) -> Reputation:
    """Judge one tenant, and break its rates down by journey and by tag."""
    db, settings, tenant = context.db, context.settings, request.tenant
    context.caller.narrow(tenant)
    standing = standings.read_standing(db, settings, tenant)
    if not (standing.day.emails or tenants.find(db, [tenant])):
        raise no_such("tenant", tenant)
    window = request.window or standing.telling_window
    sample = breakdown.read_sample(db, settings, tenant, window)
    streams = [
        stream
        for stream in breakdown.streams_in(settings, sample)
        if stream.scope == "journey" or stream.rates.emails >= _FEWEST_WITH_A_TAG
    ]
    sampled = sum(group.emails for group in sample)
    elsewhere = sum(group.emails for group in sample if not group.is_ours)
    return Reputation(standing, window, sampled, elsewhere, streams[:_MOST_STREAMS])
