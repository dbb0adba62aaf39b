"""The console: its pages, and who may use them."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from functools import partial

import structlog
from aiohttp import web

from sendtrail.domain.access import sign_ins
from sendtrail.domain.access.scopes import VIEWER_SCOPES
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.errors import RefusedError, SendtrailError
from sendtrail.infra.database import Database
from sendtrail.infra.service import console_url
from sendtrail.infra.settings import Settings
from sendtrail.operations.caller import Caller
from sendtrail_console.context import Page, RequestContext
from sendtrail_console.pages import activity as activity_pages
from sendtrail_console.pages import (
    endpoints,
    gaps,
    journey_editor,
    journeys,
    keys,
    messages,
    overview,
    partials,
    people,
    replay,
    reputation,
    search,
    suppressions,
    tenant,
    tenants,
    unrouted,
)
from sendtrail_console.responding import redirect
from sendtrail_console.site import Site
lazy from sendtrail_console import oidc  # Authlib takes long to load

log = structlog.get_logger()

_SECTIONS = (
    *(journey_editor, partials, tenant, endpoints),
    *(overview, search, gaps, unrouted, replay, messages),
    *(journeys, reputation, suppressions, tenants, keys, people, activity_pages),
)
VIEWS = {route: view for section in _SECTIONS for route, view in section.routes.views.items()}
_THREADS = 4


class Console(Site):
    session_lifetime = sign_ins.LIFETIMES["session"]
    open_session = staticmethod(sign_ins.open_session)
    close_session = staticmethod(sign_ins.close_session)

    def __init__(self, settings: Settings) -> None:
        url, port = console_url(settings), settings.console_web_port
        super().__init__(settings, VIEWS, url=url, port=port, threads=_THREADS, around={})
        if settings.oidc_issuer:
            provider = oidc.Provider(settings)
            self.app.router.add_get(oidc.START, partial(self._go_to_provider, provider))
            self.app.router.add_get(oidc.CALLBACK, partial(self._return_from_provider, provider))

    def visit(
        self, db: Database, session: str, path: str, fields: Mapping[str, str]
    ) -> RequestContext | None:
        if not (person := sign_ins.signed_in(db, session)):
            return None
        scopes = ["admin"] if person.is_admin else VIEWER_SCOPES
        caller = Caller(person.name, scopes, ALL_TENANTS, masked=not person.is_admin)
        return RequestContext(db, self.settings, caller, person=person, path=path, fields=fields)

    def signed_out(self, *, expired: bool = False) -> Page:
        # In full, since its cookie must be set on the host that the provider returns to.
        start = self.settings.oidc_issuer and console_url(self.settings) + oidc.START
        values = {"expired": expired, "single_sign_on": start, "failure": None}
        return Page("sign_in.html", values, status=401)

    def describe_failure(self, cause: str) -> str:
        return cause

    def keep_time_zone(self, context: RequestContext, zone: str) -> None:
        sign_ins.set_time_zone(context.db, context.person.name, zone)

    def sign_out(self, context: RequestContext, session: str) -> None:
        if context.text("everywhere"):
            sign_ins.end_links_and_sessions(context.db, context.person.name)
        super().sign_out(context, session)

    async def _go_to_provider(self, provider: oidc.Provider, request: web.Request) -> web.Response:
        try:
            address, secrets = await provider.begin()
        except SendtrailError as error:
            return self._not_signed_in(error)
        self.set_cookie(response := redirect(address), "oidc", secrets, timedelta(minutes=15))
        return response

    async def _return_from_provider(
        self, provider: oidc.Provider, request: web.Request
    ) -> web.Response:
        try:
            identity = await provider.finish(self.cookie(request, "oidc"), request.query)
            response = self.welcome(request, await self._threads.run(partial(_admit, identity)))
        except SendtrailError as error:
            response = self._not_signed_in(error)
        self.set_cookie(response, "oidc", "", timedelta())
        return response

    def _not_signed_in(self, error: SendtrailError) -> web.Response:
        log.warning("sign_in_failed", cause=str(error))
        page, status = self.signed_out(), error.status if isinstance(error, RefusedError) else 502
        values = page.values | {"failure": str(error)}
        return self.respond(replace(page, values=values, status=status))


def _admit(identity: oidc.Identity, db: Database) -> str:
    if identity.role:
        return sign_ins.open_oidc_session(db, identity.subject, identity.name, identity.role)
    sign_ins.revoke_subject(db, identity.subject)
    message = "Your provider names no group of yours that has a role here. Ask an admin."
    raise RefusedError("forbidden", message)
