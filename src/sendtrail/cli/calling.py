"""Calling operations from the command."""

import getpass
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import structlog

from sendtrail.cli.output import print_listing
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.infra.environment import load_settings
from sendtrail.infra.migrations import connect_migrated
from sendtrail.operations.caller import Caller, Context
from sendtrail.operations.jobs import ForegroundContext
from sendtrail.operations.operation import Operation
from sendtrail.operations.paging import Page, PageRequest, all_rows

_TIME_LIMIT = 600


@contextmanager
def calling() -> Iterator[Context]:
    """Whoever has the database's password may do everything."""
    # By default structlog prints to standard output, which is for the result alone.
    structlog.configure(logger_factory=structlog.stdlib.LoggerFactory())
    settings = load_settings()
    with connect_migrated(settings) as db:
        yield ForegroundContext(db, settings, Caller(_name(), ["admin"], ALL_TENANTS), _TIME_LIMIT)


def print_pages[Paged: PageRequest](
    operation: Operation[Paged, Page[Any]],
    context: Context,
    request: Paged,
    columns: Sequence[str],
    limit: int | None,
    as_json: bool,
    empty: str,
) -> None:
    print_listing(
        lambda most: all_rows(operation, context, request, most),
        columns,
        limit=limit,
        as_json=as_json,
        empty=empty,
    )


def _name() -> str:
    try:
        return f"{getpass.getuser()} (command)"
    except KeyError, OSError:  # A container's user may have no name.
        return "command"
