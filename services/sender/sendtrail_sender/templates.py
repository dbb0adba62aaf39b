"""Rendering a step's templates. A template reaches nothing but its variables, which stay text."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal

from jinja2 import (
    StrictUndefined,
    Template,
    TemplateSyntaxError,
    Undefined,
    UndefinedError,
    meta,
    nodes,
)
from jinja2.exceptions import SecurityError
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from sendtrail_sender.refusals import RefusedError

Part = Literal["subject", "html", "text"]
LONGEST: dict[Part, int] = {"subject": 1000, "html": 500_000, "text": 500_000}
# Those that are quick on any text, and undo no escaping.
_FILTERS = """
    abs capitalize count d default dictsort e escape first float format groupby int items join last
    length list lower map max min reject rejectattr replace reverse round select selectattr sort
    string sum title trim truncate unique upper urlencode
"""
_BREAKS = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]+")


class _Null(StrictUndefined):
    """A variable that was given as null. It can be tested, but not printed as `None`."""

    __slots__ = ()

    def __bool__(self) -> bool:  # type: ignore[override]
        return False


def _printable(value: object) -> object:
    if isinstance(value, Undefined):
        return value  # It raises, with its name, when it is printed.
    if not isinstance(value, str | int | float):
        raise TypeError("it prints something that is no text or number")
    return value


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(("*", "**", "%"))

    def __init__(self, *, html: bool) -> None:
        super().__init__(
            autoescape=html,
            undefined=StrictUndefined,
            finalize=_printable,
            keep_trailing_newline=True,
        )
        self.filters = {name: self.filters[name] for name in _FILTERS.split()}
        self.tests["none"] = lambda value: value is None or isinstance(value, _Null)
        self.globals.clear()

    def getattr(self, obj: Any, attribute: str) -> Any:
        # Otherwise `order.items` would be the method, not the field.
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        # A text's or a number's methods can take any time, and a dict's `items` is a likely field.
        is_variable = isinstance(obj, dict | list | str | int | float)
        return not is_variable and super().is_safe_attribute(obj, attr, value)

    def unsafe_undefined(self, obj: Any, attribute: str) -> Undefined:
        return self.undefined(obj=obj, name=attribute)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "**" or not all(isinstance(side, int | float) for side in (left, right)):
            raise SecurityError("`*` and `%` take only numbers, and there is no `**`")
        return self.binop_table[operator](left, right)


_FOR_HTML, _FOR_TEXT = _Sandbox(html=True), _Sandbox(html=False)


def check_template(part: Part, source: str) -> set[str]:
    """Return the names of its variables, or raise ValueError."""
    try:
        tree = _FOR_HTML.parse(source)
        if tree.find(nodes.EvalContextModifier):
            raise ValueError("escaping cannot be turned off")
        if tree.find((nodes.Extends, nodes.Include, nodes.Import, nodes.FromImport)):  # type: ignore[arg-type]
            raise ValueError("a template cannot load another")
        if unknown := [
            f.name for f in tree.find_all(nodes.Filter) if f.name not in _FOR_HTML.filters
        ]:
            raise ValueError(f"there is no filter `{unknown[0]}`")
        _compiled(part, source)
    except TemplateSyntaxError as error:
        raise ValueError(f"line {error.lineno}: {error.message}") from None
    except (RecursionError, SyntaxError):
        raise ValueError("it is nested too deeply") from None
    return meta.find_undeclared_variables(tree)


def template_variables(given: Any, name: str = "") -> Any:
    """Make a request's variables fit for `render`."""
    if isinstance(given, dict):
        return {key: template_variables(value, key) for key, value in given.items()}
    if isinstance(given, list):
        return [template_variables(value, name) for value in given]
    return _Null(hint=f"{name!r} is null") if given is None else given


def render(part: Part, source: str, variables: Mapping[str, Any]) -> str:
    pieces, room = [], LONGEST[part]
    try:
        for piece in _compiled(part, source).generate(variables):
            pieces.append(piece)
            if (room := room - len(piece)) < 0:
                raise ValueError(f"it would be over {LONGEST[part]:,} characters")
    except UndefinedError as error:
        raise RefusedError("missing_variable", f"The {part} needs a variable: {error}.") from None
    except Exception as error:  # A template and its variables can raise anything.
        raise RefusedError("template_error", f"The {part} cannot be rendered: {error}.") from None
    text = "".join(pieces)
    return _BREAKS.sub(" ", text).strip() if part == "subject" else text


@lru_cache(maxsize=4096)
def _compiled(part: Part, source: str) -> Template:
    return (_FOR_HTML if part == "html" else _FOR_TEXT).from_string(source)
