"""Hiding one-time codes and links from those who may not see them."""

import re
from contextlib import suppress
from urllib.parse import urlsplit

MASK = "•••"  # of one length, whatever it hides
_SHORTEST_CODE = 4
_LINK = re.compile(r"(?<![\w+.-])(?:[\w+.-]+://|[\w-]+(?:\.[\w-]+)+(?::\d+)?[/?#])\S+")
# Words with a digit, and what joins them: `481 516`, `G-481516`, `4.8.1.5`.
_WORD = r"[A-Za-z\d]+(?:[-_+/=][A-Za-z\d]+)*"
_NUMBERED = rf"(?=[A-Za-z_+/=-]*\d){_WORD}"
_DIGITS = re.compile(rf"(?<![A-Za-z\d]){_NUMBERED}(?:[\W_]{{1,3}}{_NUMBERED})*")
_LETTERS = re.compile(
    r"""(?<![A-Za-z])(?:
        [A-Z](?:-?[A-Z]){3,} | [A-Z]{1,4}(?:\ [A-Z]{1,4})+  # XKQPWZ, XKQ-PWZ, XKQ PWZ
        | [A-Za-z]+(?:-[A-Za-z]+){2,}  # oak-hill-fern
        | (?=(?:[a-zA-Z]*?[a-z][A-Z]){2})[A-Za-z]+  # xKqPwz
    )(?![A-Za-z])""",
    re.VERBOSE,
)
# A code that looks like a word is known only by what is said of it.
_NAME = r"(?:code|passcode|password|pin|otp|token)\b"
_NAMED = re.compile(
    rf"(\b{_NAME}(?: for \S+)?(?:\s+is\b:?|\s*[:=])\s*)\S+"
    rf"|(?<!\S)\S+(?=\s+is your\s+(?:\S+\s+){{0,4}}{_NAME})",
    re.IGNORECASE,
)


def mask(text: str | None) -> str | None:
    """Hide whatever could be a code or a link. An order's number looks the same, and goes too."""
    if not text:
        return text
    text = _NAMED.sub(rf"\1{MASK}", mask_links(text))
    return _LETTERS.sub(_mask_if_long, _DIGITS.sub(_mask_if_long, text))


def mask_tags(tags: dict[str, str]) -> dict[str, str]:
    return {name: mask(value) or "" for name, value in tags.items()}


def mask_links(text: str) -> str:
    return _LINK.sub(lambda link: host_only(link[0]), text)


def host_only(link: str) -> str:
    with suppress(ValueError):
        if (parts := urlsplit(link)).scheme in ("http", "https") and parts.hostname:
            return f"{parts.scheme}://{parts.hostname}/…"
    return MASK


def _mask_if_long(found: re.Match[str]) -> str:
    return MASK if sum(map(str.isalnum, found[0])) >= _SHORTEST_CODE else found[0]
