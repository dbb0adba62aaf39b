"""Serving the stand-in."""

import asyncio
import socket
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta

import uvloop
from aiohttp import web

from sendtrail.infra.service import StopSignal, listen, webhook_url
from sendtrail.infra.settings import Settings
from sendtrail.resend.event_types import ALL_TYPES
from sendtrail.sandbox.account import Account
from sendtrail.sandbox.api import controls, emails, lists, receiver, webhooks
from sendtrail.sandbox.api.common import ACCOUNT
from sendtrail.sandbox.api.gate import Gate
from sendtrail.sandbox.model import Endpoint
from sendtrail.sandbox.samples import TENANTS
from sendtrail.sandbox.simulation import require_sandbox

_MAX_REQUEST_BYTES = 64 * 1024 * 1024
_TRICKLE_APART = timedelta(seconds=2)
_DRAIN_SECONDS = 2


@dataclass(frozen=True)
class StandIn:
    account: Account
    gate: Gate


@asynccontextmanager
async def standing_in(
    listener: socket.socket, key: str, seed: int | None = None
) -> AsyncIterator[StandIn]:
    account, gate = Account(seed), Gate(key)
    app = web.Application(middlewares=[gate.guard], client_max_size=_MAX_REQUEST_BYTES)
    app[ACCOUNT] = account
    for part in (controls, emails, lists, webhooks):
        app.add_routes(part.routes)
    receiver.add_to(app)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=_DRAIN_SECONDS)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield StandIn(account, gate)
    finally:
        await runner.cleanup()
        # Half an email's events would be a gap that nobody asked for.
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*account.courier.first_tries), _DRAIN_SECONDS)
        await account.courier.close()


def serve(settings: Settings) -> None:
    """Stand in for Resend in a sandbox, with a trickle of sample emails, until told to stop."""
    require_sandbox(settings)
    uvloop.run(_serve(settings, StopSignal()))


async def _serve(settings: Settings, stop: StopSignal) -> None:
    listener = listen("127.0.0.1", settings.stand_in_port, "SENDTRAIL_GATEWAY_PORT")
    [secret] = settings.signing_secrets()
    async with standing_in(listener, settings.resend_access()[1]) as stand_in:
        account = stand_in.account
        # The same webhook at every start, though its events are forgotten.
        webhook_id = str(uuid.uuid5(uuid.NAMESPACE_OID, secret))
        account.endpoints.add(Endpoint(webhook_url(settings), ALL_TYPES, secret, webhook_id))
        account.courier.spawn(_trickle(account, settings.tenant_tag))
        while not stop.received:
            await asyncio.sleep(0.2)


async def _trickle(account: Account, tenant_tag: str) -> None:
    """Play a stuck email, then one whose events are dropped, and then sound ones."""
    orders = [
        controls.Order(tenant_tag, 1, len(TENANTS), stuck=1),
        controls.Order(tenant_tag, 1, len(TENANTS), switches={"drop": 1}),
    ]
    while True:
        order = orders.pop(0) if orders else controls.Order(tenant_tag, 1, len(TENANTS))
        await controls.play(account, order)
        await asyncio.sleep(_TRICKLE_APART.total_seconds())
