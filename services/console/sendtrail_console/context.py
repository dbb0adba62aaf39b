"""What a page's function is given, and what it returns."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from sendtrail.domain.access.sign_ins import Person
from sendtrail.domain.tenants.reach import ALL_TENANTS, tenant_of
from sendtrail.errors import RefusedError
from sendtrail.operations.caller import Context
from sendtrail_console.forms import Forms

PAGE_ROWS = 50


@dataclass(frozen=True, kw_only=True)
class RequestContext(Context):
    person: Person
    path: str
    fields: Mapping[str, str]  # of the query, or of the form
    offered: Collection[str] | None = None  # a portal visitor's paths. The console offers all.
    return_url: str | None = None  # a portal visitor's way back
    zone: ZoneInfo = field(default_factory=lambda: ZoneInfo("UTC"))
    forms: Forms = field(default_factory=Forms)

    @property
    def in_portal(self) -> bool:
        return self.caller.reach is not ALL_TENANTS

    @property
    def tenant(self) -> str | None:
        """The tenant that the page is about: the portal's own, or else the one asked for."""
        return tenant_of(self.caller.reach) or self.text("tenant")

    def offers(self, address: str) -> bool:
        return self.offered is None or address.partition("?")[0] in self.offered

    def text(self, name: str) -> str | None:
        return self.fields.get(name, "").strip() or None

    def texts(self, *names: str) -> dict[str, object]:
        return {name: self.text(name) for name in names}

    def required(self, name: str) -> str:
        if not (text := self.text(name)):
            raise _invalid(name, "is required")
        return text

    def choice[Choice: str](self, name: str, choices: Sequence[Choice]) -> Choice | None:
        if not (text := self.text(name)):
            return None
        for choice in choices:
            if choice.casefold() == text.casefold():
                return choice
        raise _invalid(name, f"must be one of {', '.join(choices)}")

    def number(self, name: str) -> int | None:
        if (text := self.text(name)) and not (text.isdecimal() and len(text) < 19):
            raise _invalid(name, "is not a number")
        return int(text) if text else None

    def after_change(self, to: str) -> Redirect:
        """Go on to a page, which shows the outcome of the change just made."""
        return Redirect(f"{to}{'&' if '?' in to else '?'}done={self.activity_ids[-1]}")

    def link(self, **changes: object) -> str:
        """Return this page's address with some fields changed."""
        return url(self.path, **{**self.fields, **changes})


@dataclass(frozen=True)
class Page:
    template: str
    values: dict[str, Any] = field(default_factory=dict)
    status: int = 200


@dataclass(frozen=True)
class Redirect:
    to: str


View = Callable[[RequestContext], Page | Redirect]


@dataclass
class Routes:
    views: dict[tuple[str, str], View] = field(default_factory=dict)

    def view(self, path: str, method: str = "GET") -> Callable[[View], View]:
        return lambda view: self.views.setdefault((method, path), view)


def _invalid(name: str, fault: str) -> RefusedError:
    return RefusedError("invalid_request", f"`{name}` {fault}.", field=name)


def url(path: str, /, **fields: object) -> str:
    given = {
        name: value.isoformat() if isinstance(value, datetime) else value
        for name, value in fields.items()
        if value is not None and value != ""
    }
    return f"{path}?{urlencode(given)}" if given else path
