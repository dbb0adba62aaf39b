"""Writing events out, one at a time."""

import base64
import csv
from collections.abc import Iterable
from datetime import datetime
from typing import Any, BinaryIO, TextIO

import msgspec

from sendtrail.infra.database import Row

CSV_COLUMNS = (
    *("event_id", "type", "created_at", "received_at", "source", "tenant", "email_id"),
    *("recipients", "subject", "tags"),
)
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")  # noqa: RUF001


def body_as_json(body: bytes) -> dict[str, Any]:
    try:
        return {"body": body.decode()}
    except UnicodeDecodeError:
        return {"body": None, "body_base64": base64.b64encode(body).decode()}


def write_json_lines(events: Iterable[Row], output: BinaryIO) -> None:
    encode = msgspec.json.Encoder().encode
    for event in events:
        output.write(encode(event | body_as_json(event["body"])) + b"\n")


def write_csv(events: Iterable[Row], output: TextIO) -> None:
    # Quoted throughout, so that a spreadsheet that splits at semicolons finds no new cell.
    writer = csv.writer(output, quoting=csv.QUOTE_ALL)
    writer.writerow(CSV_COLUMNS)
    writer.writerows([_cell(event[column]) for column in CSV_COLUMNS] for event in events)


def _cell(value: object) -> str:
    match value:
        case None:
            return ""
        case datetime():
            return value.isoformat()
        case list():
            value = ", ".join(value)
        case dict():
            value = ", ".join(f"{name}={text}" for name, text in value.items())
    text = str(value)
    is_risky = text.lstrip().startswith(_FORMULA_STARTS) or not text[:1].isprintable()
    return f"'{text}" if is_risky else text
