"""The fields that journeys, partials and senders share, and how their faults are worded."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, cast

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from sendtrail.domain.addresses.mailboxes import domain_of, is_mailbox, sendable
from sendtrail.domain.journeys.locales import normal_locale
from sendtrail.domain.journeys.markup import NAME, without_includes
from sendtrail.domain.journeys.rendering import check_within_bounds
from sendtrail.domain.journeys.senders import Header, is_template, mailbox_templates
from sendtrail.domain.journeys.templates import Part
from sendtrail.domain.tenants.names import check_tenant_name
from sendtrail.errors import RefusedError

# Templates and addresses are judged only when they are written. What is stored must open quickly,
# and whatever the rules have since become.
BEING_WRITTEN = "being written"
_MOST_LOCALES = 50
_MOST_FAULTS = 20  # that one refusal names
_PLAINER = {
    "extra_forbidden": "there is no such field here",
    "missing": "it is missing",
    "string_too_short": "it is empty",
}

type Location = tuple[str | int, ...]


def _mailbox(text: str, info: ValidationInfo) -> str:
    text = text.strip()
    if info.context != BEING_WRITTEN:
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


def _template(source: str, info: ValidationInfo) -> str:
    if source and info.context == BEING_WRITTEN:
        if "\0" in source:
            raise ValueError("it holds a NUL character")
        check_within_bounds(cast(Part, info.field_name), without_includes(source))
    return source


def _tenant(text: str) -> str:
    try:
        check_tenant_name(text)
    except RefusedError as refusal:
        raise ValueError(str(refusal)) from None
    return text


def _name(text: str) -> str:
    if not re.fullmatch(NAME, text):
        raise ValueError("it takes up to 128 letters, digits and _ . : -, beginning with no sign")
    return text


def _by_locale(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    normal = {normal_locale(locale): value for locale, value in given.items()}
    if len(normal) < len(given):
        raise ValueError("a locale is given twice")
    if len(normal) > _MOST_LOCALES:
        raise ValueError(f"there can be up to {_MOST_LOCALES}")
    return normal or None


Mailbox = Annotated[str, AfterValidator(_mailbox)]
Template = Annotated[str, AfterValidator(_template)]
Tenant = Annotated[str, AfterValidator(_tenant)]
Name = Annotated[str, AfterValidator(_name), Field(json_schema_extra={"pattern": f"^{NAME}$"})]
BY_LOCALE = BeforeValidator(_by_locale)


class Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _fold_names(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        folded = {fold_name(name): value for name, value in given.items()}
        if len(folded) < len(given):
            raise ValueError("a field is given twice, in two spellings")
        if "html_file" in folded or "text_file" in folded:
            raise ValueError("only the command reads files. Give the text as `html` or `text`")
        return folded

    def as_written(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_none=True)


class Bodies(Table):
    html: Template | None = None
    text: Template | None = None

    @property
    def has_a_body(self) -> bool:
        return bool(self.html or self.text)


class Sender(Table):
    address: Mailbox = Field(alias="from")
    reply_to: Mailbox | None = None


class FaultsError(RefusedError):
    """It also says where each fault is, so that a form can mark the fields."""

    def __init__(self, message: str, faults: Mapping[Location, str]) -> None:
        first = next(iter(faults), ())
        super().__init__("invalid_request", message, field=str(first[0]) if first else None)
        self.faults = faults


def fold_name(name: str) -> str:
    return name.strip().lower().replace("-", "_")


def parse_table[Kind: Table](
    kind: type[Kind],
    fields: Mapping[str, Any],
    where: str,
    files: Mapping[Location, str] | None = None,
) -> Kind:
    """Check all of it. `files` names the files that fields were read from."""
    with refusing_faults(where, files):
        return kind.model_validate(fields, context=BEING_WRITTEN)


@contextmanager
def refusing_faults(where: str, files: Mapping[Location, str] | None = None) -> Iterator[None]:
    try:
        yield
    except ValidationError as invalid:
        faults = {
            fault["loc"]: _PLAINER.get(fault["type"], fault["msg"].removeprefix("Value error, "))
            for fault in invalid.errors()[:_MOST_FAULTS]
        }
        lines = (
            ": ".join(filter(None, [where, spell_location(at, (files or {}).get(at)), cause]))
            for at, cause in faults.items()
        )
        raise FaultsError("\n".join(lines), faults) from None


def spell_location(location: Location, file: str | None = None) -> str:
    """Write `("steps", 0, "locales", "de", "html")` as `step 1 (de) html`."""
    words = " ".join(str(word + 1 if isinstance(word, int) else word) for word in location)
    words = re.sub(r"\blocales (\S+)", r"(\1)", re.sub(r"^steps (?=\d)", "step ", words))
    return f"{words} in {file}" if file else words
