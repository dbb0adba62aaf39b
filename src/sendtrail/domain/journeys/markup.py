"""Reading a template as its author meant it, after a minifier or React has been at it."""

import html
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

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
NAME = r"[A-Za-z0-9][A-Za-z0-9_.:-]{0,127}"  # of a journey, a trigger key or a partial
_INSERTION = re.compile(
    rf"""\{{%[-+]?\s*include\s*(["'])(?P<partial>{NAME})\1\s*[-+]?%\}}"""
    r"|\{\{[-+]?\s*content\s*-?\}\}"
)


class Insertion(NamedTuple):
    start: int
    end: int
    partial: str | None  # None for a layout's `{{ content }}`
    trims_before: bool
    trims_after: bool


class _Piece(NamedTuple):
    start: int
    end: int
    text: str  # as Jinja should read it
    is_code: bool


def as_jinja(source: str) -> tuple[str, int]:
    """Return the source as Jinja should read it, and how many of its characters are code."""
    texts, at, code = [], 0, 0
    for piece in _pieces(source):
        texts += [source[at : piece.start], piece.text]
        code += piece.is_code * len(piece.text)
        at = piece.end
    return "".join(texts) + source[at:], code + len(texts)


@lru_cache(maxsize=256)
def insertions(source: str) -> list[Insertion]:
    """Find the tags that stand for another text."""
    return [
        Insertion(start, end, found["partial"], text[2] == "-", text[-3] == "-")
        for start, end, text, _ in _pieces(source)
        if (found := _INSERTION.fullmatch(text))
    ]


def without_includes(source: str) -> str:
    """Make comments of them, so that a text can be checked alone and keeps its lines."""
    texts, at = [], 0
    for tag in insertions(source) if "include" in source else ():
        if tag.partial:
            texts += [source[at : tag.start], "{# ", source[tag.start : tag.end], " #}"]
            at = tag.end
    return "".join(texts) + source[at:]


def _pieces(source: str) -> Iterator[_Piece]:
    at = 0
    while opening := _OPENING.search(source, at):
        start = opening.start()
        if opening[0] == "{#" and not _is_comment(source, start):
            piece = _Piece(start, opening.end(), '{{ "{#" }}', False)
        elif end := _end_of_unread(source, start):
            piece = _Piece(start, end, source[start:end], False)
        elif tag := _TAG.match(source, start):
            piece = _Piece(start, tag.end(), _unescaped(tag[0]), True)
        else:  # Jinja will say what is wrong with the rest.
            piece = _Piece(start, len(source), source[start:], True)
        yield piece
        at = piece.end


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
