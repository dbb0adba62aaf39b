"""The lines in which two versions of a form differ."""

import re
from collections.abc import Iterable
from difflib import unified_diff
from itertools import islice

_MOST_COMPARED, _MOST_SHOWN = 3000, 200  # lines of one field
_LONG_LINE = 200


def differences(
    old: Iterable[tuple[str, str]], new: Iterable[tuple[str, str]]
) -> dict[str, list[str]]:
    """Return for each field that differs its lines, which begin with `-`, `+`, a space or `@`."""
    before, after = dict(old), dict(new)
    return {
        label: _diff(before.get(label, ""), after.get(label, ""))
        for label in before | after
        if before.get(label, "") != after.get(label, "")
    }


def _diff(old: str, new: str) -> list[str]:
    lines = list(islice(unified_diff(_lines(old), _lines(new), n=1, lineterm=""), 3, None))
    if lines and len(lines) <= _MOST_SHOWN:
        return lines
    return [*lines[:_MOST_SHOWN], " … and it differs further on"]


def _lines(text: str) -> list[str]:
    """Minified HTML is one line, so a long one is broken before each tag."""
    pieces = (
        piece
        for line in (text.split("\n") if text else [])
        for piece in (re.split(r"(?=<)", line) if len(line) > _LONG_LINE else [line])
    )
    return list(islice(pieces, _MOST_COMPARED))
