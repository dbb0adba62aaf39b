"""Making text fit to store and index."""

import hashlib
import re

MARK = "\N{REPLACEMENT CHARACTER}"
# Postgres refuses NUL, and UTF-8 has no surrogates. The mark is listed too, so that no text that
# is left alone can equal one that was altered.
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_UNFIT = re.compile(f"[\0\ud800-\udfff{MARK}]")


def storable(text: str, limit: int = 256) -> str:
    """Return clean text of at most `limit` characters. Different texts stay different."""
    if len(text) <= limit and ((text.isascii() and "\0" not in text) or not _UNFIT.search(text)):
        return text
    suffix = MARK + hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
    return _UNFIT.sub(MARK, text[: limit - len(suffix)]) + suffix


def is_loopback(host: str | None) -> bool:
    return host in ("127.0.0.1", "::1", "localhost")


def is_text(value: object) -> bool:
    """Whether Postgres takes every text in the value: it has no NUL and no lone surrogate."""
    if isinstance(value, str):
        return not _NOT_TEXT.search(value)
    if isinstance(value, dict):
        return all(map(is_text, value.items()))
    return not isinstance(value, list | tuple) or all(map(is_text, value))
