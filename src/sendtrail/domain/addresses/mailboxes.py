"""Which addresses we send to and from. None of them can hold a second address or a header."""

import re
from typing import NamedTuple

from sendtrail.domain.addresses.normalizing import INVISIBLE, clean_address, normal_address

REFUSED_DOMAINS = ("example.com", "test.com")  # Resend mails nobody there.
_LONGEST = 500

_CONTROL = r"\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffd"
_QUOTED = rf'"(?:[^{_CONTROL}"\\]|\\[^{_CONTROL}])*+"'
_WORD = rf'[^\s{_CONTROL}@<>()\[\],;:\\".]++'
_LABEL = rf"(?:[\w-]|[^\s\x00-\x7f{_CONTROL}])++"
_SHAPE = re.compile(rf"{_WORD}(?:\.{_WORD})*+@{_LABEL}(?:\.{_LABEL})++")
_NAMED = re.compile(rf'({_QUOTED}|[^{_CONTROL}<>;:\\"]*+)[ \xa0]*+<([^<>]*+)>')
_NEEDS_QUOTES = re.compile(r"[,@()\[\]]")
# A part of what email-validator takes. Nearly every address is in it, and is spared that cost.
_PLAIN = re.compile(
    r"(?=[^@]{1,64}@.{1,63}\Z)[\w+'-]++(?:\.[\w+'-]++)*+@(?:[a-z0-9]++(?:-[a-z0-9]++)*+\.)++"
    r"(?!arpa|invalid|local|onion)[a-z]++",
    re.ASCII | re.IGNORECASE,
)
# Emoji and some scripts are drawn otherwise without the joiners and the variation selectors.
_INVISIBLE_IN_NAME = re.compile(rf"(?![\u200c\u200d\ufe00-\ufe0f]){INVISIBLE.pattern}")


class Mailbox(NamedTuple):
    name: str  # as it stands in a header, with any quotes; empty if there is none
    address: str

    def __str__(self) -> str:
        return f"{self.name} <{self.address}>" if self.name else self.address


def parse_mailbox(text: str) -> Mailbox:
    """Read `ida@example.com` or `Ida <ida@example.com>`, or raise a ValueError with the cause."""
    if _PLAIN.fullmatch(text):
        return Mailbox("", text)
    mailbox = _split(text)
    if not _PLAIN.fullmatch(mailbox.address):
        from email_validator import validate_email

        validate_email(mailbox.address, check_deliverability=False, test_environment=True)
    return mailbox


def sendable(text: str) -> str:
    """Return a mailbox as it leaves for Resend, or raise a ValueError that says why it cannot."""
    mailbox = parse_mailbox(text)
    if not mailbox.address.isascii():
        raise ValueError("Resend takes only ASCII characters before the @-sign.")
    return str(mailbox)


def is_mailbox(text: str) -> bool:
    """Whether it has the shape of one mailbox, though mail to it may be impossible."""
    try:
        return "@" in text and bool(_SHAPE.fullmatch(_split(text).address))
    except ValueError:
        return False


def domain_of(mailbox: str) -> str:
    return normal_address(mailbox).rpartition("@")[2]


def _split(text: str) -> Mailbox:
    if len(text) > _LONGEST:
        raise ValueError(f"It is longer than {_LONGEST} characters.")
    if "<" not in text:
        return Mailbox("", clean_address(text))
    if not (named := _NAMED.fullmatch(_INVISIBLE_IN_NAME.sub("", text).strip())):
        raise ValueError('With a name, it must be written as "Ida Ek" <ida@example.com>.')
    name, address = named[1].strip(), clean_address(named[2])
    if not name.startswith('"') and _NEEDS_QUOTES.search(name):
        if "@" in name and normal_address(name) != normal_address(address):
            raise ValueError("It holds more than one address.")
        name = f'"{name}"'
    return Mailbox(name if INVISIBLE.sub("", name) else "", address)
