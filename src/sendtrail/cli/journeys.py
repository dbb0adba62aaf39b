from pathlib import Path
from typing import Annotated

import typer

from sendtrail.cli.calling import calling, print_pages
from sendtrail.cli.options import Json, Limit, Tenant
from sendtrail.cli.output import plain, print_outcome
from sendtrail.domain.journeys.journey import read_journey
from sendtrail.operations import journeys

app = typer.Typer()


@app.command()
def apply(
    file: Annotated[Path, typer.Argument(help="A journey, in TOML.")], as_json: Json = False
) -> None:
    """Create a journey, or replace the one with its id."""
    request = journeys.ApplyJourney.parse(read_journey(file).as_written())
    with calling() as context:
        print_outcome(applied := journeys.apply_journey(context, request), as_json=as_json)
    if not as_json:
        print(f"Its variables: {plain(applied.variables)}")


@app.command("list")
def list_(tenant: Tenant = None, limit: Limit = None, as_json: Json = False) -> None:
    """List the journeys."""
    columns = ["id", "trigger_key", "name", "status", "tenant", "steps", "variables", "locked_by"]
    empty = "No journey. `journeys apply FILE` makes one."
    with calling() as context:
        request = journeys.ListJourneys.parse({"tenant": tenant})
        print_pages(journeys.list_journeys, context, request, columns, limit, as_json, empty)
