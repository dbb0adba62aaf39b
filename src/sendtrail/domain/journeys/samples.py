"""Making up variables that fit how templates use them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from jinja2 import nodes

_LIST_LENGTH, _DEEPEST_LISTS = 2, 4
_NUMBER_FILTERS = frozenset(("abs", "float", "int", "round"))
_SAME_LIST_FILTERS = frozenset("d default list reject rejectattr reverse select".split())  # noqa: SIM905
_SAME_LIST_FILTERS |= {"selectattr", "sort", "unique"}
_ITEM_FILTERS = frozenset(("first", "last", "max", "min", "sum"))
_OTHER_LIST_FILTERS = frozenset(("join", "map", "groupby"))
_NUMBER_FORMAT = re.compile(r"%[-+ 0#]*\d*(\.\d+)?[dfeg]")
_LINK = re.compile(r"(url|link|href)s?$", re.IGNORECASE)
_ADDRESS = re.compile(r"e_?mail(_?address)?$", re.IGNORECASE)
_MONEY = re.compile(r"price|amount|total|cost|fee|tax|balance", re.IGNORECASE)


@dataclass
class _Shape:
    """What the templates do with one value."""

    fields: dict[str, _Shape] = field(default_factory=dict)
    item: _Shape | None = None  # if it is a list
    is_map: bool = False
    is_number: bool = False
    is_printed: bool = False
    is_counted: bool = False
    equals: object = None

    def field_named(self, name: str) -> _Shape:
        return self.fields.setdefault(name, _Shape())

    def each(self) -> _Shape:
        self.item = self.item or _Shape()
        return self.item

    def sample(self, name: str, number: int = 0, lists: int = 0) -> Any:
        """`number` counts the items of a list from 1, so that they differ."""
        if self.fields:
            return {key: shape.sample(key, number, lists) for key, shape in self.fields.items()}
        if self.item or (self.is_counted and not self.is_printed):
            numbers = range(1, 1 + (_LIST_LENGTH if lists < _DEEPEST_LISTS else 1))
            item = self.item or _Shape(is_printed=True)
            return [item.sample(name, each, lists + 1) for each in numbers]
        if self.is_map:
            return {"first": "[first]", "second": "[second]"}
        if self.equals is not None:
            return self.equals
        if self.is_number:
            return 19.5 + number if _MONEY.search(name) else 2 + number
        if not self.is_printed:
            return True
        if _LINK.search(name):
            return f"https://example.com/{name}"
        if _ADDRESS.search(name):
            return "ida@example.com"
        return f"[{name} {number}]" if number else f"[{name}]"


type _Scope = dict[str, _Shape]  # the names that a template has bound itself


class _Reader:
    def __init__(self) -> None:
        self.variables = _Shape()

    def statements(self, body: Iterable[nodes.Node], scope: _Scope) -> None:
        for node in body:
            match node:
                case nodes.Output():
                    for child in node.nodes:
                        self.value(child, scope).is_printed = True
                case nodes.For():
                    items = self.value(node.iter, scope)
                    inner = scope | {"loop": _Shape()} | _bound(node.target, items.each())
                    self.statements(filter(None, [node.test, *node.body, *node.else_]), inner)
                case nodes.Assign():
                    scope |= _bound(node.target, self.value(node.node, scope))
                case nodes.AssignBlock():
                    self.statements(node.body, scope)
                    scope |= _bound(node.target, _Shape())
                case nodes.With():
                    inner = dict(scope)
                    for target, value in zip(node.targets, node.values, strict=True):
                        inner |= _bound(target, self.value(value, scope))
                    self.statements(node.body, inner)
                case nodes.Macro():
                    # Its parameters are noted as its fields, for each call to take over.
                    parameters = {argument.name: _Shape() for argument in node.args}
                    scope[node.name] = _Shape(fields=parameters)
                    self.statements(node.body, scope | parameters | {"caller": _Shape()})
                case nodes.Expr():
                    self.value(node, scope)
                case _:
                    self.statements(node.iter_child_nodes(), scope)

    def value(self, node: nodes.Node | None, scope: _Scope) -> _Shape:
        match node:
            case nodes.Name():
                return scope.get(node.name) or self.variables.field_named(node.name)
            case nodes.Getattr():
                return self.value(node.node, scope).field_named(node.attr)
            case nodes.Getitem(arg=nodes.Const(value=str(name))):
                return self.value(node.node, scope).field_named(name)
            case nodes.Getitem(arg=nodes.Const(value=int()) | nodes.Neg()):
                return self.value(node.node, scope).each()
            case nodes.Getitem(arg=nodes.Slice()):
                return self.value(node.node, scope)
            case nodes.Filter():
                return self._filtered(node, scope)
            case nodes.Compare(ops=[operand]):
                self._compare(node.expr, operand, scope)
            case nodes.Call(node=nodes.Name(name=macro)) if macro in scope:
                parameters = scope[macro].fields
                given = dict(zip(parameters, node.args, strict=False))
                for name, argument in (given | {k.key: k.value for k in node.kwargs}).items():
                    _take_over(self.value(argument, scope), parameters.get(name, _Shape()))
            case nodes.CondExpr():
                self.value(node.test, scope)
                self._mark([node.expr1, node.expr2], scope, "is_printed")
            case nodes.Concat() | nodes.Or() | nodes.Add(right=nodes.Const(value=str())):
                self._mark(node.iter_child_nodes(), scope, "is_printed")
            case nodes.Add(left=nodes.Const(value=str())):
                self._mark([node.right], scope, "is_printed")
            case nodes.BinExpr() | nodes.Neg() | nodes.Pos() if not isinstance(node, nodes.And):
                self._mark(node.iter_child_nodes(), scope, "is_number")
            case nodes.Node():
                for child in node.iter_child_nodes():
                    self.value(child, scope)
        return _Shape()

    def _mark(self, operands: Iterable[nodes.Node | None], scope: _Scope, quality: str) -> None:
        for operand in operands:
            setattr(self.value(operand, scope), quality, True)

    def _compare(self, left: nodes.Expr, operand: nodes.Operand, scope: _Scope) -> None:
        shape, other = self.value(left, scope), self.value(operand.expr, scope)
        match operand.op, operand.expr:
            case "eq", nodes.Const(value=value):
                shape.equals = value if shape.equals is None else shape.equals
            case "in", nodes.List(items=[nodes.Const(value=value), *_]):
                shape.equals = value if shape.equals is None else shape.equals
            case "in" | "notin", _:
                shape.is_printed = other.is_counted = True
            case "lt" | "lteq" | "gt" | "gteq", nodes.Const(value=str()):
                shape.is_printed = True
            case "lt" | "lteq" | "gt" | "gteq", _:
                shape.is_number = other.is_number = True

    def _filtered(self, node: nodes.Filter, scope: _Scope) -> _Shape:
        shape, name = self.value(node.node, scope), node.name
        is_numeric = isinstance(node.node, nodes.Const) and _NUMBER_FORMAT.search(
            str(node.node.value)
        )
        self._mark(node.args, scope, "is_number" if is_numeric else "is_printed")
        if name in ("d", "default"):
            return shape
        if name in _SAME_LIST_FILTERS | _ITEM_FILTERS | _OTHER_LIST_FILTERS:
            item = used = shape.each()
            for step in _attribute_of(node):
                used = used.field_named(step)
            used.is_number |= name == "sum"
            used.is_printed |= name in ("join", "sort", "unique", "map", "groupby")
            return (
                shape
                if name in _SAME_LIST_FILTERS
                else item
                if name in ("first", "last")
                else _Shape()
            )
        if name in _NUMBER_FILTERS:
            shape.is_number = True
        elif name in ("count", "length"):
            shape.is_counted = True
        elif name in ("items", "dictsort"):
            shape.is_map = True
        else:
            shape.is_printed = True
        return _Shape()


def make_sample(templates: Iterable[nodes.Template]) -> dict[str, Any]:
    reader = _Reader()
    for template in templates:
        reader.statements(template.body, {})
    return {name: shape.sample(name) for name, shape in reader.variables.fields.items()}


def completed(given: Any, made: Any) -> Any:
    """Keep all that was given, and add what it lacks."""
    if isinstance(given, Mapping) and isinstance(made, Mapping):
        kept = {name: completed(value, made.get(name)) for name, value in given.items()}
        return kept | {name: value for name, value in made.items() if name not in given}
    if isinstance(given, list) and isinstance(made, list):
        return [completed(item, made[0]) for item in given]
    return given


def _bound(target: nodes.Node, shape: _Shape) -> _Scope:
    if isinstance(target, nodes.Name):
        return {target.name: shape}
    return {name.name: shape.each() for name in target.find_all(nodes.Name)}


def _attribute_of(node: nodes.Filter) -> list[str]:
    """Return the path to the field of each item that a filter on a list looks at."""
    named = [keyword.value for keyword in node.kwargs if keyword.key == "attribute"]
    first = node.args[:1] if node.name in ("selectattr", "rejectattr", "groupby", "sum") else []
    match [*named, *first]:
        case [nodes.Const(value=str(path)), *_]:
            return path.split(".")
    return []


def _take_over(shape: _Shape, parameter: _Shape) -> None:
    if shape is not parameter:
        shape.is_number |= parameter.is_number
        shape.is_printed |= parameter.is_printed
        for name, inner in list(parameter.fields.items()):
            _take_over(shape.field_named(name), inner)
        if parameter.item:
            _take_over(shape.each(), parameter.item)
