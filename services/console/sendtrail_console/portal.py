"""The portal: some of the console's pages, on a port of their own, within one tenant's reach."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from sendtrail.api.limits import Limits
from sendtrail.domain.access import portal
from sendtrail.domain.access.keys import ApiKey
from sendtrail.domain.access.scopes import Scope
from sendtrail.domain.access.sign_ins import Person
from sendtrail.errors import RefusedError, SendtrailError
from sendtrail.infra.database import Database
from sendtrail.infra.service import portal_url
from sendtrail.infra.settings import Settings
from sendtrail.infra.web import DatabaseThreads
from sendtrail.operations.caller import Caller
from sendtrail_console.app import VIEWS
from sendtrail_console.context import Page, RequestContext
from sendtrail_console.site import Site

# All that a portal serves, each with the scope that its visitor needs.
PAGES: dict[str, Scope] = {
    "/": "events:read",
    "/search": "events:read",
    "/events": "events:read",
    "/event": "events:read",
    "/email": "events:read",
    "/address": "events:read",
    "/gaps": "gaps:read",
    "/messages": "messages:read",
    "/endpoints": "endpoints:read",
    "/endpoint": "endpoints:read",
    "/endpoints/add": "endpoints:write",
    **{
        f"/endpoint/{action}": "endpoints:write"
        for action in (
            *("update", "secret", "rotate", "enable", "disable", "delete", "test"),
            *("resend-event", "resend-failed", "resend-span"),
        )
    },
    "/tenant": "tenants:read",
    "/keys": "keys:read",
    "/keys/create": "keys:write",
    "/keys/revoke": "keys:write",
}
_THREADS = 8  # twice as many as one tenant may use
_LOGO_TYPES = {
    ".svg": "image/svg+xml",
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".webp": "image/webp",
}
_LARGEST_LOGO = 2**20


@dataclass(frozen=True)
class Brand:
    name: str
    logo: str | None
    return_url: str | None


class Portal(Site):
    session_lifetime = portal.SESSION_LIFETIME
    open_session = staticmethod(portal.open_session)
    close_session = staticmethod(portal.close_session)

    def __init__(self, settings: Settings) -> None:
        views = {(method, path): view for (method, path), view in VIEWS.items() if path in PAGES}
        brand = Brand(
            settings.portal_name,
            "/logo" if settings.portal_logo else None,
            str(settings.portal_return_url) if settings.portal_return_url else None,
        )
        super().__init__(
            settings,
            views,
            url=portal_url(settings),
            port=settings.portal_web_port,
            threads=_THREADS,
            around={"portal": brand},
        )
        self._limits, self._lookups = Limits(), DatabaseThreads(settings)
        self.app.middlewares.append(self._in_turn)
        if settings.portal_logo:
            self.app.router.add_get("/logo", _serving_logo(settings.portal_logo))

    def visit(
        self, db: Database, session: str, path: str, fields: Mapping[str, str]
    ) -> RequestContext | None:
        if not (grant := portal.signed_in(db, session)):
            return None
        name, masked = f"portal of {grant.tenant}", grant.role != "admin"
        # Like a live key, it gets no contents of messages, which can hold reset links.
        caller = Caller(name, grant.scopes, grant.tenant, mode="live", masked=masked)
        return RequestContext(
            db,
            self.settings,
            caller,
            person=Person(grant.tenant, grant.role),
            path=path,
            fields=fields,
            offered=[page for page, scope in PAGES.items() if caller.may(scope)],
            return_url=grant.return_url,
        )

    def signed_out(self, *, expired: bool = False) -> Page:
        return Page("portal_sign_in.html", {"expired": expired}, status=401)

    def describe_failure(self, cause: str) -> str:
        return "That cannot be done just now. Try again in a moment."

    @web.middleware
    async def _in_turn(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """A tenant's visitors share the limits of one key, so that they hold up no other's."""
        session, grant = self.session_of(request), None
        if request.path in PAGES:
            grant = await self._lookups.run(lambda db: portal.signed_in(db, session))
        if not grant:
            return await handler(request)
        share = ApiKey(grant.tenant, "live", grant.tenant, [])
        try:
            async with self._limits.admit(share, 0), self._limits.turn(share):
                return await handler(request)
        except RefusedError:
            reason = "Too many pages were asked for at once. Try again in a moment"
            raise web.HTTPTooManyRequests(reason=reason) from None


def _serving_logo(file: Path) -> Handler:
    if not (content_type := _LOGO_TYPES.get(file.suffix.lower())):
        raise SendtrailError(f"SENDTRAIL_PORTAL_LOGO must end in one of {', '.join(_LOGO_TYPES)}.")
    if not file.is_file() or file.stat().st_size > _LARGEST_LOGO:
        raise SendtrailError(f"SENDTRAIL_PORTAL_LOGO: {file} is not a file of at most 1 MiB.")
    logo = file.read_bytes()

    async def serve(_: web.Request) -> web.Response:
        return web.Response(body=logo, content_type=content_type)

    return serve
