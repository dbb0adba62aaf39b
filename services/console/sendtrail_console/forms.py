"""What the forms of one page need as they are rendered: their tokens, and what was refused."""

import re
import secrets
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from aiohttp import web

from sendtrail.domain.access.activity import Activity
from sendtrail.errors import SendtrailError
from sendtrail.infra.text import is_text

# Hidden fields with this prefix tell what a page showed, and differ each time it is fetched.
COUNTED = "counted"
# What the site itself puts in a form or an address. No view is given these.
OWN_FIELDS = ("csrf_token", "form_token", "form_page", "done", "repeated")


@dataclass
class Refusal:
    message: str
    field_name: str | None
    typed: Mapping[str, str]
    action: str | None  # of the form that was sent; None for a form of filters
    is_marked: bool = False

    def is_of(self, name: str) -> bool:
        """An operation may call `types` what a form calls `type`."""
        return self.field_name in (name, f"{name}s")


@dataclass
class Forms:
    csrf_token: str = ""
    page: str = "/"  # the address to show again if one of these forms is refused
    token: str = field(default_factory=lambda: secrets.token_urlsafe(16))
    refusal: Refusal | None = None
    done: Activity | None = None  # the change that led to this page
    is_repeated: bool = False  # whether its form was sent again, and so did nothing
    # The values of the form that is being rendered. None outside of one that changes something.
    _typed: Mapping[str, str] | None = None
    _is_refused: bool = False

    def refuse(
        self, error: SendtrailError, typed: Mapping[str, str], action: str | None = ""
    ) -> Refusal:
        """Note a refusal. With no `action`, it is of the page's hand-written form."""
        name = getattr(error, "field", None) or _field_named_in(str(error), typed)
        self.refusal = Refusal(str(error), name, typed, action)
        return self.refusal

    @property
    def has_bad_filter(self) -> bool:
        return bool(self.refusal and self.refusal.action is None)

    def is_refused(self, action: str, hidden: Mapping[str, object]) -> bool:
        """Whether this is the form that was sent, and not its like in another row."""
        if not (self.refusal and self.refusal.action == action):
            return False
        return all(
            value is None or name.startswith(COUNTED) or self.refusal.typed.get(name) == str(value)
            for name, value in hidden.items()
        )

    def enter(self, action: str, hidden: Mapping[str, object]) -> str:
        self._is_refused = self.is_refused(action, hidden)
        self._typed = self.refusal.typed if self.refusal and self._is_refused else {}
        return ""

    def leave(self) -> str:
        self._typed, self._is_refused = None, False
        return ""

    def value(self, name: str, default: object, query: Mapping[str, str]) -> object:
        """Return what a field holds: what was typed if that was refused, else its default."""
        if self._typed is not None:
            return self._typed.get(name, "") if self._is_refused else default
        if self.refusal and not self.refusal.action:
            return self.refusal.typed.get(name, default)
        return query.get(name, default)

    def fault(self, name: str, label: str) -> str | None:
        """Return what is wrong with a field, which the refusal then calls by its label."""
        if not (refusal := self.refusal) or not refusal.is_of(name):
            return None
        if not (self._is_refused if self._typed is not None else not refusal.action):
            return None
        refusal.is_marked = True
        return in_words(refusal.message.replace(f"`{refusal.field_name}`", f"“{label}”"))


def text_fields(given: Mapping[str, object]) -> dict[str, str]:
    fields = {
        name: text.replace("\r\n", "\n") for name, text in given.items() if isinstance(text, str)
    }
    if not all(map(is_text, [*fields, *fields.values()])):
        raise web.HTTPBadRequest(reason="A field holds a character that is no text")
    return fields


def page_among(routes: Collection[tuple[str, str]], address: str) -> str:
    """Return an address that a browser gave if it is one of the site's pages, or else the first."""
    is_plain = address.isascii() and address.isprintable()
    return address if is_plain and ("GET", address.partition("?")[0]) in routes else "/"


def in_words(message: str) -> str:
    """An operation names a field as `opened_before`. A form calls it “opened before”."""
    return re.sub(r"`(\w+)`", lambda name: f"“{name[1].replace('_', ' ')}”", message)


def _field_named_in(message: str, typed: Mapping[str, str]) -> str | None:
    """A rule that several operations share knows no field, but quotes the value at fault."""
    for name, text in typed.items():
        parts = [text.strip(), *re.split(r"[\s,]+", text)[:1000]]
        if any(repr(part) in message for part in parts if part):
            return name
    return next((name for name in re.findall(r"`(\w+)`", message) if name in typed), None)
