"""Jinja's sandbox. A template reaches nothing but its variables, which stay text.

Nothing here bounds time or memory. Call it through `rendering`, which does.
"""

import re
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal, NoReturn

from jinja2 import Template, TemplateSyntaxError, Undefined, UndefinedError, meta, nodes
from jinja2.exceptions import SecurityError
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import pass_context

from sendtrail.domain.journeys.markup import as_jinja
from sendtrail.domain.journeys.optional import Absent, Null, passing_absence_on
from sendtrail.domain.journeys.origins import locate
from sendtrail.errors import RefusedError

Part = Literal["subject", "html", "text", "from", "from name", "reply_to", "reply_to name"]
Parts = dict[Part, str]  # either as templates, or rendered
_LONGEST: dict[Part, int] = {"subject": 1000, "html": 500_000, "text": 500_000}
_LONGEST_IN_MAILBOX = 320
_LARGEST_PRODUCT = 2**1024
# Those that undo no escaping.
_FILTERS = """
    abs capitalize dictsort e escape first float format groupby int items join last list lower map
    max min reject rejectattr replace reverse round select selectattr sort string sum title trim
    truncate unique upper urlencode
"""
_FILTERS_FOR_ABSENT = "count d default length"
_BREAKS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]+")
_STRAY_CHARACTER = re.compile(r"(unexpected char .+) at \d+")
_CURE = r"\1. An editor may have changed the placeholder: type it again, with straight quotes"


@pass_context  # This also keeps Jinja from working out constant expressions while it compiles.
def _printable(_: Context, value: object) -> object:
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
            undefined=Absent,
            finalize=_printable,
            keep_trailing_newline=True,
            optimized=False,  # The optimizer runs filters while it compiles.
        )
        self.filters = {name: self.filters[name] for name in _FILTERS_FOR_ABSENT.split()} | {
            name: passing_absence_on(self.filters[name]) for name in _FILTERS.split()
        }
        self.tests["none"] = lambda value: value is None or isinstance(value, Null)
        self.globals.clear()

    def handle_exception(self, source: str | None = None) -> NoReturn:
        # Jinja would rewrite the traceback, which ties the variables into a reference cycle.
        raise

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
        if operator == "**" or not all(isinstance(x, int | float | Absent) for x in (left, right)):
            raise SecurityError("`*` and `%` take only numbers, and there is no `**`")
        result = self.binop_table[operator](left, right)
        if isinstance(result, int) and abs(result) > _LARGEST_PRODUCT:
            raise SecurityError("a number is too large")
        return result


_FOR_HTML, _FOR_TEXT = _Sandbox(html=True), _Sandbox(html=False)


def parse(source: str) -> nodes.Template:
    return _FOR_HTML.parse(as_jinja(source)[0])


def check_template(part: Part, source: str) -> set[str]:
    """Return the names of a template's variables, or raise a ValueError that names its fault."""
    try:
        tree = parse(source)
        for node in tree.find_all(nodes.Node):
            if fault := _fault_of(node):
                raise TemplateSyntaxError(fault, node.lineno)
        _compile(part, source)  # Drafts, which change at each keystroke, stay out of the cache.
        tracker = meta.TrackingCodeGenerator(_FOR_HTML)
        tracker.optimizer = None  # `find_undeclared_variables` would leave it on.
        tracker.visit(tree)
        return tracker.undeclared_identifiers
    except TemplateSyntaxError as error:
        cause = _STRAY_CHARACTER.sub(_CURE, error.message or "")
        raise ValueError(f"{locate(source, error.lineno)}: {cause}") from None
    except RecursionError, SyntaxError:
        raise ValueError("it is nested too deeply") from None


def _fault_of(node: nodes.Node) -> str | None:
    match node:
        case nodes.EvalContextModifier():
            return "escaping cannot be turned off"
        case nodes.Extends():
            return "a template cannot extend another. Give the journey a `layout`"
        case nodes.Include() | nodes.Import() | nodes.FromImport():
            return 'a template cannot load another, but for a partial: {% include "footer" %}'
        case nodes.Filter() if node.name not in _FOR_HTML.filters:
            return f"there is no filter `{node.name}`"
        case nodes.Call(node=nodes.Getattr(node=nodes.Name(name="loop"))):
            return None
        case nodes.Call(node=nodes.Getattr(attr=method)):
            return (
                f"methods such as `{method}()` cannot be called. Use a filter: {{{{ a | upper }}}}"
            )
    return None


def template_variables(given: Any, name: str = "") -> Any:
    """Make a request's variables fit for `render`."""
    if isinstance(given, dict):
        return {key: template_variables(value, key) for key, value in given.items()}
    if isinstance(given, list):
        return [template_variables(value, name) for value in given]
    return Null(hint=f"{name!r} is null") if given is None else given


def compile_all(templates: Sequence[Parts]) -> None:
    for parts in templates:
        for part, source in parts.items():
            try:
                _compiled(part, source)
            except (TemplateSyntaxError, RecursionError, SyntaxError) as error:
                raise _unrenderable(part, source, error) from None


def render_all(
    templates: Sequence[Parts],
    variables: Mapping[str, Any],
    go_on: Callable[[], bool] = lambda: True,
) -> list[Parts] | None:
    """Return None once `go_on` says no. It is asked at each round of a loop, and at each part."""
    fit, rendered = template_variables(variables), list[Parts]()
    for parts in templates:
        rendered.append({})
        for part, source in parts.items():
            if not go_on() or (text := render(part, source, fit, go_on)) is None:
                return None
            rendered[-1][part] = text
    return rendered


def render(
    part: Part, source: str, variables: Mapping[str, Any], go_on: Callable[[], bool] = lambda: True
) -> str | None:
    pieces, room = [], (longest := _LONGEST.get(part, _LONGEST_IN_MAILBOX))
    try:
        for piece in _compiled(part, source).generate(variables):
            if not (piece or go_on()):
                return None
            pieces.append(piece)
            if (room := room - len(piece)) < 0:
                raise ValueError(f"it would be over {longest:,} characters")
    except MemoryError:
        raise
    except Exception as error:  # A template and its variables can raise anything.
        raise _unrenderable(part, source, error) from None
    text = "".join(pieces)
    return text if part in ("html", "text") else _BREAKS.sub(" ", text).strip()


def _unrenderable(part: Part, source: str, error: Exception) -> RefusedError:
    line = error.lineno if isinstance(error, TemplateSyntaxError) else None
    for frame, number in traceback.walk_tb(error.__traceback__):
        if template := frame.f_globals.get("__jinja_template__"):
            line = template.get_corresponding_lineno(number)
    place = locate(source, line, part)
    place = place[0].upper() + place[1:]
    if isinstance(error, UndefinedError):
        return RefusedError("missing_variable", f"{place} needs a variable: {error}.")
    return RefusedError("template_error", f"{place} cannot be rendered: {str(error)[:300]}.")


def _compile(part: Part, source: str) -> Template:
    tree = parse(source)
    for loop in list(tree.find_all(nodes.For)):  # Even a loop that prints nothing must yield.
        loop.body.insert(0, nodes.Output([nodes.TemplateData("")], lineno=loop.lineno))
    sandbox = _FOR_HTML if part == "html" else _FOR_TEXT
    tree.set_environment(sandbox)
    template = sandbox.from_string(tree)
    template.globals = {}  # Jinja's own is an empty ChainMap, which is slow to copy at each render.
    return template


_compiled = lru_cache(maxsize=4096)(_compile)
