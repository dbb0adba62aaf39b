"""Giving each address and domain one spelling."""

import re
import unicodedata
from contextlib import suppress
from functools import lru_cache

from sendtrail.infra.text import MARK, storable

MAX_ADDRESSES = 200  # Resend allows 50 recipients
# What Unicode says to draw as nothing, and so comes along unnoticed when an address is copied.
INVISIBLE = re.compile(
    r"[\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f"
    r"\u3164\ufe00-\ufe0f\ufeff\uffa0\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)
_LONGEST_ADDRESS = 320


def clean_address(address: str) -> str:
    """Return the address alone, with nothing invisible in it and its domain in punycode."""
    if "<" in address:
        address = address.rpartition("<")[2].partition(">")[0]
    if not address.isascii():
        local, at, domain = address.rpartition("@")
        local = unicodedata.normalize("NFC", INVISIBLE.sub("", local))
        address = local + at + (normal_domain(domain) if at else INVISIBLE.sub("", domain))
    address = address.strip()
    if ":" in address and address[:7].lower() == "mailto:":
        address = address[7:].lstrip()
    return address.rstrip(".")


def normal_address(address: str) -> str:
    """Reduce `Ida <Ida@Example.COM>` to `ida@example.com`, the form that is compared and stored."""
    address = clean_address(address).lower()
    if address.isascii() and len(address) <= _LONGEST_ADDRESS and "\0" not in address:
        return address  # Nearly every address, and this is on the path of every event.
    return storable(unicodedata.normalize("NFC", address), _LONGEST_ADDRESS)


def renormalised(stored: str) -> str:
    """Return the normal form of a stored address. One that `storable` altered stays as it is."""
    return stored if MARK in stored else normal_address(stored)


def normal_addresses(value: object) -> list[str]:
    """Return the addresses in a field that should hold one, or a list of them."""
    listed = value[:MAX_ADDRESSES] if isinstance(value, list) else [value]
    return [
        address for item in listed if isinstance(item, str) and (address := normal_address(item))
    ]


def normal_domain(domain: str) -> str:
    """Reduce `Bücher.example.` to `xn--bcher-kva.example`."""
    if not domain.isascii() and len(domain) <= _LONGEST_ADDRESS:
        domain = _punycode(domain)
    return domain.strip().lower().removesuffix(".")


@lru_cache(maxsize=4096)
def _punycode(domain: str) -> str:
    """What is no domain is left as it looks."""
    import idna  # Python's own codec follows the rules of 2003, which turn ß into ss.

    visible = INVISIBLE.sub("", domain)
    for spelling in (domain, visible):  # In some scripts a joiner is part of the name.
        with suppress(ValueError):
            return idna.encode(spelling.strip(), uts46=True).decode()
    return visible
