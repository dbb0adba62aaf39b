"""Printing for people and for programs. Text from events never reaches a terminal as a command."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from sendtrail.errors import SendtrailError
from sendtrail.infra.durations import spell_duration
from sendtrail.infra.encoding import as_dict, to_json

_TABLE_ROWS = 50
_Rows = Iterable[Any]  # dataclasses, or mappings


def print_json(result: object) -> None:
    print(to_json(result))


def print_outcome(outcome: Any, *, as_json: bool) -> None:
    """Print the result of a change."""
    print(to_json(outcome) if as_json else plain(outcome.summary()))


def print_fields(result: Any, *, as_json: bool) -> None:
    if as_json:
        print_json(result)
    else:
        print_columns([(name.replace("_", " "), value) for name, value in as_dict(result).items()])


def note(text: str) -> None:
    """Tell the person something that is no part of the result."""
    print(text, file=sys.stderr, flush=True)


def confirm(question: str, *, assume_yes: bool) -> None:
    if assume_yes:
        return
    if not sys.stdin.isatty():
        raise SendtrailError("There is no terminal to ask at. Add --yes to go ahead.")
    typer.confirm(question, abort=True, err=True)


def plain(value: object) -> str:
    """Spell a value on one line, with control characters escaped."""
    match value:
        case None | [] | "":
            return "-"
        case datetime():
            return value.astimezone(UTC).isoformat(" ", "seconds").replace("+00:00", "Z")
        case timedelta():
            return spell_duration(value)
        case list():
            return ", ".join(map(plain, value))
        case dict():
            return plain([f"{name}={item}" for name, item in value.items()])
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))


def print_columns(lines: Sequence[Sequence[object]], indent: str = "") -> None:
    """Align cells, but never cut or wrap one: ids are there to be copied."""
    cells = [[plain(cell) for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        padded = (cell.ljust(width) for cell, width in zip(line, widths, strict=True))
        print(indent + "  ".join(padded).rstrip())


def print_counts(counts: Mapping[str, int]) -> None:
    for name, count in counts.items():
        note(f"  {count:>9}  {plain(name)}")


def print_table(rows: _Rows, columns: Sequence[str]) -> None:
    heading = [column.replace("_", " ").upper() for column in columns]
    mappings = (row if isinstance(row, Mapping) else as_dict(row) for row in rows)
    print_columns([heading, *([row[column] for column in columns] for row in mappings)])


def print_email(email: Mapping[str, Any]) -> None:
    headers = [(name, email.get(name)) for name in ("from", "to", "reply_to", "subject")]
    print_columns([(name.replace("_", " "), value) for name, value in headers if value])
    for body in filter(None, (email.get("text"), email.get("html"))):
        print("", *(f"  {plain(line) if line else ''}" for line in body.splitlines()), sep="\n")


def print_listing(
    fetch: Callable[[int | None], _Rows],
    columns: Sequence[str],
    *,
    limit: int | None,
    as_json: bool,
    empty: str,
) -> None:
    if as_json:
        for row in fetch(limit):
            print_json(row)
        return
    limit = limit or _TABLE_ROWS
    rows = list(fetch(limit + 1))
    if not rows:
        note(empty)
        return
    print_table(rows[:limit], columns)
    if len(rows) > limit:
        note(f"There are more than these {limit}. Raise --limit, or use --json for all.")


@contextmanager
def progress(description: str, total: int | None) -> Iterator[Callable[..., None]]:
    """Show a bar on a terminal. Yields a function that advances it, by one unless told more."""
    console = Console(stderr=True)
    columns = [*Progress.get_default_columns(), MofNCompleteColumn()]
    with Progress(
        *columns,
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda count=1, **more: bar.update(task, advance=count, **more)
