"""Options that several commands share."""

from datetime import datetime
from typing import Annotated, Literal

import typer

from sendtrail.infra.durations import parse_time


def _time(text: str) -> datetime:
    try:
        return parse_time(text)
    except ValueError as error:
        raise typer.BadParameter(f"{error}.") from None


def time_option(meaning: str) -> object:
    return typer.Option(
        parser=_time, metavar="TIME", help=f"{meaning}: 2027-01-31T14:00 (UTC), or an age: 2h."
    )


DeleteData = Annotated[
    bool, typer.Option("--delete-data", help="Delete its topic too. The archive keeps the events.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only count.")]
FormatChoice = Annotated[
    Literal["avro", "json"] | None,
    typer.Option(case_sensitive=False, help="By default the one it has, or SENDTRAIL_FORMAT."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, one object a line.")]
Limit = Annotated[
    int | None, typer.Option(min=1, help="At most this many. A table shows 50, --json all.")
]
Since = Annotated[datetime | None, time_option("Received at or after")]
Until = Annotated[datetime | None, time_option("Received before")]
Subject = Annotated[str, typer.Option(help="Only with this in the subject.")]
Tags = Annotated[
    list[str] | None,
    typer.Option("--tag", metavar="NAME=VALUE", help="Repeatable; all must match."),
]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask.")]
Tenant = Annotated[str | None, typer.Option(help="Only this tenant's.")]
