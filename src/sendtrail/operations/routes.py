"""Adding and removing named routes."""

from collections.abc import Sequence
from dataclasses import replace

from sendtrail.domain.routing import replay_store, routes
from sendtrail.domain.routing.routes import Route
from sendtrail.domain.routing.rules import changing_rules, pausing_router
from sendtrail.errors import SendtrailError
from sendtrail.infra.database import Database
from sendtrail.infra.kafka.cluster import Cluster
from sendtrail.infra.kafka.topics import Topics, topic_safe
from sendtrail.infra.settings import Format, Settings

MAX_ROUTES = 100  # every event is tried against each


def add_route(
    db: Database,
    settings: Settings,
    name: str,
    *,
    tags: Sequence[str] = (),
    types: Sequence[str] = (),
    format: Format | None = None,
) -> Route:
    """Make a route, or give one a new filter. Tags are given as `name=value`."""
    if topic_safe(name) != name:
        raise SendtrailError("A route's name is 1 to 64 of a-z, 0-9, _ and -.")
    wanted: dict[str, list[str]] = {}
    for tag in tags:
        tag_name, equals, value = (part.strip() for part in tag.partition("="))
        if not (tag_name and equals) or "," in value:
            raise SendtrailError(f"{tag!r} is not one tag, as in campaign=spring.")
        wanted.setdefault(tag_name, []).append(value)
    patterns = [part.lower() for given in types for part in given.replace(",", " ").split()]
    for pattern in patterns:
        if "." not in pattern and "*" not in pattern:
            raise SendtrailError(f"{pattern!r} is not a type, as in email.bounced or email.*.")

    topics, cluster = Topics(settings), Cluster(settings)
    topic = topics.of_route(name)
    with pausing_router(db):
        known = routes.all_routes(db)
        if sum(not route.removed for route in known.values() if route.name != name) >= MAX_ROUTES:
            raise SendtrailError(f"There can be at most {MAX_ROUTES} routes.")
        had = known[name].format if name in known else settings.format
        if format and format != had and cluster.was_written_to(topic):
            raise SendtrailError(
                f"{topic} has {had} records, and a topic never holds two formats. "
                "Add a route with another name, or first remove this one with --delete-data."
            )
        cluster.require_topics([topics.output_spec(topic)])
        with changing_rules(db):
            routes.save(db, route := Route(name, wanted, patterns, format or had))
    return route


def remove_route(db: Database, settings: Settings, name: str, *, delete_data: bool) -> None:
    with changing_rules(db):
        if not (route := routes.all_routes(db).get(name)):
            raise SendtrailError(f"There is no route {name!r}.")
        routes.save(db, replace(route, removed=True))
    if delete_data:
        replay_store.abandon(db, route=name)
        Cluster(settings).delete_topic(Topics(settings).of_route(name))
