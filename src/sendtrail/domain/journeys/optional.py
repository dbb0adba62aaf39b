"""Variables that are absent or null. A template may test them in any way, but not print them."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NoReturn, Self

from jinja2 import ChainableUndefined, Undefined


class Absent(ChainableUndefined):
    """It is false and empty, and what is made from it is absent too."""

    __slots__ = ()

    def __str__(self) -> NoReturn:
        self._fail_with_undefined_error()

    def _false(self, _other: object) -> bool:
        return False

    def _itself(self, _other: object = None) -> Self:
        return self

    __repr__ = __str__
    __lt__ = __le__ = __gt__ = __ge__ = _false  # type: ignore[assignment]
    __add__ = __radd__ = __sub__ = __rsub__ = __neg__ = __pos__ = _itself  # type: ignore[assignment]
    __mul__ = __rmul__ = __mod__ = __rmod__ = _itself  # type: ignore[assignment]
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = _itself  # type: ignore[assignment]


class Null(Absent):
    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return other is None or isinstance(other, Null)

    __hash__ = Absent.__hash__


def passing_absence_on(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a filter, so that `items | join` is absent when `items` is, and not an empty text."""
    position = int(hasattr(function, "jinja_pass_arg"))  # Jinja hands some a context first.

    @wraps(function)
    def wrapped(*arguments: Any, **options: Any) -> Any:
        value = arguments[position]
        return value if isinstance(value, Undefined) else function(*arguments, **options)

    return wrapped
