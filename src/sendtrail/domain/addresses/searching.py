"""Reading what a person has typed or pasted as an address, the start of one, or a domain."""

import re
import unicodedata
from dataclasses import dataclass

from sendtrail.domain.addresses.normalizing import INVISIBLE, normal_address, normal_domain
from sendtrail.infra.text import storable

_QUOTES = "\"'`\u2018\u2019\u201c\u201d\u201e\xab\xbb"
_BEFORE, _AFTER = f"{_QUOTES}<([*", f"{_QUOTES}>)]*,.;:!?"
_WORD = re.compile(r"[^\s<>()\[\],;:\"\u201c\u201d\u201e\xab\xbb]+")
_LAST_CHARACTER = "\U0010ffff"


@dataclass(frozen=True)
class AddressSearch:
    """An address matches if it has this start or this domain. A bare word may be either."""

    start: str | None
    domain: str | None

    @property
    def address(self) -> str | None:
        """The whole address, if the text has the shape of one."""
        return self.start if self.start and "." in self.start.partition("@")[2] else None

    def matches(self, address: str) -> bool:
        has_start = self.start is not None and address.startswith(self.start)
        return has_start or address.rpartition("@")[2] == self.domain

    def bounds(self) -> tuple[str, str]:
        """Return the range that has the addresses with this start, in the collation "C"."""
        return (self.start, self.start + _LAST_CHARACTER) if self.start else ("", "")

    def condition(self, column: str) -> tuple[str, tuple[object, ...]]:
        """Return the SQL that matches a column of addresses, spelt as the indexes are."""
        choices: dict[str, tuple[str, ...]] = {}
        if self.start:
            # An erased address is kept as a digest, which has no @.
            choices[f"({column} >= %s AND {column} < %s AND {column} ~ '@')"] = self.bounds()
        if self.domain:
            choices[f"split_part({column}, '@', -1) = %s"] = (self.domain,)
        return f"({' OR '.join(choices) or 'false'})", sum(choices.values(), ())

    def condition_on_array(self, column: str) -> tuple[str, tuple[object, ...]]:
        """Return the SQL that matches an array of addresses by any one of them."""
        terms = [self.start and f"{_quoted(self.start)}:*"]
        terms += [self.domain and _quoted(f"@{self.domain}")]
        query = " | ".join(filter(None, terms))
        return f"sendtrail.search_terms({column}) @@ %s::tsquery", (query,)


def read_search(text: str) -> AddressSearch:
    """Read `maria`, `@example.com`, `example.com`, or an address with whatever came along."""
    text = trimmed(text)
    # A name comes before its address, and may look like another.
    if words := [word for word in _WORD.findall(text) if "@" in word]:
        local, _, domain = trimmed(words[-1]).rpartition("@")
        domain = domain.partition("?")[0]  # as in a link with a subject
        if local:
            return AddressSearch(normal_address(f"{local}@{domain}"), None)
        return AddressSearch(None, storable(normal_domain(domain)) or None)
    start = storable(unicodedata.normalize("NFC", text).lower())
    return AddressSearch(start or None, storable(normal_domain(text)) if "." in text else None)


def trimmed(text: str) -> str:
    """Take off the quotes, punctuation and invisible characters that copying brings along."""
    return INVISIBLE.sub("", text).strip().lstrip(f"{_BEFORE} ").rstrip(f"{_AFTER} ")


def _quoted(term: str) -> str:
    return "'{}'".format(term.replace("\\", "\\\\").replace("'", "''"))
