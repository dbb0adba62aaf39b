"""Reading a template as its author meant it, after a minifier or React has been at it."""

import html
import re

_STRING = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_CODE = rf"""(?>&quot;.*?&quot;|{_STRING}|[^"'])*?"""
_OPENING = re.compile(r"\{[{%#]")
_TAG = re.compile(rf"\{{\{{{_CODE}\}}\}}|\{{%{_CODE}%\}}", re.DOTALL)
_RAW = re.compile(r"\{%[-+]?\s*raw\s*[-+]?%\}")
_END_OF_RAW = re.compile(r"\{%[-+]?\s*endraw\s*[-+]?%\}")
_SURELY_A_COMMENT = re.compile(r"\{#[-+]?\s")
_COMMENT_MARK = re.compile(r"\{#|#\}")
_STRINGS = re.compile(_STRING, re.DOTALL)
# React writes the empty comment between two pieces of text.
_ESCAPED = re.compile(r"&#?\w+;|<!-- -->")


def as_jinja(source: str) -> tuple[str, int]:
    """Return the source as Jinja should read it, and how many of its characters are code."""
    pieces, at, code = [], 0, 0
    while opening := _OPENING.search(source, at):
        start = opening.start()
        if opening[0] == "{#" and not _is_comment(source, start):
            piece, end = '{{ "{#" }}', opening.end()
        elif unread_to := _end_of_unread(source, start):
            piece, end = source[start:unread_to], unread_to
        elif tag := _TAG.match(source, start):
            piece, end = _unescaped(tag[0]), tag.end()
            code += len(piece)
        else:
            code += len(source) - start  # Jinja will say what is wrong with the rest.
            break
        pieces += [source[at:start], piece]
        at = end
    return "".join(pieces) + source[at:], code + len(pieces)


def _is_comment(source: str, start: int) -> bool:
    """In minified CSS, `{#` is a block that begins with an id. No `#}` closes that."""
    mark = _COMMENT_MARK.search(source, start + 2)
    return bool(_SURELY_A_COMMENT.match(source, start) or (mark and mark[0] == "#}"))


def _end_of_unread(source: str, start: int) -> int | None:
    """Return the end of the comment or raw block that starts here, if one does."""
    if source.startswith("{#", start):
        return end + 2 if (end := source.find("#}", start + 2)) > 0 else len(source)
    if _RAW.match(source, start):
        return ending.end() if (ending := _END_OF_RAW.search(source, start)) else len(source)
    return None


def _unescaped(tag: str) -> str:
    """Only a tag that Jinja would refuse is changed, so `default("&nbsp;")` stays as it is."""
    if not _ESCAPED.search(_STRINGS.sub("", tag)):
        return tag
    return _ESCAPED.sub(lambda found: html.unescape(found[0].removeprefix("<!-- -->")), tag)
