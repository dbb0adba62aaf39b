"""Named routes, and their Kafka accounts."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

from pydantic import Field, field_validator

from sendtrail.domain.push import endpoints, leases
from sendtrail.domain.routing import routes
from sendtrail.domain.routing.routes import Route
from sendtrail.domain.routing.rules import changing_rules, pausing_router
from sendtrail.domain.tenants import handover
from sendtrail.domain.tenants.accounts import Access
from sendtrail.domain.tenants.handover import Credentials
from sendtrail.errors import RefusedError
from sendtrail.infra.database import Database
from sendtrail.infra.encoding import as_dict
from sendtrail.infra.kafka.cluster import Cluster
from sendtrail.infra.kafka.topics import Topics, topic_safe
from sendtrail.infra.settings import Format
from sendtrail.operations.caller import Context, no_such
from sendtrail.operations.filters import tags_by_name, type_patterns
from sendtrail.operations.operation import Request, change, query
from sendtrail.operations.paging import Page, PageRequest
from sendtrail.operations.tenant_lists import Name
from sendtrail.operations.tenant_removal import TopicContents, most_records
from sendtrail.operations.tenants import NewAccount, delete_topic

MAX_ROUTES = 100  # every event is tried against each
_Texts = Annotated[list[Annotated[str, Field(max_length=1000)]], Field(max_length=1000)]


class RouteName(Request):
    name: Name


class AddRoute(NewAccount):
    tags: _Texts = Field(default=[])
    """Each as `name=value`. All names must match, each with any of its values."""
    types: _Texts = Field(default=[])
    """Such as `email.clicked` or `email.*`. Any will do, and none means every type."""
    format: Format | None = None

    @field_validator("name")
    @classmethod
    def _is_plain(cls, name: str) -> str:
        if topic_safe(name) != name:
            raise ValueError("a route's name is 1 to 64 of a-z, 0-9, _ and -")
        return name

    @field_validator("types")
    @classmethod
    def _are_types(cls, types: list[str]) -> list[str]:
        return type_patterns(types)


class RemoveRoute(RouteName):
    delete_data: bool = False
    """Delete its topic too. The archive keeps the events."""


@dataclass(frozen=True)
class RouteDetails:
    name: str
    topic: str
    format: Format
    tags: dict[str, list[str]]
    types: list[str]
    account: str | None


@dataclass(frozen=True)
class RouteHandover(Credentials, RouteDetails):
    def summary(self) -> str:
        account = "a new account" if "sasl.password" in (self.kafka or ()) else "no new account"
        return f"The route {self.name} feeds {self.topic}, with {account}."


@dataclass(frozen=True)
class RouteRemoved:
    name: str
    closed_account: str | None
    topic_deleted: bool

    def summary(self) -> str:
        topic = "deleted" if self.topic_deleted else "kept"
        return f"Removed the route {self.name}. Its topic is {topic}."


@query("routes:read")
def list_routes(context: Context, request: PageRequest) -> Page[RouteDetails]:
    """List the named routes."""
    known = routes.all_routes(context.db).values()
    rows = [_detail(context, route) for route in known if not route.removed]
    return request.page_among(rows, lambda route: route.name, str)


@query("routes:read")
def get_route(context: Context, request: RouteName) -> RouteDetails:
    """Return a named route."""
    return _detail(context, _find(context.db, request.name))


@query("routes:read")
def count_route_data(context: Context, request: RouteName) -> TopicContents:
    """Count what deleting a route's topic would delete."""
    topic = Topics(context.settings).of_route(_find(context.db, request.name, removed=True).name)
    return TopicContents(topic, most_records(Cluster(context.settings), topic), None)


@change("routes:write", "Add a route")
def add_route(context: Context, request: AddRoute) -> RouteHandover:
    """Make a route with a topic and a Kafka account of its own, or give one a new filter."""
    db, settings, name = context.db, context.settings, request.name
    tags = tags_by_name(request.tags)
    topics, cluster = Topics(settings), Cluster(settings)
    topic = topics.of_route(name)
    with pausing_router(db):
        known = routes.all_routes(db)
        if sum(not route.removed for route in known.values() if route.name != name) >= MAX_ROUTES:
            raise RefusedError("conflict", f"There can be at most {MAX_ROUTES} routes.")
        had = known.get(name, Route(name, {}, [], settings.format))
        if request.format not in (None, had.format) and cluster.was_written_to(topic):
            raise RefusedError(
                "conflict",
                f"{topic} has {had.format} records, and a topic never holds two formats. "
                "Add a route with another name, or first remove this one and delete its data.",
                field="format",
            )
        cluster.require_topics([topics.output_spec(topic)])
        route = Route(name, tags, request.types, request.format or had.format, account=had.account)
        with changing_rules(db):
            routes.save(db, route)
    if route.account:
        kept = Credentials(None, [], ["It keeps its account. For a new password, rotate it."])
        return _handover(context, route, kept)
    record = partial(routes.replace_account, db, route)
    try:
        given = handover.issue(settings, topic, record, close_cluster=request.close_cluster)
    except RefusedError as refusal:
        if refusal.field != "close_cluster":
            raise
        given = Credentials(None, [], [f"The route works, but it has no account. {refusal}"])
    return _handover(context, route, given)


@change("routes:write", "Rotate a route's account")
def rotate_route(context: Context, request: NewAccount) -> RouteHandover:
    """Give a route a new Kafka account, and cut off the old one. Its groups keep their offsets."""
    route = _find(context.db, request.name)
    topic = Topics(context.settings).of_route(route.name)
    record = partial(routes.replace_account, context.db, route)
    given = handover.rotate(
        context.settings, topic, route.account, record, close_cluster=request.close_cluster
    )
    return _handover(context, route, given)


@change("routes:write", "Remove a route")
def remove_route(context: Context, request: RemoveRoute) -> RouteRemoved:
    """Stop feeding a route's topic, cut off its account and disable its endpoints."""
    db, settings = context.db, context.settings
    route = _find(db, request.name, removed=True)
    if route.account:
        Access(settings).close_account(route.account)
    with changing_rules(db):
        if not routes.replace_account(db, route, None):
            raise handover.changed_meanwhile(f"the route {route.name}")
        routes.save(db, replace(route, removed=True))
        had_endpoints = endpoints.disable_removed(db, route=route.name)
    if had_endpoints:
        leases.await_pushers(db)
    if request.delete_data:
        delete_topic(db, Cluster(settings), Topics(settings).of_route(route.name), route=route.name)
    return RouteRemoved(route.name, route.account, request.delete_data)


def _find(db: Database, name: str, *, removed: bool = False) -> Route:
    if (route := routes.all_routes(db).get(name)) and (removed or not route.removed):
        return route
    raise no_such("route", name)


def _detail(context: Context, route: Route) -> RouteDetails:
    topic = Topics(context.settings).of_route(route.name)
    return RouteDetails(route.name, topic, route.format, route.tags, route.types, route.account)


def _handover(context: Context, route: Route, given: Credentials) -> RouteHandover:
    route = replace(route, account=(given.kafka or {}).get("sasl.username", route.account))
    return RouteHandover(**as_dict(_detail(context, route)), **as_dict(given))
