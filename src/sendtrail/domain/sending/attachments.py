"""Reading a request's attachments, and the store of their contents."""

import base64
import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from sendtrail.infra.database import Database

MAX_BYTES = 40 * 1024 * 1024  # of one email's, in base64
MAX_COUNT = 100
_SLICE = 3 * 128 * 1024  # A multiple of three, so that the slices' base64 can be joined.
_NULL = msgspec.Raw(b"null")
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_COMMA = re.compile(rb",")
_ONE_LINE = re.compile(r"[^\x00-\x1f\x7f\x85\u2028\u2029]{0,998}")
_URL = re.compile(r"https?://[^\x00-\x1f\x7f]{1,8000}", re.IGNORECASE)
_TOO_LARGE = f"the attachments may be at most {MAX_BYTES >> 20} MB in base64"


class Attachment(msgspec.Struct, forbid_unknown_fields=True):
    # Unparsed, since a list of numbers takes eight times its size.
    content: msgspec.Raw = msgspec.field(default_factory=lambda: _NULL)
    filename: str | bool | None = None  # The Node SDK allows false.
    path: str | None = None
    content_type: str | None = None
    content_id: str | None = None
    inline_content_id: str | None = None  # the older name of `content_id`


class _Buffer(msgspec.Struct):
    """How Node.js writes a Buffer."""

    data: msgspec.Raw


class Attachments(NamedTuple):
    described: list[dict[str, Any]]  # without their contents
    parts: list[bytes]  # Joined, they are the JSON that Resend gets.
    digest: str  # the same for every spelling of the contents

    @property
    def size(self) -> int:
        return sum(map(len, self.parts))


def read_attachments(given: Sequence[Attachment] | None) -> Attachments | None:
    """Raise a ValueError that names the attachment at fault."""
    if not given:
        return None
    if len(given) > MAX_COUNT:
        raise ValueError(f"there may be at most {MAX_COUNT} `attachments`")
    described, parts, room = [], list[bytes](), MAX_BYTES
    for index, attachment in enumerate(given):
        try:
            fields, content = _describe(attachment), _content(attachment.content)
            if bool(content) == ("path" in fields):
                raise ValueError("give either `content` or `path`")
        except ValueError as error:
            raise ValueError(f"`attachments[{index}]`: {error}") from None
        if (room := room - (len(content) + 2) // 3 * 4) < 0:
            raise ValueError(_TOO_LARGE)
        described.append(fields | {"size": len(content)} if content else fields)
        parts += [b"," if index else b"[", *_as_json(fields, memoryview(content))]
    parts.append(b"]")
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return Attachments(described, list(_gathered(parts)), digest.hexdigest())


def _describe(given: Attachment) -> dict[str, Any]:
    texts = {
        "filename": given.filename,
        "content_type": given.content_type,
        "content_id": given.content_id or given.inline_content_id,
    }
    fields = {name: text for name, text in texts.items() if text}
    for name, text in fields.items():
        if not (isinstance(text, str) and _ONE_LINE.fullmatch(text)):
            raise ValueError(f"`{name}` must be one line of at most 998 characters")
    if given.path and not _URL.fullmatch(given.path):
        raise ValueError("`path` must be an http or https URL, which Resend fetches")
    return fields | {"path": given.path} if given.path else fields


def _content(raw: msgspec.Raw, *, is_in_buffer: bool = False) -> bytes | bytearray:
    try:
        match bytes(memoryview(raw)[:1]):
            case b'"':
                return _from_base64(raw)
            case b"[":
                return _from_numbers(memoryview(raw)[1:-1])
            case b"{" if not is_in_buffer:  # Each level would be read through once more.
                return _content(msgspec.json.decode(raw, type=_Buffer).data, is_in_buffer=True)
        return msgspec.json.decode(raw, type=None) or b""
    except ValueError, TypeError, RecursionError:
        raise ValueError("`content` must be base64, or a list of bytes") from None


def _from_base64(raw: msgspec.Raw) -> bytes:
    try:
        return msgspec.json.decode(raw, type=bytes)
    except msgspec.ValidationError:  # Some encoders break lines, or leave the padding out.
        text = msgspec.json.decode(raw, type=str).encode().translate(_URL_SAFE, b" \r\n")
        return base64.b64decode(text + b"=" * (-len(text) % 4), validate=True)


def _from_numbers(numbers: memoryview) -> bytearray:
    content, start = bytearray(), 0
    while start < len(numbers) and len(content) <= MAX_BYTES:
        end = comma.start() if (comma := _COMMA.search(numbers, start + _SLICE)) else len(numbers)
        content.extend(msgspec.json.decode(b"[" + numbers[start:end] + b"]", type=list[int]))
        start = end + 1
    return content


def _as_json(fields: Mapping[str, Any], content: memoryview) -> Iterator[bytes]:
    if not content:
        yield msgspec.json.encode(fields)
        return
    yield msgspec.json.encode({**fields, "content": ""}).removesuffix(b'"}')
    for start in range(0, len(content), _SLICE):
        yield base64.b64encode(content[start : start + _SLICE])
    yield b'"}'


def _gathered(parts: list[bytes]) -> Iterator[bytes]:
    """Join small parts, and let go of each as it is used."""
    gathered = b""
    while parts:
        gathered += parts.pop(0)
        if len(gathered) >= _SLICE or not parts:
            yield gathered
            gathered = b""


def add(db: Database, by_message: Mapping[str, Attachments]) -> None:
    # Not COPY, for which libpq would buffer all that the server has not read yet.
    for message_id, attachments in by_message.items():
        for number, part in enumerate(attachments.parts):
            query = "INSERT INTO sendtrail.attachments VALUES (%s, %s, %b)"
            db.execute(query, [message_id, number, part])


def stored_size(db: Database, message_id: str) -> int:
    query = "SELECT attachment_bytes FROM sendtrail.outgoing WHERE id = %s"
    [[size]] = db.execute(query, [message_id])
    return int(size)


def read_parts(db: Database, message_id: str) -> Iterator[bytes]:
    query = "SELECT content FROM sendtrail.attachments WHERE message_id = %s AND part = %s"
    number = 0
    while row := db.execute(query, [message_id, number], binary=True).fetchone():
        yield row[0]
        number += 1
