"""Reading a request in the shape of Resend's `POST /emails` or `POST /emails/batch`."""

import hashlib
import re
from typing import Annotated, Self, override

import msgspec

from sendtrail.domain.access.keys import ApiKey
from sendtrail.domain.events.tags import KEY_TAG, MESSAGE_TAG, check_tag_text
from sendtrail.domain.sending import attachments, emails
from sendtrail.domain.sending.attachments import Attachments
from sendtrail.domain.sending.sends import Identity
from sendtrail.domain.tenants.names import check_tenant_name
from sendtrail.errors import RefusedError
from sendtrail_sender.deciding import Submission
from sendtrail_sender.short_lists import ATTACHMENTS, ShortList

MAX_EMAIL_BYTES = 5 * 1024 * 1024  # without its attachments
MAX_BATCH_BYTES = 40 * 1024 * 1024
MAX_EMAILS = 100
MAX_TAGS = 72  # With our three, that is Resend's 75.
MAX_VARIABLES = 1000
_KEY = re.compile(r"[^\x00-\x1f\x7f]{1,256}")
_NULL = msgspec.Raw(b"null")
_Mailboxes = str | list[str] | None
_Variables = Annotated[
    dict[str, str | int | float | bool | None], msgspec.Meta(max_length=MAX_VARIABLES)
]


class NamedError(RefusedError):
    """A refusal for which Resend has a more exact name than its code gives."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__("invalid_request", message)
        self.name = name

    @override
    def detached(self) -> Self:
        return type(self)(self.name, str(self))


class _Tag(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    name: str
    value: str | int


class _Template(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    id: str
    variables: _Variables | None = None


class _Attached(msgspec.Struct):
    attachments: msgspec.Raw = _NULL


class _Body(_Attached, forbid_unknown_fields=True):
    sender: str | None = msgspec.field(name="from", default=None)
    to: _Mailboxes = None
    cc: _Mailboxes = None
    bcc: _Mailboxes = None
    reply_to: _Mailboxes = None
    subject: str | None = None
    html: str | None = None
    text: str | None = None
    headers: dict[str, str | int] | None = None
    tags: list[_Tag] | None = None
    template: _Template | None = None
    topic_id: str | None = None
    scheduled_at: str | None = None


class Item(msgspec.Struct, gc=False):
    email: emails.Email
    recipients: list[str]
    tenant: str | None
    tags: dict[str, str]
    scheduled_at: str | None  # as it was written, since "in 1 hour" is another time at each retry
    attachments: Attachments | None


class EmailRequest(msgspec.Struct, frozen=True):
    key: ApiKey
    idempotency_key: str  # empty if it has none
    tenant: str | None  # whose the idempotency key is
    items: list[Item | RefusedError]  # Only a permissive batch has refusals among them.
    batch_validation: str | None
    fingerprint: bytes

    @property
    def identities(self) -> list[Identity]:
        key = self.idempotency_key
        return [(key, self.key.mode, self.tenant or "")] if key else []


_BODY, _ATTACHED = msgspec.json.Decoder(_Body), msgspec.json.Decoder(_Attached)
_BATCH = ShortList(msgspec.Raw, MAX_EMAILS, "emails")


def read_email_request(given: Submission, key: ApiKey, tenant_tag: str) -> EmailRequest:
    idempotency_key = given.header_key or ""
    if given.header_key is not None and not (
        _KEY.fullmatch(idempotency_key) and idempotency_key.isprintable()
    ):
        message = "An Idempotency-Key has 1 to 256 printable characters."
        raise NamedError("invalid_idempotency_key", message)
    if key.tenant:
        check_tenant_name(key.tenant)  # It goes in a tag.
    items: list[Item | RefusedError]
    if given.batch_validation:
        items = _read_batch(given, key, tenant_tag)
    else:
        items = [_read_item(given.body, key, tenant_tag)]
    tenants = {item.tenant for item in items if isinstance(item, Item)}
    tenant = key.tenant or (tenants.pop() if len(tenants) == 1 else None)
    fingerprint = _fingerprint(items, bool(given.batch_validation)) if idempotency_key else b""
    return EmailRequest(key, idempotency_key, tenant, items, given.batch_validation, fingerprint)


def in_batch(index: int, refusal: RefusedError) -> RefusedError:
    """Return a refusal of one email as that of its whole batch."""
    whole = refusal.detached()
    whole.args = (f"Email {index} of the batch: {refusal}",)
    return whole


def _read_batch(given: Submission, key: ApiKey, tenant_tag: str) -> list[Item | RefusedError]:
    try:
        texts = _BATCH.decode(given.body)
    except (ValueError, RecursionError) as error:
        raise _refusal(error) from None
    if not texts:
        raise RefusedError("invalid_request", "A batch needs at least one email.")
    items: list[Item | RefusedError] = []
    for index, text in enumerate(texts):
        try:
            item = _read_item(text, key, tenant_tag)
            if item.attachments:
                raise NamedError(
                    "invalid_attachment", "An email in a batch cannot have attachments."
                )
            items.append(item)
        except RefusedError as refusal:
            if given.batch_validation == "strict":
                raise in_batch(index, refusal) from None
            items.append(refusal.detached())
    return items


def _read_item(text: bytes | memoryview | msgspec.Raw, key: ApiKey, tenant_tag: str) -> Item:
    try:
        over = len(text) - MAX_EMAIL_BYTES
        if over > 0 and over > len(_ATTACHED.decode(text).attachments):
            limit = f"{MAX_EMAIL_BYTES >> 20} MB"
            raise RefusedError("too_large", f"Without attachments, an email may be {limit}.")
        given = _BODY.decode(text)
        _require_fields(given, key)
        email, tags = _email(given), _tags(given.tags or [])
    except (ValueError, RecursionError) as error:
        raise _refusal(error) from None
    if tenant := key.tenant or tags.get(tenant_tag):
        tags[tenant_tag] = tenant
    recipients, scheduled_at = emails.recipients_of(email), given.scheduled_at or None
    return Item(email, recipients, tenant, tags, scheduled_at, _attachments(given.attachments))


def _refusal(error: Exception) -> RefusedError:
    if isinstance(error, UnicodeError) or type(error) is msgspec.DecodeError:
        return RefusedError("invalid_json", f"The body is not JSON in UTF-8: {error}.")
    return RefusedError("invalid_request", f"The request is not valid: {str(error)[:300]}.")


def _require_fields(given: _Body, key: ApiKey) -> None:
    """A template can supply the rest. But we must see a tenant's `from` in order to check it."""
    if not given.to:
        missing = "`to`"
    elif not given.sender and (key.tenant or not given.template):
        missing = "`from`"
    elif not (given.subject or given.template):
        missing = "`subject`"
    elif not (given.html or given.text or given.template):
        missing = "`html` or `text`"
    else:
        return
    raise NamedError("missing_required_field", f"Missing {missing} field.")


