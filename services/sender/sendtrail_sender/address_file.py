"""Reading a list of addresses from CSV, as spreadsheets and other providers save it."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from sendtrail.addresses import is_mailbox
from sendtrail.errors import SendtrailError

MAX_FILE_BYTES = 256 * 1024 * 1024
_SEPARATORS = ",;\t|"
_SAMPLE_ROWS = 200
_HEADINGS = {"email", "emails", "emailaddress", "mail", "address", "recipient", "to"}
_SHOWN_LINES = 5

_Row = tuple[int, list[str]]  # a line's number, and its cells


def read_addresses(path: Path, column: str | None = None) -> list[str]:
    """Return every address, or raise if any row is in doubt."""
    if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        raise SendtrailError(f"{path} is not a file of up to {MAX_FILE_BYTES // 2**20} MiB.")
    samples = {separator: _sample(path, separator) for separator in _SEPARATORS}
    separator = max(samples, key=lambda candidate: _score(samples[candidate]))
    index, heading_line = _choose_column(path, samples[separator], column)
    addresses, faults = [], []
    for line, cells in _rows(path, separator):
        cell = cells[index] if index < len(cells) else ""
        if line < heading_line and is_mailbox(cell):
            raise SendtrailError(
                f"{path}, line {line}: an address stands above its column's heading."
            )
        if line <= heading_line or _fold(cell) in _HEADINGS:
            continue
        if is_mailbox(cell):
            addresses.append(cell)
        elif cell or any("@" in other for other in cells):
            faults.append(f"  line {line}: {cell[:60]!r}")
    if faults:
        shown = "\n".join(faults[:_SHOWN_LINES])
        raise SendtrailError(
            f"{path}: {len(faults)} rows have no valid address in their column.\n{shown}"
        )
    return addresses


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
    return sum(map(is_mailbox, cells)), len(cells)


def _choose_column(path: Path, rows: list[_Row], wanted: str | None) -> tuple[int, int]:
    """Return the addresses' column, and the last line above them."""
    filled = {index for _, cells in rows for index, cell in enumerate(cells) if is_mailbox(cell)}
    if not filled:
        raise SendtrailError(f"{path} has no email address. It must be CSV, saved as UTF-8.")
    headings = {_fold(wanted)} if wanted else _HEADINGS
    for line, cells in rows:
        named = [
            index for index in filled if index < len(cells) and _fold(cells[index]) in headings
        ]
        if len(named) == 1:
            return named[0], line
    if wanted:
        raise SendtrailError(f"{path} has no one column {wanted!r} with addresses in it.")
    if len(filled) > 1:
        raise SendtrailError(f"{path} has addresses in several columns. Name one with --column.")
    first = next(line for line, cells in rows if any("@" in cell for cell in cells))
    return filled.pop(), first - 1


def _fold(heading: str) -> str:
    return "" if "@" in heading else re.sub(r"[\W_]", "", heading.lower())
