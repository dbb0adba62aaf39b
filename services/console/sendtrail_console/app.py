"""Serving the pages: who may see and change what, and what the browser may do with them."""

import hmac
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from datetime import timedelta
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from sendtrail.api.app import mount_api
from sendtrail.domain.access import activity, sign_ins
from sendtrail.domain.access.scopes import VIEWER_SCOPES
from sendtrail.domain.journeys.journey import MAX_FILE_BYTES
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.errors import RefusedError, SendtrailError
from sendtrail.infra.database import Database
from sendtrail.infra.installation import read_installation
from sendtrail.infra.service import console_url
from sendtrail.infra.settings import Settings
from sendtrail.infra.web import DatabaseAwayError, DatabaseThreads
from sendtrail.operations.caller import Caller
from sendtrail_console.context import Page, Redirect, RequestContext, View
from sendtrail_console.pages import activity as activity_pages
from sendtrail_console.pages import (
    gaps,
    journeys,
    keys,
    messages,
    overview,
    replay,
    search,
    suppressions,
    tenants,
    unrouted,
)
from sendtrail_console.rendering import render

log = structlog.get_logger()

_SECTIONS = (
    *(overview, search, gaps, unrouted, replay, messages),
    *(journeys, suppressions, tenants, keys, activity_pages),
)
VIEWS = {route: view for section in _SECTIONS for route, view in section.routes.views.items()}
_THREADS = 4
_HEADERS = {
    # Inline styles are for previews of mail, whose frames inherit this policy.
    "Content-Security-Policy": "default-src 'none'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


class Site(ABC):
    """What the console and the portal have in common. They differ in who signs in, and to what."""

    session_lifetime: timedelta

    def __init__(
        self,
        settings: Settings,
        views: Mapping[tuple[str, str], View],
        *,
        url: str,
        port: int,
        threads: int,
        around: Mapping[str, object],
    ) -> None:
        self.settings = settings
        self._threads = DatabaseThreads(settings, threads)
        self._address = urlsplit(url)
        self._around = around  # values for every template
        # Cookies do not keep to a port, and a machine may run two consoles.
        self._cookie = f"sendtrail_{port}"
        self.app = web.Application(middlewares=[self._guard], client_max_size=MAX_FILE_BYTES)
        add = self.app.router.add_route
        add("GET", "/sign-in", self._sign_in)
        add("POST", "/sign-out", self._sign_out)
        for (method, path), view in views.items():
            add(method, path, self._serving(view))
        self.app.router.add_static("/static", Path(__file__).with_name("static"))
        mount_api(self.app, settings)

    @staticmethod
    @abstractmethod
    def open_session(db: Database, link_token: str) -> str | None: ...

    @staticmethod
    @abstractmethod
    def close_session(db: Database, session: str) -> None: ...

    @abstractmethod
    def visit(
        self, db: Database, session: str, path: str, fields: Mapping[str, str]
    ) -> RequestContext | None:
        """Return what a page is given, or None if the session is not signed in."""

    @abstractmethod
    def signed_out(self, *, expired: bool = False) -> Page: ...

    @abstractmethod
    def describe_failure(self, cause: str) -> str:
        """Say as much of a server's failure as this site's visitors may know."""

    def session_of(self, request: web.Request) -> str:
        return request.cookies.get(self._cookie, "")

    def _serving(self, view: View) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def handle(request: web.Request) -> web.Response:
            fields, session = await self._read(request)
            is_post = request.method == "POST"
            answer = partial(self._answer, view, request.path, fields, session, is_post)
            return await self._threads.run(answer)

        return handle

    async def _read(self, request: web.Request) -> tuple[dict[str, str], str]:
        """Return the fields and the session. A form must come from one of our own pages."""
        session = self.session_of(request)
        if request.method != "POST":
            return _fields(request.query), session
        try:
            fields = _fields(await request.post())
        except LookupError, ValueError:
            raise web.HTTPBadRequest(reason="The form cannot be read") from None
        except ConnectionError, TimeoutError, web.RequestPayloadError:
            raise web.HTTPRequestTimeout(reason="The form did not arrive in full") from None
        is_ours = request.headers.get("sec-fetch-site", "same-origin") == "same-origin"
        csrf_token = fields.pop("csrf_token", "").encode()
        if not (is_ours and hmac.compare_digest(csrf_token, _csrf_token_of(session).encode())):
            raise web.HTTPForbidden(reason="This form is not from your session. Reload its page")
        return fields, session

    def _answer(
        self,
        view: View,
        path: str,
        fields: dict[str, str],
        session: str,
        is_post: bool,
        db: Database,
    ) -> web.Response:
        if not (context := self.visit(db, session, path, fields)):
            return self._respond(self.signed_out())
        done = None
        try:
            # Each operation checks its scope. This also keeps viewers from the editor's previews.
            if is_post and not context.person.is_admin:
                return self._respond(
                    _problem(403, "A viewer cannot change anything."), context=context
                )
            if not context.offers(path):
                raise RefusedError("not_found", "There is no such page.")
            if entry := context.number("done"):
                own = activity.list_activity(db, 1, entry=entry, name=context.caller.name)
                done = next(iter(list(own)), None)
            result = view(context)
        except RefusedError as refusal:
            result = _problem(refusal.status, _in_words(str(refusal)))
        except SendtrailError as error:
            result = _problem(503, self.describe_failure(str(error)))
        except OverflowError, psycopg.DataError:
            result = _problem(422, "A value is out of range.")
        if isinstance(result, Redirect):
            return web.Response(status=303, headers={"Location": result.to})
        mode = read_installation(db).mode
        return self._respond(
            result, context=context, csrf_token=_csrf_token_of(session), done=done, mode=mode
        )

    async def _sign_in(self, request: web.Request) -> web.Response:
        token = request.query.get("token", "")
        if not (session := await self._threads.run(lambda db: self.open_session(db, token))):
            return self._respond(self.signed_out(expired=bool(token)))
        response = web.Response(status=303, headers={"Location": "/"})
        response.set_cookie(
            self._cookie,
            session,
            max_age=int(self.session_lifetime.total_seconds()),
            httponly=True,
            samesite="Lax",
            secure=self._address.scheme == "https",
        )
        return response

    async def _sign_out(self, request: web.Request) -> web.Response:
        _, session = await self._read(request)
        await self._threads.run(lambda db: self.close_session(db, session))
        response = web.Response(status=303, headers={"Location": "/"})
        response.del_cookie(self._cookie)
        return response

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            response = await handler(request)
        except web.HTTPClientError as error:
            response = self._respond(_problem(error.status, f"{error.reason}."))
        except DatabaseAwayError:
            cause = "The database does not answer. Try again in a moment."
            response = self._respond(_problem(503, self.describe_failure(cause)))
        except Exception:
            log.exception("request_failed", path=request.path)
            cause = "Something went wrong. The console's log has the cause."
            response = self._respond(_problem(500, self.describe_failure(cause)))
        response.headers.update(_HEADERS)
        is_static = request.path.startswith("/static/")
        response.headers["Cache-Control"] = "no-cache" if is_static else "no-store"
        return response

    def _respond(self, page: Page, **around: object) -> web.Response:
        html = render(page.template, {**self._around, **around, **page.values})
        return web.Response(text=html, status=page.status, content_type="text/html")


class Console(Site):
    session_lifetime = sign_ins.LIFETIMES["session"]
    open_session = staticmethod(sign_ins.open_session)
    close_session = staticmethod(sign_ins.close_session)

    def __init__(self, settings: Settings) -> None:
        url, port = console_url(settings), settings.console_web_port
        super().__init__(settings, VIEWS, url=url, port=port, threads=_THREADS, around={})

    def visit(
        self, db: Database, session: str, path: str, fields: Mapping[str, str]
    ) -> RequestContext | None:
        if not (person := sign_ins.signed_in(db, session)):
            return None
        scopes = ["admin"] if person.is_admin else VIEWER_SCOPES
        caller = Caller(person.name, scopes, ALL_TENANTS, masked=not person.is_admin)
        return RequestContext(db, self.settings, caller, person=person, path=path, fields=fields)

    def signed_out(self, *, expired: bool = False) -> Page:
        return Page("sign_in.html", {"expired": expired}, status=401)

    def describe_failure(self, cause: str) -> str:
        return cause


def _fields(given: Mapping[str, object]) -> dict[str, str]:
    fields = {
        name: text.replace("\r\n", "\n") for name, text in given.items() if isinstance(text, str)
    }
    if any(
        "\0" in text or text != text.encode(errors="replace").decode() for text in fields.values()
    ):
        raise web.HTTPBadRequest(reason="A field holds a character that is no text")
    return fields


def _csrf_token_of(session: str) -> str:
    return hmac.new(session.encode(errors="replace"), b"form", "sha256").hexdigest()


def _in_words(message: str) -> str:
    """An operation names a field as `opened_before`. A form calls it “opened before”."""
    return re.sub(r"`(\w+)`", lambda name: f"“{name[1].replace('_', ' ')}”", message)


def _problem(status: int, message: str) -> Page:
    return Page("problem.html", {"message": message, "status": status}, status)
