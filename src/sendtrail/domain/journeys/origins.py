"""Remembering where each line of a joined template was written.

A mark is a Jinja comment that ends on a new line, so it prints nothing and the text after it has a
line of its own. No author can write one, since it holds NUL characters.
"""

import re

_MARK = re.compile(r"\0([^\0]*)\0(\d+)\n")
LINE_BREAK = re.compile(r"\r\n?|\n")


def mark(origin: str, line: int, *, trim_before: bool = False, trim_after: bool = False) -> str:
    """Say that the text after it begins at this line of `origin`."""
    return f"{{#{'-' * trim_before} \0{origin}\0{line}\n{'-' * trim_after}#}}"


def locate(source: str, line: int | None, part: str = "") -> str:
    """Name a line of a source as its author knows it, as in `step 2 html, line 14`."""
    origin, text = part, LINE_BREAK.sub("\n", source)
    shift = 0
    for found in _MARK.finditer(text):
        starts_at = text.count("\n", 0, found.end()) + 1
        if starts_at > (line or 2):
            break
        origin, shift = found[1], int(found[2]) - starts_at
    return ", ".join(filter(None, [origin, f"line {line + shift}" if line else ""]))
