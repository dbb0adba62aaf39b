"""Writing events out, one at a time."""

import csv
from collections.abc import Iterable
from datetime import datetime
from typing import BinaryIO, TextIO

import msgspec

from sendtrail.domain.archive.model import EventWithBody

CSV_COLUMNS = (
    *("event_id", "type", "created_at", "received_at", "source", "tenant", "email_id"),
    *("recipients", "subject", "tags"),
)
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")  # noqa: RUF001


def write_json_lines(events: Iterable[EventWithBody], output: BinaryIO) -> None:
    encode = msgspec.json.Encoder().encode
    for event in events:
        output.write(encode(event) + b"\n")


def write_csv(events: Iterable[EventWithBody], output: TextIO) -> None:
    # Quoted throughout, so that a spreadsheet that splits at semicolons finds no new cell.
    writer = csv.writer(output, quoting=csv.QUOTE_ALL)
    writer.writerow(CSV_COLUMNS)
    writer.writerows([_cell(getattr(event, name)) for name in CSV_COLUMNS] for event in events)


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
