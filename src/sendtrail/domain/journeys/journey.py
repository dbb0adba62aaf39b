"""What a journey is, and reading one from its file."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self, cast

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from sendtrail.domain.addresses.mailboxes import domain_of, is_mailbox, sendable
from sendtrail.domain.journeys.rendering import check_within_bounds
from sendtrail.domain.journeys.senders import Header, is_template, mailbox_templates
from sendtrail.domain.journeys.templates import Part, Parts
from sendtrail.domain.tenants.names import check_tenant_name
from sendtrail.errors import RefusedError, SendtrailError
from sendtrail.infra.durations import parse_duration

MAX_STEPS = 20
_MOST_FAULTS = 20  # that one refusal names
MAX_FILE_BYTES = 4 * 1024 * 1024
# Templates and addresses are judged only when a journey is written. One that is stored must open
# quickly, and whatever the rules have since become.
_BEING_WRITTEN = "being written"
_STEP_PARTS: tuple[Part, ...] = ("subject", "html", "text")


def _mailbox(text: str, info: ValidationInfo) -> str:
    text = text.strip()
    if info.context != _BEING_WRITTEN:
        return text
    header: Header = "reply_to" if info.field_name == "reply_to" else "from"
    if "\0" in text or not (is_template(text) or is_mailbox(text)):
        raise ValueError(f"{text!r} is not an address such as Acme <hello@acme.example>")
    templates = mailbox_templates(header, text)
    for part, source in templates.items():
        check_within_bounds(part, source)
    if not is_template(address := templates.get(header, text)):
        sendable(address)
    elif header == "from" and not ("@" in address and is_mailbox(f"a@{domain_of(address)}")):
        raise ValueError("its domain must be written out, as in {{ name }} <hello@acme.example>")
    return text


def _tenant(text: str) -> str:
    try:
        check_tenant_name(text)
    except RefusedError as refusal:
        raise ValueError(str(refusal)) from None
    return text


def _delay(text: str) -> timedelta:
    return timedelta() if re.fullmatch(r"0+ *[a-zA-Z]*", text.strip()) else parse_duration(text)


def _checked(parse: Any) -> AfterValidator:
    """Keep a text as it was written, if it can be parsed."""
    return AfterValidator(lambda text: (parse(text), text)[1])


_Mailbox = Annotated[str, AfterValidator(_mailbox)]
_Tenant = Annotated[str, AfterValidator(_tenant)]
_Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.:-]{0,127}$")]
Status = Literal["draft", "active", "archived"]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _fold_names(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        folded = {name.strip().lower().replace("-", "_"): value for name, value in given.items()}
        if len(folded) < len(given):
            raise ValueError("a field is given twice, in two spellings")
        return folded


class Sender(_Table):
    address: _Mailbox = Field(alias="from")
    reply_to: _Mailbox | None = None


class Step(_Table):
    delay: Annotated[str, _checked(_delay)] = "0s"
    subject: str = Field(min_length=1)
    html: str | None = None
    text: str | None = None

    @field_validator("subject", "html", "text")
    @classmethod
    def _compiles(cls, source: str | None, info: ValidationInfo) -> str | None:
        if source and info.context == _BEING_WRITTEN:
            if "\0" in source:
                raise ValueError("it holds a NUL character")
            check_within_bounds(cast(Part, info.field_name), source)
        return source

    @model_validator(mode="after")
    def _has_a_body(self) -> Self:
        if not (self.html or self.text):
            raise ValueError("it needs html or text")
        return self

    @cached_property
    def wait(self) -> timedelta:
        return _delay(self.delay)

    @cached_property
    def templates(self) -> Parts:
        return {part: source for part in _STEP_PARTS if (source := getattr(self, part))}


class Journey(_Table):
    id: _Name
    trigger_key: _Name
    name: str | None = Field(None, max_length=200, pattern=r"^[^\x00-\x1f]*$")
    status: Annotated[Status, BeforeValidator(lambda text: str(text).strip().lower())] = "draft"
    tenant: _Tenant | None = None
    address: _Mailbox | None = Field(None, alias="from")
    reply_to: _Mailbox | None = None
    senders: dict[_Tenant, Sender] = {}
    expires_after: Annotated[str, _checked(parse_duration)] | None = None
    tags: dict[str, str] = {}
    steps: list[Step] = Field([], max_length=MAX_STEPS)

    @model_validator(mode="after")
    def _hangs_together(self) -> Self:
        if not (self.address or self.senders):
            raise ValueError("it needs `from`")
        if self.tenant and self.senders:
            raise ValueError("`senders` is for a shared journey, which has no `tenant`")
        if any(earlier.wait > later.wait for earlier, later in pairwise(self.steps)):
            raise ValueError(
                "a delay counts from the request, so none may be shorter than the last"
            )
        return self

    @cached_property
    def lifetime(self) -> timedelta | None:
        return parse_duration(self.expires_after) if self.expires_after else None

    def can_be_fired(self, *, is_live: bool) -> bool:
        return self.status == "active" or (self.status == "draft" and not is_live)

    def sender_for(self, tenant: str | None) -> tuple[str | None, str | None]:
        """Return `from` and `reply_to`."""
        if own := self.senders.get(tenant or ""):
            return own.address, own.reply_to
        return self.address, self.reply_to

    def templates_for(self, tenant: str | None) -> list[Parts]:
        """Return those of `from` and `reply_to`, and then those of each step."""
        address, reply_to = self.sender_for(tenant)
        headers = mailbox_templates("from", address) | mailbox_templates("reply_to", reply_to)
        return [headers, *(step.templates for step in self.steps)]

    def variables(self) -> list[str]:
        parts = {
            item
            for tenant in (None, *self.senders)
            for templates in self.templates_for(tenant)
            for item in templates.items()
        }
        names = set[str]()
        for part, source in parts:
            with suppress(ValueError):  # A stored one that is at fault must still be listed.
                names |= check_within_bounds(part, source)
        return sorted(names)

    def as_written(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_none=True)


def parse_journey(fields: Mapping[str, Any], where: str = "The journey") -> Journey:
    with refusing_faults(where):
        return Journey.model_validate(fields, context=_BEING_WRITTEN)


@contextmanager
def refusing_faults(where: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as invalid:
        lines = []
        for problem in invalid.errors()[:_MOST_FAULTS]:
            place = [str(p + 1 if isinstance(p, int) else p) for p in problem["loc"]]
            cause = _PLAINER.get(problem["type"], problem["msg"].removeprefix("Value error, "))
            lines.append(": ".join(filter(None, [where, " ".join(place), cause])))
        raise RefusedError("invalid_request", "\n".join(lines)) from None


_PLAINER = {"extra_forbidden": "there is no such field here", "missing": "it is missing"}


def read_journey(path: Path) -> Journey:
    with path.open("rb") as file:
        if len(content := file.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
            raise SendtrailError(f"{path} is over {MAX_FILE_BYTES // 2**20} MiB.")
    try:
        return parse_journey(tomllib.loads(content.decode("utf-8-sig")), str(path))
    except UnicodeDecodeError:
        raise SendtrailError(f"{path} is not UTF-8: save it in that encoding.") from None
    except (RecursionError, tomllib.TOMLDecodeError) as error:
        raise SendtrailError(f"{path} is not TOML: {error}") from None
