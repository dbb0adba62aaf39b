"""Making text from an event fit to store and index."""

import hashlib
import re

MAX_ADDRESSES = 200  # Resend allows 50 recipients
_MARK = "\N{REPLACEMENT CHARACTER}"
# Postgres refuses NUL, and UTF-8 has no surrogates. The mark is listed too, so that no text that
# is left alone can equal one that was altered.
_UNFIT = re.compile(f"[\0\ud800-\udfff{_MARK}]")


def storable(text: str, limit: int = 256) -> str:
    """Return clean text of at most `limit` characters. Different texts stay different."""
    if len(text) <= limit and ((text.isascii() and "\0" not in text) or not _UNFIT.search(text)):
        return text
    suffix = _MARK + hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
    return _UNFIT.sub(_MARK, text[: limit - len(suffix)]) + suffix


def normal_address(address: str) -> str:
    """Reduce `Ida <Ida@Example.COM>` to `ida@example.com`, the form that is compared and stored."""
    if "<" in address:
        address = address.rpartition("<")[2].partition(">")[0]
    return storable(address.strip().lower(), 320)


def normal_addresses(value: object) -> list[str]:
    """Return the addresses in a field that should hold one, or a list of them."""
    listed = value[:MAX_ADDRESSES] if isinstance(value, list) else [value]
    return [
        address for item in listed if isinstance(item, str) and (address := normal_address(item))
    ]


def normal_domain(domain: str) -> str:
    return domain.strip().lower().removesuffix(".")


def is_loopback(host: str | None) -> bool:
    return host in ("127.0.0.1", "::1", "localhost")
