"""What a journey is."""

import json
import re
from collections.abc import Mapping
from datetime import date, time, timedelta
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from sendtrail.domain.journeys.fields import (
    BY_LOCALE,
    Bodies,
    Mailbox,
    Name,
    Sender,
    Table,
    Template,
    Tenant,
    parse_table,
)
from sendtrail.infra.durations import parse_duration

MAX_STEPS = 20
NO_LAYOUT = "none"
_MOST_SAMPLE_BYTES, _DEEPEST_SAMPLE = 256 * 1024, 20  # as for a request's variables


def _delay(text: str) -> timedelta:
    return timedelta() if re.fullmatch(r"0+ *[a-zA-Z]*", text.strip()) else parse_duration(text)


def _checked(parse: Any) -> AfterValidator:
    """Keep a text as it was written, if it can be parsed."""
    return AfterValidator(lambda text: (parse(text), text)[1])


def _as_json(value: Any, depth_left: int = _DEEPEST_SAMPLE) -> Any:
    """TOML has dates and times too, which a request would give as texts."""
    if isinstance(value, dict | list) and not depth_left:
        raise ValueError(f"it may be nested at most {_DEEPEST_SAMPLE} deep")
    if isinstance(value, dict):
        return {name: _as_json(item, depth_left - 1) for name, item in value.items()}
    if isinstance(value, list):
        return [_as_json(item, depth_left - 1) for item in value]
    return value.isoformat() if isinstance(value, date | time) else value


def _sample(given: dict[str, Any] | None) -> dict[str, Any] | None:
    sample: dict[str, Any] = _as_json(given or {})
    if len(json.dumps(sample, allow_nan=False, ensure_ascii=False).encode()) > _MOST_SAMPLE_BYTES:
        raise ValueError(f"it is over {_MOST_SAMPLE_BYTES // 1024} KiB")
    return sample or None


Status = Literal["draft", "active", "archived"]


class Translation(Bodies):
    subject: Template | None = None

    @model_validator(mode="after")
    def _has_a_part(self) -> Self:
        if not (self.subject or self.has_a_body):
            raise ValueError("it needs subject, html or text")
        return self


class Step(Bodies):
    delay: Annotated[str, _checked(_delay)] = "0s"
    subject: Template = Field(min_length=1)
    layout: Name | None = None
    locales: Annotated[dict[str, Translation] | None, BY_LOCALE] = None

    @model_validator(mode="after")
    def _has_a_body(self) -> Self:
        if not self.has_a_body:
            raise ValueError("it needs html or text")
        return self

    @cached_property
    def wait(self) -> timedelta:
        return _delay(self.delay)


class Journey(Table):
    id: Name
    trigger_key: Name
    name: str | None = Field(None, max_length=200, pattern=r"^[^\x00-\x1f]*$")
    status: Annotated[Status, BeforeValidator(lambda text: str(text).strip().lower())] = "draft"
    tenant: Tenant | None = None
    address: Mailbox | None = Field(None, alias="from")
    reply_to: Mailbox | None = None
    senders: dict[Tenant, Sender] = Field({})
    expires_after: Annotated[str, _checked(parse_duration)] | None = None
    tags: dict[str, str] = Field({})
    layout: Name | None = None
    sample: Annotated[dict[str, Any] | None, AfterValidator(_sample)] = None
    steps: list[Step] = Field([], max_length=MAX_STEPS)

    @model_validator(mode="after")
    def _hangs_together(self) -> Self:
        if self.tenant and self.senders:
            raise ValueError("`senders` is for a shared journey, which has no `tenant`")
        for number, (earlier, later) in enumerate(pairwise(self.steps), 1):
            if earlier.wait > later.wait:
                raise ValueError(
                    f"a delay counts from the request, so that of step {number + 1} cannot be "
                    f"shorter than that of step {number}"
                )
        return self

    @cached_property
    def lifetime(self) -> timedelta | None:
        return parse_duration(self.expires_after) if self.expires_after else None

    @cached_property
    def locales(self) -> frozenset[str]:
        return frozenset(locale for step in self.steps for locale in step.locales or ())

    def can_be_fired(self, *, is_live: bool) -> bool:
        return self.status == "active" or (self.status == "draft" and not is_live)

    def layout_of(self, step: Step) -> str | None:
        return None if (layout := step.layout or self.layout) == NO_LAYOUT else layout


def parse_journey(fields: Mapping[str, Any], where: str = "The journey") -> Journey:
    return parse_table(Journey, fields, where)
