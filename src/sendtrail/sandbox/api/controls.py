"""What Resend does not have: the switches, and sample traffic on demand."""

import asyncio
from typing import Annotated, Any

import msgspec
from aiohttp import web

from sendtrail.sandbox.account import Account
from sendtrail.sandbox.api.common import ACCOUNT, answer, invalid, listing, read_body
from sendtrail.sandbox.samples import Samples
from sendtrail.sandbox.switches import Switches

routes = web.RouteTableDef()


class Order(msgspec.Struct):
    tenant_tag: str
    emails: Annotated[int, msgspec.Meta(ge=1, le=10_000)]
    tenants: Annotated[int, msgspec.Meta(ge=1)]
    stuck: int = 0  # The first this many get no outcome.
    switches: dict[str, Any] = {}  # for these emails only


class Played(msgspec.Struct):
    emails: int = 0
    events: int = 0
    repeats: int = 0
    lost_outcomes: int = 0
    dropped: int = 0
    retrying: int = 0  # The first try failed.


@routes.patch("/sandbox/switches")
async def set_switches(request: web.Request) -> web.Response:
    account = request.app[ACCOUNT]
    account.switches = _changed(account, await read_body(request, dict[str, Any]))
    return answer(account.switches)


@routes.post("/sandbox/samples")
async def play_samples(request: web.Request) -> web.Response:
    return answer(await play(request.app[ACCOUNT], await read_body(request, Order)))


@routes.get("/sandbox/mail")
async def list_mail(request: web.Request) -> web.Response:
    return listing(
        request, request.app[ACCOUNT].sent, lambda email: {"id": email.id} | email.request
    )


async def play(account: Account, order: Order) -> Played:
    """Make emails, and return once each of their events has had its first try, unless delayed."""
    courier, switches = account.courier, _changed(account, order.switches)
    samples = Samples(order.tenant_tag, order.tenants)
    dropped, repeated, earlier = courier.dropped, courier.repeated, set(courier.first_tries)
    events = [
        event
        for number in range(order.emails)
        for event in account.play_sample(samples, switches, stuck=number < order.stuck)
    ]
    played = Played(order.emails, len(events), courier.repeated - repeated)
    played.lost_outcomes, played.dropped = min(order.stuck, order.emails), courier.dropped - dropped
    if (tries := courier.first_tries - earlier) and not (switches.delay or switches.reorder):
        await asyncio.wait(tries)
    played.retrying = sum(event.status == "attempting" for event in events)
    return played


def _changed(account: Account, changes: dict[str, Any]) -> Switches:
    try:
        return account.switches.changed(changes)
    except msgspec.ValidationError as error:
        raise invalid(str(error)) from None
