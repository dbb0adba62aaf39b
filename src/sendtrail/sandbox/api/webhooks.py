from dataclasses import asdict
from datetime import timedelta
from typing import Annotated, Any, Literal

import msgspec
from aiohttp import web

from sendtrail.resend.event_types import ALL_TYPES
from sendtrail.sandbox.api.common import ACCOUNT, answer, found, invalid, listing, read_body
from sendtrail.sandbox.ledger import Ledger
from sendtrail.sandbox.model import Attempt, Endpoint, Event, event_time, new_secret, now, rest_time

routes = web.RouteTableDef()

_RETENTION = timedelta(days=30)
_FORMER_SECRET_SIGNS = timedelta(hours=24)
_Url = Annotated[str, msgspec.Meta(pattern=r"^https?://[^\s/]+")]
_Types = Annotated[list[str], msgspec.Meta(min_length=1)]


class _New(msgspec.Struct):
    endpoint: _Url
    events: _Types


class _Change(msgspec.Struct):
    endpoint: _Url | None = None
    events: _Types | None = None
    status: Literal["enabled", "disabled"] | None = None


@routes.post("/webhooks")
async def create(request: web.Request) -> web.Response:
    new = await read_body(request, _New)
    endpoint = request.app[ACCOUNT].endpoints.add(Endpoint(new.endpoint, _known(new.events)))
    return _with_secret(endpoint, status=201)


@routes.get("/webhooks")
async def list_all(request: web.Request) -> web.Response:
    return listing(request, request.app[ACCOUNT].endpoints, _describe, default_limit=None)


@routes.get("/webhooks/{id}")
async def get(request: web.Request) -> web.Response:
    endpoint = _endpoint(request)
    return _with_secret(endpoint, _describe(endpoint))


@routes.patch("/webhooks/{id}")
async def update(request: web.Request) -> web.Response:
    endpoint, change = _endpoint(request), await read_body(request, _Change)
    endpoint.types = _known(change.events) if change.events else endpoint.types
    endpoint.url = change.endpoint or endpoint.url
    endpoint.status = change.status or endpoint.status
    return answer({"object": "webhook", "id": endpoint.id})


@routes.delete("/webhooks/{id}")
async def delete(request: web.Request) -> web.Response:
    request.app[ACCOUNT].endpoints.remove(endpoint := _endpoint(request))
    endpoint.status = "disabled"  # That ends its retries.
    return answer({"object": "webhook", "id": endpoint.id, "deleted": True})


@routes.post("/webhooks/{id}/signing-secret/rotate")
async def rotate(request: web.Request) -> web.Response:
    endpoint = _endpoint(request)
    until = now() + _FORMER_SECRET_SIGNS / request.app[ACCOUNT].switches.speed
    endpoint.former_secret, endpoint.secret = (endpoint.secret, until), new_secret()
    return _with_secret(endpoint)


@routes.get("/webhooks/{id}/events")
async def list_events(request: web.Request) -> web.Response:
    _refuse_before(request)
    return listing(request, _kept_events(request), _summarise)


@routes.get("/webhooks/{id}/events/{event_id}")
async def get_event(request: web.Request) -> web.Response:
    event = _event(request)
    # Not the original bytes, and no order of keys is promised.
    payload = dict(sorted(msgspec.json.decode(event.delivery.body).items()))
    next_at = event.next_attempt_at and event_time(event.next_attempt_at)
    details = {"next_attempt_at": next_at, "payload": payload}
    return answer({"object": "webhook_event", **_summarise(event), **details})


@routes.get("/webhooks/{id}/events/{event_id}/attempts")
async def list_attempts(request: web.Request) -> web.Response:
    _refuse_before(request)
    attempts = Ledger[Attempt]()
    for attempt in _event(request).attempts:
        attempts.add(attempt)
    return listing(request, attempts, lambda a: asdict(a) | {"sent_at": event_time(a.sent_at)})


@routes.post("/webhooks/{id}/events/{event_id}/replay")
async def replay(request: web.Request) -> web.Response:
    account, endpoint, event = request.app[ACCOUNT], _endpoint(request), _event(request)
    if endpoint.status != "enabled":
        raise invalid("The webhook is disabled.")
    account.courier.replay(endpoint, event, account.switches)
    return answer({"object": "webhook_event", "id": event.id})


def _endpoint(request: web.Request) -> Endpoint:
    return found(request.app[ACCOUNT].endpoints.get(request.match_info["id"]), "Webhook")


def _kept_events(request: web.Request) -> Ledger[Event]:
    account, events = request.app[ACCOUNT], _endpoint(request).events
    while (oldest := events.oldest()) and account.has_expired(oldest.created_at, _RETENTION):
        events.remove(oldest)
    return events


def _event(request: web.Request) -> Event:
    return found(_kept_events(request).get(request.match_info["event_id"]), "Webhook event")


def _known(types: list[str]) -> list[str]:
    if unknown := sorted(set(types) - set(ALL_TYPES)):
        raise invalid(f"There is no event type {unknown[0]}.")
    return types


def _refuse_before(request: web.Request) -> None:
    if "before" in request.query:
        raise invalid("This list cannot be paged with `before`.")


def _describe(endpoint: Endpoint) -> dict[str, Any]:
    return {
        "id": endpoint.id,
        "endpoint": endpoint.url,
        "created_at": rest_time(endpoint.created_at),
        "status": endpoint.status,
        "events": endpoint.types,
    }


def _with_secret(
    endpoint: Endpoint, fields: dict[str, Any] | None = None, status: int = 200
) -> web.Response:
    identity = {"object": "webhook", "id": endpoint.id, "signing_secret": endpoint.secret}
    return answer(identity | (fields or {}), status)


def _summarise(event: Event) -> dict[str, Any]:
    created_at = event_time(event.created_at)
    return {"id": event.id, "type": event.type, "created_at": created_at, "status": event.status}
