"""Endpoints: the URLs to which a tenant's or a named route's events are posted."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Any

from sendtrail.domain.push import endpoints as store
from sendtrail.domain.push import leases, queue
from sendtrail.domain.push.archived import CLOCK_SKEW
from sendtrail.domain.push.destinations import check_url
from sendtrail.domain.push.endpoints import EndpointDetails as EndpointDetails
from sendtrail.domain.push.model import Endpoint, Position, Span
from sendtrail.domain.push.signing import ROTATION_OVERLAP, new_secret
from sendtrail.domain.routing import merges, routes
from sendtrail.domain.tenants import store as tenants
from sendtrail.domain.tenants.reach import ALL_TENANTS, tenant_of
from sendtrail.errors import RefusedError, SendtrailError
from sendtrail.infra.database import Database, advisory_lock, database_time, transaction
from sendtrail.infra.encoding import as_dict
from sendtrail.infra.kafka.cluster import Cluster
from sendtrail.infra.kafka.topics import Topics
from sendtrail.operations.caller import Context, no_such
from sendtrail.operations.endpoint_requests import AddEndpoint as AddEndpoint
from sendtrail.operations.endpoint_requests import EndpointId as EndpointId
from sendtrail.operations.endpoint_requests import ListEndpoints as ListEndpoints
from sendtrail.operations.endpoint_requests import RotateSecret as RotateSecret
from sendtrail.operations.endpoint_requests import UpdateEndpoint as UpdateEndpoint
from sendtrail.operations.endpoint_requests import parse_headers as parse_headers
from sendtrail.operations.filters import tags_by_name
from sendtrail.operations.masking import host_only
from sendtrail.operations.operation import change, query
from sendtrail.operations.paging import Page

MAX_ENDPOINTS = 20  # of one tenant or route


@dataclass(frozen=True)
class EndpointWithSecret(EndpointDetails):
    secret: str = field(repr=False)


@dataclass(frozen=True)
class EndpointDeleted:
    id: str
    deleted: bool

    def summary(self) -> str:
        return f"Deleted the endpoint {self.id}."


@change("endpoints:write", "Add an endpoint", for_tenants=True)
def add_endpoint(context: Context, request: AddEndpoint) -> EndpointWithSecret:
    """Post a tenant's or a named route's events to a URL, from now on or from `since`."""
    db, (tenant, route) = context.db, _owner(context, request)
    _require_in_use(db, tenant, route)
    now = database_time(db)
    if request.since and request.since > now + CLOCK_SKEW:
        raise RefusedError("invalid_request", "`since` is in the future.", field="since")
    plain = Endpoint(
        id=f"ep_{secrets.token_hex(10)}",
        tenant=tenant,
        route=route,
        url=request.url,
        secret=new_secret(),
        starts_at=request.since or now,
        created_at=now,
    )
    endpoint = _with_settings(context, plain, request)
    position = _at_topics_end(context, endpoint)
    if request.since:  # What lies before that end was received by now.
        span = Span((request.since, ""), database_time(db) + CLOCK_SKEW)
        position = Position(position.topic_id, position.offsets, position.watermark, span)
    with transaction(db):
        advisory_lock(db, "rules", shared=True)  # A removal holds it.
        advisory_lock(db, f"endpoints.{tenant or route}")
        _require_in_use(db, tenant, route)
        if store.count_of(db, tenant, route) >= MAX_ENDPOINTS:
            message = f"There can be at most {MAX_ENDPOINTS} endpoints. Delete one first."
            raise RefusedError("conflict", message)
        tenants.confirm(db, [tenant] if tenant else [])
        store.add(db, endpoint)
        leases.begin(db, endpoint.id, position)
        return _with_secret(context, endpoint)


@query("endpoints:read", for_tenants=True)
def list_endpoints(context: Context, request: ListEndpoints) -> Page[EndpointDetails]:
    """List the endpoints with their states, the oldest first."""
    fetch = partial(
        _describe,
        context,
        reach=context.caller.narrow(request.tenant),
        route=request.route,
        state=request.state,
        after=request.last_key(tuple[datetime, str]),
    )
    return request.page(fetch, lambda endpoint: (endpoint.created_at, endpoint.id))


@query("endpoints:read", for_tenants=True)
def get_endpoint(context: Context, request: EndpointId) -> EndpointDetails:
    """Return an endpoint's settings and state."""
    return _details(context, request.id)


@query("endpoints:write", for_tenants=True)
def reveal_secret(context: Context, request: EndpointId) -> EndpointWithSecret:
    """Return the secret that signs an endpoint's requests."""
    return _with_secret(context, find_endpoint(context, request.id))


@change("endpoints:write", "Change an endpoint", for_tenants=True)
def update_endpoint(context: Context, request: UpdateEndpoint) -> EndpointDetails:
    """Change the settings that are given. Types, tags and headers replace those that it has."""
    with _changing(context, request.id) as endpoint:
        store.save(context.db, _with_settings(context, endpoint, request))
    return _details(context, request.id)


