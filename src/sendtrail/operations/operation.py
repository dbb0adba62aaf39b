"""What every operation has in common, whether the command, the API or the console calls it.

An operation is a function of a `Context` and a `Request`. It returns a dataclass, or raises a
`RefusedError`. Any other `SendtrailError` means that a server failed, and a retry may work.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Protocol, Self

import psycopg
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    field_validator,
)

from sendtrail.domain.access import activity
from sendtrail.domain.access.scopes import Scope
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.errors import RefusedError, SendtrailError
from sendtrail.infra.database import time_limit
from sendtrail.infra.durations import parse_time
from sendtrail.infra.text import is_text
from sendtrail.operations.caller import Caller, Context


def _in_range(moment: datetime) -> datetime:
    """Near the ends of the calendar, a change of zone or a day's margin overflows."""
    if not 1000 <= moment.year <= 9000:
        raise ValueError("its year must be from 1000 to 9000")
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


Time = Annotated[
    datetime,
    BeforeValidator(lambda value: parse_time(value) if isinstance(value, str) else value),
    AfterValidator(_in_range),
]


class Request(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        allow_inf_nan=False,
        extra="forbid",
        defer_build=True,
        use_attribute_docstrings=True,
    )

    @classmethod
    def parse(cls, fields: Mapping[str, object]) -> Self:
        """Check what a front has read. A field that is None counts as not given."""
        try:
            return cls.model_validate({n: v for n, v in fields.items() if v is not None})
        except ValidationError as invalid:
            raise _refusal(invalid) from None

    @field_validator("*", mode="before")
    @classmethod
    def _is_storable(cls, value: object) -> object:
        if not is_text(value):
            raise ValueError("it holds a character that is not text")
        return value


class Outcome(Protocol):
    """One that can fall short of what was asked also has the property `is_partial`."""

    def summary(self) -> str:
        """Say what happened, with the numbers and no secret, for people and the activity log."""


@dataclass(frozen=True)
class Operation[R: Request, Result]:
    function: Callable[[Context, R], Result]
    scope: Scope
    # Whether a caller that is bound to a tenant may ask. The function then keeps to its reach.
    for_tenants: bool
    action: str | None = None  # what the activity log calls a change

    def check(self, caller: Caller) -> None:
        caller.require(self.scope)
        if not (self.for_tenants or caller.reach is ALL_TENANTS):
            raise RefusedError("forbidden", "A key that is bound to a tenant cannot do this.")

    def __call__(self, context: Context, request: R) -> Result:
        self.check(context.caller)
        if not self.action:
            return self._run(context, request)
        # Written first, so that a change leaves a trace even if its process dies.
        entry = activity.begin(context.db, context.caller.name, self.action)
        context.activity_ids.append(entry)
        try:
            result: Any = self._run(context, request)
        except SendtrailError as error:
            status: activity.Status = "refused" if isinstance(error, RefusedError) else "failed"
            activity.conclude(context.db, entry, f"{status.capitalize()}: {error}", status)
            raise
        status = "partial" if getattr(result, "is_partial", False) else "done"
        activity.conclude(context.db, entry, result.summary(), status)
        return result  # type: ignore[no-any-return]

    def _run(self, context: Context, request: R) -> Result:
        try:
            with time_limit(context.db, context.time_limit):
                return self.function(context, request)
        except OverflowError, psycopg.DataError, psycopg.errors.ProgramLimitExceeded:
            raise RefusedError("invalid_request", "A value is too long or out of range.") from None


def query[R: Request, Result](
    scope: Scope, *, for_tenants: bool = False
) -> Callable[[Callable[[Context, R], Result]], Operation[R, Result]]:
    """Make an operation that changes nothing."""
    return lambda function: Operation(function, scope, for_tenants)


def change[R: Request, O: Outcome](
    scope: Scope, action: str, *, for_tenants: bool = False
) -> Callable[[Callable[[Context, R], O]], Operation[R, O]]:
    """Make an operation that is written to the activity log."""
    return lambda function: Operation(function, scope, for_tenants, action)


def _refusal(invalid: ValidationError) -> RefusedError:
    problem = invalid.errors()[0]
    cause = problem["msg"].removeprefix("Value error, ").rstrip(".")
    if not problem["loc"]:
        return RefusedError("invalid_request", f"{cause}.")
    field = str(problem["loc"][0])[:100].encode(errors="replace").decode()
    message = (
        {
            "missing": f"`{field}` is required.",
            "extra_forbidden": f"There is no field `{field}`.",
        }.get(problem["type"])
        if len(problem["loc"]) == 1
        else None
    )
    message = message or f"`{field}` is not valid: {cause[:1].lower()}{cause[1:500]}."
    return RefusedError("invalid_request", message, field=field)
