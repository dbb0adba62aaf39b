"""Options that several commands share."""

from datetime import UTC, datetime
from typing import Annotated, Literal

import typer

from sendtrail.durations import parse_duration


def parse_time(text: str) -> datetime:
    """Read an ISO 8601 time, in UTC unless it says otherwise, or an age as a duration."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        try:
            return datetime.now(UTC) - parse_duration(text.removesuffix(" ago"))
        except ValueError:
            raise typer.BadParameter(
                f"{text!r} is neither a time such as 2027-01-31T14:00 nor an age such as 2h."
            ) from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def time_option(meaning: str) -> object:
    return typer.Option(
        parser=parse_time, metavar="TIME", help=f"{meaning}: 2027-01-31T14:00 (UTC), or an age: 2h."
    )


DeleteData = Annotated[
    bool, typer.Option("--delete-data", help="Delete its topic too. The archive keeps the events.")
]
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
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask.")]
Tenant = Annotated[str | None, typer.Option(help="Only this tenant's.")]
