"""What can be asked of an endpoint's settings, and their limits."""

import difflib
from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from sendtrail.domain.events.own import OWN_TYPES
from sendtrail.domain.push.destinations import check_headers
from sendtrail.domain.push.endpoints import State
from sendtrail.errors import RefusedError
from sendtrail.operations.filters import type_patterns
from sendtrail.operations.operation import Request, Time
from sendtrail.operations.paging import PageRequest
from sendtrail.resend.event_types import ALL_TYPES

_MOST_TYPES = 100
_KNOWN_TYPES = [*ALL_TYPES, *OWN_TYPES]


def _checked_types(types: list[str]) -> list[str]:
    """Resend adds types without notice, so an unknown one is refused only if it is a typo."""
    patterns = list(dict.fromkeys(type_patterns(types)))
    if len(patterns) > _MOST_TYPES:
        raise ValueError(f"there can be at most {_MOST_TYPES}")
    for pattern in patterns:
        if "*" not in pattern and pattern not in _KNOWN_TYPES:
            for meant in difflib.get_close_matches(pattern, _KNOWN_TYPES, n=1, cutoff=0.9):
                raise ValueError(f"there is no type {pattern}, but there is {meant}")
    return patterns


def _checked_headers(headers: dict[str, str]) -> dict[str, str]:
    check_headers(headers)
    return headers


_Name = Annotated[str, Field(min_length=1, max_length=256)]
_Url = Annotated[str, Field(max_length=2000), AfterValidator(str.strip)]
_Texts = Annotated[list[Annotated[str, Field(max_length=600)]], Field(max_length=100)]
_Headers = Annotated[dict[str, str], Field(max_length=20), AfterValidator(_checked_headers)]


class EndpointId(Request):
    id: str = Field(max_length=256)


class _Options(Request):
    description: str | None = Field(None, max_length=200)
    types: Annotated[_Texts, AfterValidator(_checked_types)] | None = None
    """Such as `email.bounced` or `email.*`. Any will do, and none means every type."""
    tags: _Texts | None = None
    """Each as `name=value`. All names must match, each with any of its values."""
    headers: _Headers | None = Field(None, repr=False)
    """Sent with each request. Their values are never shown again."""
    rate_limit: int | None = Field(None, ge=0, le=100_000)
    """The most requests a second. 0 is no limit."""
    ordered: bool | None = None
    """Send one event at a time. One that fails then holds up the rest."""


class AddEndpoint(_Options):
    tenant: _Name | None = None
    route: _Name | None = None
    """A named route, in place of a tenant."""
    url: _Url
    since: Time | None = None
    """Begin with the archived events that were received from this time on."""

    @model_validator(mode="after")
    def _has_one_owner(self) -> Self:
        if self.tenant and self.route:
            raise ValueError("Give `tenant` or `route`, not both")
        return self


class UpdateEndpoint(_Options, EndpointId):
    url: _Url | None = None


class ListEndpoints(PageRequest):
    tenant: _Name | None = None
    route: _Name | None = None
    state: State | None = None


class RotateSecret(EndpointId):
    expire_old: bool = False
    """Stop signing with the old secret at once, and not after a day."""


def parse_headers(lines: Iterable[str]) -> dict[str, str]:
    """Read headers that a person typed, each as `Name: value`. Empty lines are skipped."""
    headers = {}
    for line in filter(str.strip, lines):
        name, colon, value = (part.strip() for part in line.partition(":"))
        if not colon or name in headers:
            message = "Give each of the `headers` once, as in Authorization: Bearer TOKEN."
            raise RefusedError("invalid_request", message, field="headers")
        headers[name] = value
    return headers
