"""`from` and `reply_to` as templates.

The name and the address are rendered apart, so that no variable in a name can add an address.
"""

import re
from functools import lru_cache
from typing import Literal

from sendtrail.domain.addresses.mailboxes import domain_of, sendable
from sendtrail.domain.journeys.templates import Part, Parts
from sendtrail.errors import RefusedError

Header = Literal["from", "reply_to"]
_NAME_OF: dict[Header, Part] = {"from": "from name", "reply_to": "reply_to name"}
_NAMED = re.compile(r"(.*)<([^<>]*)>", re.DOTALL)
# A mail program decodes `=?`, the start of an encoded word, unless it stands in quotes.
_NEEDS_QUOTES = re.compile(r'[()<>\[\]:;@\\,."]|=\?')


def is_template(mailbox: str) -> bool:
    return "{{" in mailbox or "{%" in mailbox


def mailbox_templates(header: Header, mailbox: str | None) -> Parts:
    if not (mailbox and is_template(mailbox)):
        return {}
    if not (named := _NAMED.fullmatch(mailbox)):
        return {header: mailbox}
    name = named[1].strip()
    is_quoted = len(name) > 1 and name[0] == name[-1] == '"'
    return {_NAME_OF[header]: name[1:-1] if is_quoted else name, header: named[2]}


def finish_mailbox(header: Header, written: str | None, rendered: Parts) -> str | None:
    """Return the header's value as it leaves. A `reply_to` may come to nothing."""
    try:
        if not written or header not in rendered:
            return written and _sendable_as_written(written)
        if header == "reply_to" and not rendered[header]:
            return None
        mailbox = sendable(_join(rendered.get(_NAME_OF[header]), rendered[header]))
        if header == "from" and domain_of(mailbox) != domain_of(written):
            raise ValueError("A variable cannot change its domain.")
    except ValueError as error:
        code = "template_error" if header in rendered else "invalid_request"
        raise RefusedError(code, f"The journey's `{header}` cannot be used. {error}") from None
    return mailbox


def _join(name: str | None, address: str) -> str:
    if name is None:
        return address
    if "<" in address:
        raise ValueError("It holds more than an address between < and >.")
    if _NEEDS_QUOTES.search(name):
        name = '"' + re.sub(r'(["\\])', r"\\\1", name) + '"'
    return f"{name} <{address}>"


_sendable_as_written = lru_cache(maxsize=1024)(sendable)