def _email(given: _Body) -> emails.Email:
    email: emails.Email = {}
    if given.sender:
        [email["from"]] = emails.read_mailboxes(given.sender, "from")
    for field in (*emails.RECIPIENT_FIELDS, "reply_to"):
        if mailboxes := getattr(given, field):
            email[field] = emails.read_mailboxes(mailboxes, field)
    for field in ("subject", "topic_id"):
        if line := getattr(given, field):
            emails.check_line(line, f"`{field}`")
            email[field] = line
    for field in ("html", "text"):
        # An empty `text` tells Resend not to make one from the HTML.
        if (content := getattr(given, field)) is not None:
            if "\0" in content:
                raise ValueError(f"`{field}` holds a NUL character")
            email[field] = content
    if given.headers:
        email["headers"] = {name: str(value) for name, value in given.headers.items()}
        emails.check_headers(email["headers"])
    if given.template:
        if given.html or given.text:
            raise ValueError("`template` cannot be used together with `html` or `text`")
        email["template"] = msgspec.to_builtins(given.template)
        if rb"\u0000" in msgspec.json.encode(email["template"]).replace(rb"\\", b""):
            raise ValueError("`template` holds a NUL character")
    return email


def _tags(given: list[_Tag]) -> dict[str, str]:
    if len(given) > MAX_TAGS:
        raise ValueError(f"there may be at most {MAX_TAGS} `tags`")
    tags = {tag.name: str(tag.value) for tag in given}
    if len(tags) < len(given):
        raise ValueError("a tag is given twice")
    for name, value in tags.items():
        check_tag_text(name, "a tag's name")
        check_tag_text(value, f"the tag {name}")
        if name in (MESSAGE_TAG, KEY_TAG):
            raise ValueError(f"the tag {name} is Sendtrail's to set")
    return tags


def _attachments(text: msgspec.Raw) -> Attachments | None:
    try:
        return None if text == _NULL else attachments.read_attachments(ATTACHMENTS.decode(text))
    except (ValueError, RecursionError) as error:
        raise NamedError("invalid_attachment", str(_refusal(error))) from None


def _fingerprint(items: list[Item | RefusedError], is_batch: bool) -> bytes:
    """Stored for ever, so its spelling must never change."""
    payload = [
        (item.email, item.tags, item.scheduled_at, item.attachments and item.attachments.digest)
        if isinstance(item, Item)
        else None
        for item in items
    ]
    return hashlib.sha256(msgspec.json.encode((is_batch, payload), order="sorted")).digest()
