"""Reading a list of addresses from CSV, as spreadsheets and other providers save it."""

import csv
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from sendtrail.domain.addresses.mailboxes import is_mailbox, parse_mailbox
from sendtrail.domain.addresses.normalizing import INVISIBLE, normal_address
from sendtrail.errors import SendtrailError

MAX_FILE_BYTES = 256 * 1024 * 1024
_SEPARATORS = ",;\t|"
_SAMPLE_ROWS = 200
_HEADINGS = {"email", "emails", "emailaddress", "mail", "address", "recipient", "to"}
_SHOWN_LINES = 5
_BETWEEN_ADDRESSES = re.compile(r"[,;\n]"), re.compile(r"[,;\s]")  # with names, and without
_LIKE_AN_ADDRESS = re.compile(r"^\S*@\S*$|\w\.[^\W\d]{2,}$")

_Row = tuple[int, list[str]]  # a line's number, and its cells


class _Layout(NamedTuple):
    column: int
    first_line: int  # What stands above it is a title or a heading.
    width: int  # of the heading, or 0 if none was recognised


def read_addresses(
    path: Path,
    column: str | None = None,
    on_invalid: Callable[[str], None] | None = None,
    on_title: Callable[[str], None] = lambda _: None,
) -> Iterator[str]:
    """Yield every address. A row in doubt goes to `on_invalid`, or else raises at the end."""
    if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        raise SendtrailError(f"{path} is not a file of up to {MAX_FILE_BYTES // 2**20} MiB.")
    samples = {separator: _sample(path, separator) for separator in _SEPARATORS}
    separator = max(samples, key=lambda candidate: _score(samples[candidate]))
    layout = _find_layout(path, samples[separator], column)
    faults, shown = 0, list[str]()
    for line, cells in _rows(path, separator):
        cell = cells[layout.column] if layout.column < len(cells) else ""
        try:
            if line >= layout.first_line:
                yield from _addresses_in_row(cell, cells, layout)
            elif not layout.width or line < layout.first_line - 1:
                _check_title(cell, layout)
                on_title(f"line {line}: {separator.join(cells)[:60]!r}")
        except ValueError as error:
            fault = f"line {line}: {error}"
            if on_invalid:
                on_invalid(fault)
            elif (faults := faults + 1) <= _SHOWN_LINES:
                shown.append(fault)
    if faults:
        heading = f"{path}: {faults} {'row is' if faults == 1 else 'rows are'} in doubt."
        advice = "Nothing was imported. Mend the file, or add --skip-invalid to import the rest."
        raise SendtrailError("\n  ".join([heading, *shown]) + f"\n{advice}")


def _check_title(cell: str, layout: _Layout) -> None:
    if layout.width and "@" in cell and (is_mailbox(cell) or " " not in cell):
        raise ValueError(f"an address stands above its column's heading: {cell[:60]!r}.")
    if not layout.width and _LIKE_AN_ADDRESS.search(cell):
        raise ValueError(f"{cell[:60]!r} may be a title, or a mistyped address.")


def _addresses_in_row(cell: str, cells: list[str], layout: _Layout) -> list[str]:
    others = [other for other in cells if other != cell and "@" in other]
    if "@" not in cell and (_fold(cell) in _HEADINGS or not INVISIBLE.sub("", cell)):
        if others:
            raise ValueError(f"{others[0][:60]!r} is not in the column of the addresses.")
        return []
    # An unquoted separator between two addresses pushes the second out of its column.
    if others and layout.width == 1:
        return [address for each in (cell, *others) for address in _addresses_in_cell(each)]
    if others and any(cells[layout.width :]):
        for other in others:
            if _mailboxes(other) and normal_address(other) != normal_address(cell):
                raise ValueError(f"{other[:60]!r} is a second address, outside the column.")
    return _addresses_in_cell(cell)


def _addresses_in_cell(cell: str) -> list[str]:
    try:
        several = _mailboxes(cell) if cell.count("@") > 1 else None
        return [parse_mailbox(text).address for text in several or [cell.rstrip(",;")]]
    except ValueError as error:
        raise ValueError(f"{cell[:60]!r}. {error}") from None


def _mailboxes(cell: str) -> list[str]:
    """Return the cell's parts, if each has the shape of a mailbox."""
    if is_mailbox(cell):
        return [cell]
    for between in _BETWEEN_ADDRESSES:
        parts = [part for text in between.split(cell) if (part := text.strip())]
        if all(map(is_mailbox, parts)):
            return parts
    return []


def _rows(path: Path, separator: str) -> Iterator[_Row]:
    # Other columns may be in any encoding. In an address, a replaced byte makes it invalid.
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                if any(cells := [cell.strip() for cell in cells]):
                    yield reader.line_num, cells
        except csv.Error as error:
            raise SendtrailError(f"{path}, line {reader.line_num}: {error}.") from None


def _sample(path: Path, separator: str) -> list[_Row]:
    try:
        return list(islice(_rows(path, separator), _SAMPLE_ROWS))
    except SendtrailError:
        return []


def _score(rows: list[_Row]) -> tuple[int, int]:
    cells = [cell for _, row in rows for cell in row]
    return sum(len(_mailboxes(cell)) for cell in cells), len(cells)


def _find_layout(path: Path, rows: list[_Row], wanted: str | None) -> _Layout:
    marked = [
        (line, index, cell)
        for line, cells in rows
        for index, cell in enumerate(cells)
        if "@" in cell and "\0" not in cell  # UTF-16, read as UTF-8, is full of NULs.
    ]
    if not marked:
        raise SendtrailError(f"{path} has no email address. It must be CSV, saved as UTF-8.")
    valid = [place for place in marked if _mailboxes(place[2])] or marked
    filled = {index for _, index, _ in valid}
    headings = {_fold(wanted)} if wanted else _HEADINGS
    for line, cells in rows:
        named = [
            index for index in filled if index < len(cells) and _fold(cells[index]) in headings
        ]
        if len(named) == 1:
            return _Layout(named[0], line + 1, len(cells))
    if wanted:
        raise SendtrailError(f"{path} has no one column {wanted!r} with addresses in it.")
    if second := next((line for line, index, _ in valid if index != valid[0][1]), None):
        raise SendtrailError(
            f"{path} has addresses in several columns, as on line {second}. "
            "Head the right one `email`, or name its heading with --column."
        )
    return _Layout(filled.pop(), marked[0][0], 0)


def _fold(heading: str) -> str:
    return "" if "@" in heading else re.sub(r"[\W_]", "", heading.lower())
