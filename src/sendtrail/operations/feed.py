"""Who may read which feed. The reading itself needs no database, so it is left to the front."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import ConfigDict, Field, with_config

from sendtrail.domain.routing import routes
from sendtrail.domain.routing.feed import PageQuery, parse_cursor
from sendtrail.domain.tenants import store as tenants
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.errors import RefusedError
from sendtrail.infra.kafka.topics import Topics
from sendtrail.infra.settings import Settings
from sendtrail.operations.caller import Context, no_such
from sendtrail.operations.operation import Request, query


class ReadFeed(Request):
    name: str = Field(max_length=256)
    after: str | None = Field(None, max_length=4000)
    """The `next` of the page before, or an event's `cursor`. Without it, the feed begins at the
    oldest event that the topic keeps."""
    limit: int = Field(100, ge=1, le=10_000)
    """The most events in a page. A page also ends at 4 MiB."""
    wait: float = Field(0, ge=0, le=30)
    """How many seconds to wait for an event, if there is none yet."""
    cursors: bool = False
    """Give each event a `cursor`, from which to go on after that event."""


@dataclass(frozen=True)
class Feed:
    """A page that the caller may read."""

    settings: Settings
    query: PageQuery


@with_config(ConfigDict(json_schema_serialization_defaults_required=False))
@dataclass(frozen=True)
class FeedEvent:
    """An event in the JSON format. `replay_id` is there if a replay brought it."""

    event_id: str
    type: str
    created_at: datetime | None
    received_at: datetime
    source: str
    tenant: str | None
    email_id: str | None
    recipients: list[str]
    tags: dict[str, str]
    payload: dict[str, Any]
    replay_id: str | None = None
    cursor: str | None = None


@dataclass(frozen=True)
class FeedPage:
    data: list[FeedEvent]
    next: str


@query("events:read", for_tenants=True)
def read_tenant_feed(context: Context, request: ReadFeed) -> Feed:
    """Read a tenant's events in the order of its topic, each once.

    `next` is never null: give it as `after` to go on. If the events that follow a cursor are no
    longer kept, or the topic was rebuilt, the answer is 410 `cursor_expired`.
    """
    context.caller.narrow(request.name)
    tenant = tenants.find(context.db, [request.name]).get(request.name)
    if not tenant or (tenant.removed and context.caller.reach is not ALL_TENANTS):
        raise no_such("tenant", request.name)
    return _feed(context, Topics(context.settings).of_tenant(request.name), request)


@query("events:read")
def read_route_feed(context: Context, request: ReadFeed) -> Feed:
    """Read a named route's events, in the same way as a tenant's feed."""
    if request.name not in routes.all_routes(context.db):
        raise no_such("route", request.name)
    return _feed(context, Topics(context.settings).of_route(request.name), request)


def _feed(context: Context, topic: str, request: ReadFeed) -> Feed:
    if context.caller.masked:
        raise RefusedError(
            "forbidden", "The feed has the events' bodies, which are not for viewers."
        )
    parse_cursor(topic, request.after)
    return Feed(context.settings, PageQuery(topic, request.after, request.limit, request.cursors))
