"""Which addresses we send to and from. None of them can hold a second address or a header."""

import re

from sendtrail.text import normal_address

_UNSEEN = r"\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffd"
_ATOM = rf'[^\s{_UNSEEN}@<>()\[\],;:\\".|]+'
_LABEL = r"[^\W_](?:[\w-]{0,61}[^\W_])?"
_BARE = rf"{_ATOM}(?:\.{_ATOM})*@(?:{_LABEL}\.)+{_LABEL}"
_NAME = rf'"[^{_UNSEEN}"\\<>]*" *|[^{_UNSEEN}@<>,;:\\"]*'
_MAILBOX = re.compile(rf"{_BARE}|(?:{_NAME})<{_BARE}>")


def is_mailbox(text: str) -> bool:
    """Whether it is `ida@example.com` or `Ida <ida@example.com>`."""
    return len(text) <= 500 and bool(_MAILBOX.fullmatch(text)) and len(normal_address(text)) <= 254


def domain_of(mailbox: str) -> str:
    return normal_address(mailbox).rpartition("@")[2]