@change("endpoints:write", "Disable an endpoint", for_tenants=True)
def disable_endpoint(context: Context, request: EndpointId) -> EndpointDetails:
    """Stop posting to an endpoint. Its events wait."""
    with _changing(context, request.id) as endpoint:
        if not endpoint.disabled_reason:
            store.save(context.db, replace(endpoint, disabled_reason="requested"))
    return _details(context, request.id)


@change("endpoints:write", "Enable an endpoint", for_tenants=True)
def enable_endpoint(context: Context, request: EndpointId) -> EndpointDetails:
    """Post to an endpoint again, beginning with all that it missed."""
    db = context.db
    with transaction(db):
        advisory_lock(db, "rules", shared=True)
        endpoint = find_endpoint(context, request.id, lock=True)
        if endpoint.disabled_reason:
            _require_in_use(db, endpoint.tenant, endpoint.route, or_merged=True)
            store.save(db, replace(endpoint, disabled_reason=None))
            queue.retry_after_enabling(db, endpoint.id, leases.forget_failures(db, endpoint.id))
        return _details(context, request.id)


@change("endpoints:write", "Rotate an endpoint's secret", for_tenants=True)
def rotate_secret(context: Context, request: RotateSecret) -> EndpointWithSecret:
    """Give an endpoint a new secret. For a day, requests are signed with the old one too."""
    with _changing(context, request.id) as endpoint:
        until = None if request.expire_old else database_time(context.db) + ROTATION_OVERLAP
        old = None if request.expire_old else endpoint.secret
        endpoint = replace(endpoint, secret=new_secret(), old_secret=old, old_secret_until=until)
        store.save(context.db, endpoint)
    return _with_secret(context, endpoint)


@change("endpoints:write", "Delete an endpoint", for_tenants=True)
def delete_endpoint(context: Context, request: EndpointId) -> EndpointDeleted:
    """Delete an endpoint, with its attempts and what it has yet to get."""
    with _changing(context, request.id):
        store.delete(context.db, request.id)
    return EndpointDeleted(request.id, True)


def find_endpoint(context: Context, endpoint_id: str, *, lock: bool = False) -> Endpoint:
    for endpoint in store.find(context.db, [endpoint_id], lock=lock):
        if context.caller.reaches(endpoint.tenant):
            return endpoint
    raise no_such("endpoint", endpoint_id)


@contextmanager
def _changing(context: Context, endpoint_id: str) -> Iterator[Endpoint]:
    with transaction(context.db):
        yield find_endpoint(context, endpoint_id, lock=True)
    leases.await_pushers(context.db)


def _owner(context: Context, request: AddEndpoint) -> tuple[str | None, str | None]:
    if request.route:
        if context.caller.reach is not ALL_TENANTS:
            raise no_such("route", request.route)
        return None, request.route
    if tenant := tenant_of(context.caller.narrow(request.tenant)):
        return tenant, None
    raise RefusedError("invalid_request", "Give `tenant` or `route`.", field="tenant")


def _require_in_use(
    db: Database, tenant: str | None, route: str | None, *, or_merged: bool = False
) -> None:
    kind, name = ("tenant", tenant) if tenant else ("route", route or "")
    if not (owner := (tenants.find(db, [name]) if tenant else routes.all_routes(db)).get(name)):
        raise no_such(kind, name)
    if owner.removed:
        raise RefusedError("conflict", f"The {kind} {name!r} was removed.")
    if not or_merged and tenant in merges.all_merges(db):
        raise RefusedError("conflict", f"The tenant {name!r} was merged, and gets no more events.")


def _with_settings(
    context: Context, endpoint: Endpoint, request: AddEndpoint | UpdateEndpoint
) -> Endpoint:
    given = request.model_dump(exclude={"id", "tenant", "route", "since"}, exclude_none=True)
    if request.url is not None:
        try:
            check_url(request.url, context.settings.push_networks)
        except ValueError as error:
            message = f"`url` is not valid: {error}."
            raise RefusedError("invalid_request", message, field="url") from None
    if request.tags is not None:
        given["tags"] = tags_by_name(request.tags)
    for name in given.keys() & {"description", "rate_limit"}:
        given[name] = given[name] or None
    return replace(endpoint, **given)


def _at_topics_end(context: Context, endpoint: Endpoint) -> Position:
    try:
        topic = Cluster(context.settings).state_of(endpoint.topic(Topics(context.settings)))
    except SendtrailError:  # There is no topic, or no leader yet. The archive will fill in.
        return Position(None, {}, endpoint.created_at)
    return Position(topic.id, topic.ends, endpoint.created_at)


def _describe(context: Context, limit: int, **chosen: Any) -> list[EndpointDetails]:
    found = store.describe(context.db, limit, **chosen)
    # A URL's path or query may be all that guards it.
    return [replace(e, url=host_only(e.url)) for e in found] if context.caller.masked else found


def _details(context: Context, endpoint_id: str) -> EndpointDetails:
    for details in _describe(context, 1, reach=context.caller.reach, endpoint_id=endpoint_id):
        return details
    raise no_such("endpoint", endpoint_id)


def _with_secret(context: Context, endpoint: Endpoint) -> EndpointWithSecret:
    return EndpointWithSecret(**as_dict(_details(context, endpoint.id)), secret=endpoint.secret)
