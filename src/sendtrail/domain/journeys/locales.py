"""Language tags, and the order in which translations are tried."""

import re

_TAG = re.compile(r"[a-z]{2,8}(-[a-z0-9]{1,8}){0,7}")
_ENCODING = re.compile(r"\.utf-?8\Z")


def normal_locale(text: str) -> str:
    """Read `de-AT`, `de_AT` and `de_AT.UTF-8` as `de-at`, or raise a ValueError."""
    locale = _ENCODING.sub("", text.strip().lower()).replace("_", "-")
    if not _TAG.fullmatch(locale):
        raise ValueError(f"{text[:50]!r} is not a locale such as de or pt-BR")
    return locale


def fallbacks(locale: str | None) -> list[str]:
    """Return `zh-hant-tw`, `zh-hant` and `zh` for the first of them."""
    subtags = locale.split("-") if locale else []
    return ["-".join(subtags[:count]) for count in range(len(subtags), 0, -1)]
