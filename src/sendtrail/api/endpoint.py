"""A method and a path that lead to an operation."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, get_type_hints

from sendtrail.operations.operation import Operation, Request

PREFIX = "/api/v1"

# Calls an operation as the request's caller, on a thread that has a database connection.
type Call = Callable[[Operation[Any, Any], Request], Awaitable[Any]]


@dataclass(frozen=True)
class Endpoint:
    """The names in the path are fields of the operation's request. The other fields come from
    the query for GET and DELETE, and otherwise from a JSON body."""

    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
    path: str
    operation: Operation[Any, Any]
    status: int = 200
    # For a query that does more than call its operation once, as a long poll does.
    serve: Callable[[Call, Any], Awaitable[Any]] | None = None
    # These two say that a retry may run a change again after its process died. With neither,
    # the retry is told that the outcome is unknown.
    atomic: bool = False  # It is quick and writes only to Postgres, so it commits with its answer.
    repeatable: bool = False  # Running it twice leaves what running it once does.
    alias: str | None = None  # for a second path to an operation, which needs a name of its own

    @property
    def name(self) -> str:
        return self.alias or self.operation.function.__name__

    @cached_property
    def request_type(self) -> type[Request]:
        kind: type[Request] = get_type_hints(self.operation.function)["request"]
        return kind

    @cached_property
    def result_type(self) -> Any:
        return get_type_hints(self.operation.function)["return"]

    @property
    def path_fields(self) -> list[str]:
        return re.findall(r"{(\w+)}", self.path)

    @property
    def is_change(self) -> bool:
        return self.operation.action is not None

    @property
    def is_atomic(self) -> bool:
        return self.atomic or (self.status == 202 and not self.repeatable)  # Starting a job is.

    @property
    def is_repeatable(self) -> bool:
        return self.repeatable or self.method in ("PUT", "DELETE")

    @property
    def has_body(self) -> bool:
        return self.method not in ("GET", "DELETE")
