"""What a page's function is given, and what it returns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar
from urllib.parse import urlencode

from sendtrail.domain.access.sign_ins import Person
from sendtrail.errors import RefusedError, SendtrailError
from sendtrail.infra.durations import parse_time
from sendtrail.operations.caller import Context

PAGE_ROWS = 50
_Choice = TypeVar("_Choice", bound=str)
_Row = TypeVar("_Row")


@dataclass(frozen=True, kw_only=True)
class RequestContext(Context):
    person: Person
    path: str
    fields: Mapping[str, str]  # of the query, or of the form

    @property
    def masked(self) -> bool:
        """Whether codes and links are hidden from this person."""
        return not self.person.is_admin

    def text(self, name: str) -> str | None:
        return self.fields.get(name, "").strip() or None

    def required(self, name: str) -> str:
        if not (text := self.text(name)):
            raise _invalid(name, "is required")
        return text

    def choice(self, name: str, choices: Sequence[_Choice]) -> _Choice | None:
        if not (text := self.text(name)):
            return None
        for choice in choices:
            if choice == text:
                return choice
        raise _invalid(name, f"must be one of {', '.join(choices)}")

    def number(self, name: str) -> int | None:
        if (text := self.text(name)) and not (text.isdecimal() and len(text) < 19):
            raise _invalid(name, "is not a number")
        return int(text) if text else None

    def time(self, name: str) -> datetime | None:
        try:
            return parse_time(text) if (text := self.text(name)) else None
        except ValueError as error:
            raise _invalid(name, f"is not valid: {error}") from None

    def after_change(self, to: str) -> "Redirect":
        """Go on to a page, which shows the outcome of the change just made."""
        return Redirect(f"{to}{'&' if '?' in to else '?'}done={self.activity_ids[-1]}")

    def link(self, **changes: object) -> str:
        """Return this page's address with some fields changed."""
        return url(self.path, **{**self.fields, "done": None, **changes})


@dataclass(frozen=True)
class Page:
    template: str
    values: dict[str, Any] = field(default_factory=dict)
    status: int = 200


@dataclass(frozen=True)
class Redirect:
    to: str


@dataclass(frozen=True)
class Done:
    """A change that was made. It is recorded, and shown on the next page."""

    outcome: str
    then: str | Page


class MissingError(SendtrailError):
    """What the address names does not exist."""


View = Callable[[RequestContext], Page | Redirect]
Change = Callable[[RequestContext], Done]


@dataclass
class Routes:
    views: dict[tuple[str, str], View] = field(default_factory=dict)
    changes: dict[str, tuple[str, Change]] = field(default_factory=dict)

    def view(self, path: str, method: str = "GET") -> Callable[[View], View]:
        """A page that changes nothing. Only admins can post to one."""
        return lambda view: self.views.setdefault((method, path), view)

    def change(self, path: str, action: str) -> Callable[[Change], Change]:
        return lambda change: self.changes.setdefault(path, (action, change))[1]


def _invalid(name: str, fault: str) -> RefusedError:
    return RefusedError("invalid_request", f"`{name}` {fault}.", field=name)


def url(path: str, /, **fields: object) -> str:
    given = {
        name: value.isoformat() if isinstance(value, datetime) else value
        for name, value in fields.items()
        if value is not None and value != ""
    }
    return f"{path}?{urlencode(given)}" if given else path


def one_page(fetch: Callable[[int], Iterable[_Row]]) -> tuple[list[_Row], _Row | None]:
    """Return a page of rows, and its last one if more follow."""
    rows = list(fetch(PAGE_ROWS + 1))
    return rows[:PAGE_ROWS], rows[PAGE_ROWS - 1] if len(rows) > PAGE_ROWS else None
