"""What the console and the portal have in common: sessions, and what a browser may do."""

import asyncio
import hmac
import json
import secrets
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from sendtrail.api.app import mount_api
from sendtrail.domain.access.answers import AnswerKey
from sendtrail.domain.journeys.files import MAX_FILE_BYTES
from sendtrail.infra.database import Database
from sendtrail.infra.settings import Settings
from sendtrail.infra.web import DatabaseAwayError, DatabaseThreads
from sendtrail_console import time_zones
from sendtrail_console.context import Page, Redirect, RequestContext, View
from sendtrail_console.forms import OWN_FIELDS, Forms, page_among, text_fields
from sendtrail_console.responding import Responder, html_response, problem, redirect
from sendtrail_console.submissions import StillRunningError

log = structlog.get_logger()

_HEADERS = {
    # Inline styles are for previews of mail, whose frames inherit this policy.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'self' 'unsafe-inline'; img-src 'self' data:; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}
_OWN_ROUTES = [("GET", "/result"), ("POST", "/sign-out"), ("POST", "/time-zone")]
_SENT = web.RequestKey[dict[str, str]]("sent")
_LONGEST_COOKIE = timedelta(days=400)
_NOT_YOURS = (
    "This form was opened in another browser or under another name, so nothing was done. "
    "Open its page again."
)


class Site(ABC):
    """The two sites differ in who signs in, and to what."""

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
        self._views = views
        self._threads = DatabaseThreads(settings, threads)
        self._address = urlsplit(url)
        self._around = around  # values for every template
        # Cookies do not keep to a port, and a machine may run two consoles.
        self._cookie = f"sendtrail_{port}"
        self.app = web.Application(middlewares=[self._guard], client_max_size=MAX_FILE_BYTES)
        add = self.app.router.add_route
        add("GET", "/sign-in", self._sign_in)
        for method, path in [*views, *_OWN_ROUTES]:
            add(method, path, self._serve)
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

    def sign_out(self, context: RequestContext, session: str) -> None:
        self.close_session(context.db, session)

    def keep_time_zone(self, context: RequestContext, zone: str) -> None:  # noqa: B027
        """Keep the choice for the person's other browsers, if this site knows people."""

    def session_of(self, request: web.Request) -> str:
        return request.cookies.get(self._cookie, "")

    def cookie(self, request: web.Request, name: str) -> str:
        return request.cookies.get(f"{self._cookie}_{name}", "")

    def set_cookie(self, response: web.Response, name: str, value: str, life: timedelta) -> None:
        """The cookie with no name is the session's."""
        response.set_cookie(
            f"{self._cookie}_{name}" if name else self._cookie,
            value,
            max_age=int(life.total_seconds()),
            httponly=True,
            samesite="Lax",
            secure=self._address.scheme == "https",
        )

    def welcome(self, request: web.Request, session: str) -> web.Response:
        """Begin a session, at the page that was asked for while there was none."""
        response = redirect(page_among(self._views, self.cookie(request, "next")))
        self.set_cookie(response, "", session, self.session_lifetime)
        self.set_cookie(response, "next", "", timedelta())
        # This outlives sessions, so that an open form can still be sent after signing in again.
        browser = self.cookie(request, "browser") or secrets.token_urlsafe(32)
        self.set_cookie(response, "browser", browser, _LONGEST_COOKIE)
        return response

    def respond(self, page: Page) -> web.Response:
        return html_response(page, self._around)

    async def _serve(self, request: web.Request) -> web.Response:
        answer = partial(self._answer, request, await _read(request))
        while True:
            try:
                return await self._threads.run(answer)
            except StillRunningError:  # A second click waits for the first one's result.
                await asyncio.sleep(0.25)

    def _answer(self, request: web.Request, sent: dict[str, str], db: Database) -> web.Response:
        if not (responder := self._responder(request, sent, db)):
            return self._ask_to_sign_in(request, sent)
        context = responder.context
        if request.method != "POST":
            if request.path == "/result":
                return responder.show_result()
            return responder.show(self._views["GET", request.path], sent)
        if not hmac.compare_digest(
            sent.get("csrf_token", "").encode(), context.forms.csrf_token.encode()
        ):
            return responder.page(problem(403, _NOT_YOURS, context.fields))
        if request.path == "/sign-out":
            self.sign_out(context, self.session_of(request))
            self.set_cookie(response := redirect("/"), "", "", timedelta())
            return response
        if request.path == "/time-zone":
            response = responder.submit(self._choose_time_zone, token=None)
            if response.status == 303:
                zone = time_zones.chosen(context).key
                self.set_cookie(response, "zone", zone, _LONGEST_COOKIE)
            return response
        # Each operation checks its scope. This also keeps viewers from the editor's previews.
        if not context.person.is_admin:
            return responder.page(problem(403, "A viewer cannot change anything."))
        if not context.offers(request.path):
            return responder.page(problem(404, "There is no such page."))
        return responder.submit(self._views["POST", request.path], sent.get("form_token"))

    def _responder(
        self, request: web.Request, sent: Mapping[str, str], db: Database
    ) -> Responder | None:
        session = self.session_of(request)
        fields = {name: text for name, text in sent.items() if name not in OWN_FIELDS}
        if not (context := self.visit(db, session, request.path, fields)):
            return None
        browser = self.cookie(request, "browser") or session
        key = AnswerKey(json.dumps([browser, context.caller.name, context.person.role]))
        page = sent.get("form_page", "") if request.method == "POST" else context.link()
        forms = Forms(key.sign(b"csrf").hex(), page_among(self._views, page))
        zone = time_zones.find(context.person.time_zone or self.cookie(request, "zone"))
        context = replace(context, forms=forms, zone=zone or context.zone)
        return Responder(context, key, self._views, self._around, self.describe_failure)

    def _choose_time_zone(self, context: RequestContext) -> Redirect:
        self.keep_time_zone(context, time_zones.chosen(context).key)
        return Redirect(context.forms.page)

    def _ask_to_sign_in(self, request: web.Request, sent: Mapping[str, str]) -> web.Response:
        if request.path == "/sign-out":
            return redirect("/")
        page = self.signed_out()
        if request.method == "POST":
            unsent = {"unsent": {"action": request.path, "fields": sent}}
            return self.respond(replace(page, values=page.values | unsent))
        response = self.respond(page)
        if request.headers.get("sec-fetch-dest", "document") == "document":
            self.set_cookie(response, "next", request.raw_path[:2000], timedelta(hours=1))
        return response

    async def _sign_in(self, request: web.Request) -> web.Response:
        token = request.query.get("token", "")
        if not (session := await self._threads.run(lambda db: self.open_session(db, token))):
            return self.respond(self.signed_out(expired=bool(token)))
        return self.welcome(request, session)

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            try:
                response = await handler(request)
            except web.HTTPClientError as error:
                response = await self._turn_down(request, error)
        except DatabaseAwayError:
            cause = "The database does not answer. Try again in a moment."
            response = self._fail(request, 503, cause)
        except Exception:
            log.exception("request_failed", path=request.path)
            cause = "Something went wrong. The console's log has the cause."
            response = self._fail(request, 500, cause)
        response.headers.update(_HEADERS)
        is_static = request.path.startswith("/static/")
        response.headers["Cache-Control"] = "no-cache" if is_static else "no-store"
        return response

    async def _turn_down(self, request: web.Request, error: web.HTTPClientError) -> web.Response:
        """Whoever is signed in keeps the frame, with its sections and Sign out."""
        page = problem(error.status, f"{error.reason}.")

        def framed(db: Database) -> web.Response:
            responder = self._responder(request, {}, db)
            return responder.page(page) if responder else self.respond(page)

        if error.status == 429 or not self.session_of(request):
            return self.respond(page)
        return await self._threads.run(framed)

    def _fail(self, request: web.Request, status: int, cause: str) -> web.Response:
        page = problem(status, self.describe_failure(cause))
        if sent := request.get(_SENT):
            page.values["unsent"] = {"action": request.path, "fields": sent}
        return self.respond(page)


async def _read(request: web.Request) -> dict[str, str]:
    if request.method != "POST":
        return text_fields(request.query)
    if request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
        raise web.HTTPForbidden(reason="This form was sent from another site")
    try:
        request[_SENT] = text_fields(await request.post())
    except LookupError, ValueError:
        raise web.HTTPBadRequest(reason="The form cannot be read") from None
    except ConnectionError, TimeoutError, web.RequestPayloadError:
        raise web.HTTPRequestTimeout(reason="The form did not arrive in full") from None
    return request[_SENT]
