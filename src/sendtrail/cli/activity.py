from datetime import datetime
from typing import Annotated

import typer

from sendtrail.cli.calling import calling, print_pages
from sendtrail.cli.options import Json, Limit, time_option
from sendtrail.operations.activity import ListActivity, list_activity


def activity(
    name: Annotated[str | None, typer.Option(help="Only this person's or this key's.")] = None,
    since: Annotated[datetime | None, time_option("Made at or after")] = None,
    until: Annotated[datetime | None, time_option("Made before")] = None,
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """List who changed what with the command, the API and the console, the newest first."""
    request = ListActivity.parse({"name": name, "since": since, "until": until})
    columns = ["at", "name", "action", "outcome"]
    with calling() as context:
        print_pages(list_activity, context, request, columns, limit, as_json, "No change matches.")
