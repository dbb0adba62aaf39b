"""The console: its pages, and who may use them."""

from collections.abc import Mapping

from sendtrail.domain.access import sign_ins
from sendtrail.domain.access.scopes import VIEWER_SCOPES
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.infra.database import Database
from sendtrail.infra.service import console_url
from sendtrail.infra.settings import Settings
from sendtrail.operations.caller import Caller
from sendtrail_console.context import Page, RequestContext
from sendtrail_console.pages import activity as activity_pages
from sendtrail_console.pages import (
    gaps,
    journeys,
    keys,
    messages,
    overview,
    replay,
    reputation,
    search,
    suppressions,
    tenants,
    unrouted,
)
from sendtrail_console.site import Site

_SECTIONS = (
    *(overview, search, gaps, unrouted, replay, messages),
    *(journeys, reputation, suppressions, tenants, keys, activity_pages),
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

    def keep_time_zone(self, context: RequestContext, zone: str) -> None:
        sign_ins.set_time_zone(context.db, context.person.name, zone)
