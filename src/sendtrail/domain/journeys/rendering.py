"""Checking and rendering templates, within a bound of time and memory.

A call to another process costs more than an ordinary email takes to render. So a small template
whose every operation is linear in the size of its variables is tried in place, for a moment. All
else goes to a `RenderProcess`. The result is the same.
"""

import re
import time
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from jinja2 import TemplateSyntaxError, nodes

from sendtrail.domain.journeys.markup import as_jinja
from sendtrail.domain.journeys.render_process import RenderProcess
from sendtrail.domain.journeys.templates import (
    Part,
    Parts,
    check_template,
    compile_all,
    parse,
    render_all,
)
from sendtrail.errors import RefusedError

_COMPILE_SECONDS, _IN_PLACE_SECONDS = 0.1, 0.002
_MOST_SOURCE, _MOST_CODE = 200_000, 4000  # characters; more would be slow to compile
_MOST_WORK = 1_000_000  # operations times bytes, between two looks at the clock
_LINEAR_NODES = (
    *(nodes.Output, nodes.If, nodes.Name, nodes.Const, nodes.TemplateData, nodes.Getattr),
    *(nodes.Getitem, nodes.Slice, nodes.CondExpr, nodes.Compare, nodes.Operand, nodes.Keyword),
    *(nodes.And, nodes.Or, nodes.UnaryExpr, nodes.Sub, nodes.Mul, nodes.Div, nodes.Mod),
)
_LINEAR_FILTERS = frozenset(
    "abs capitalize count d default first float int last length lower title trim upper".split()  # noqa: SIM905
)
_SHORT_FORMAT = re.compile(r"[^%]*%\d?(\.\d)?[dfs][^%]*")

_PROCESS = RenderProcess()  # for the console and the commands


@lru_cache(maxsize=256)
def check_within_bounds(part: Part, source: str) -> set[str]:
    """Return the names of its variables, or raise a ValueError that names its fault."""
    try:
        return check_template(part, source) if _is_small(source) else _PROCESS.check(part, source)
    except RefusedError as refusal:
        raise ValueError(str(refusal)) from None


def render_within_bounds(templates: Sequence[Parts], variables: Mapping[str, Any]) -> list[Parts]:
    return _PROCESS.render(templates, variables)


def sample_within_bounds(templates: Sequence[Parts]) -> dict[str, Any]:
    return _PROCESS.sample(templates)


def render_in_place(
    templates: Sequence[Parts], variables: Mapping[str, Any], size: int
) -> list[Parts] | None:
    """Return None if it needs a `RenderProcess`. `size` is that of the variables as JSON."""
    compiled_by = time.monotonic() + _COMPILE_SECONDS
    for parts in templates:
        for part, source in parts.items():
            count = _prepare(part, source)
            if count is None or count * size > _MOST_WORK or time.monotonic() > compiled_by:
                return None
    deadline = time.thread_time() + _IN_PLACE_SECONDS
    return render_all(templates, variables, lambda: time.thread_time() < deadline)


def _is_small(source: str) -> bool:
    return len(source) <= _MOST_SOURCE and as_jinja(source)[1] <= _MOST_CODE


@lru_cache(maxsize=4096)
def _prepare(part: Part, source: str) -> int | None:
    """Compile a template and count its operations, if it is small and all of them are linear."""
    try:
        found = list(parse(source).find_all(nodes.Node)) if _is_small(source) else None
    except TemplateSyntaxError, RecursionError, ValueError:
        return None
    if found is None or not all(map(_is_linear, found)):
        return None
    compile_all([{part: source}])
    return sum(not isinstance(n, nodes.Output | nodes.TemplateData | nodes.Const) for n in found)


def _is_linear(node: nodes.Node) -> bool:
    match node:
        case nodes.For():  # These two kinds go round without yielding.
            return not (node.recursive or node.test)
        case nodes.Filter(name="urlencode"):  # It grows what it is given, so not twice.
            return node.find(nodes.Filter) is None
        case nodes.Filter(name="round", args=[] | [nodes.Const(value=0 | 1 | 2 | 3)], kwargs=[]):
            return not (node.dyn_args or node.dyn_kwargs)
        case nodes.Filter(name="format", node=nodes.Const(value=str(pattern))):
            return bool(_SHORT_FORMAT.fullmatch(pattern))
        case nodes.Filter(name="trim"):  # With characters to trim it is quadratic.
            return len(list(node.iter_child_nodes())) == 1
        case nodes.Filter():
            return node.name in _LINEAR_FILTERS
        case nodes.Test():  # Some tests apply `%`, which formats a text.
            return node.name in ("defined", "undefined", "none", "string", "number")
    return isinstance(node, _LINEAR_NODES)
