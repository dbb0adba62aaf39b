from pathlib import Path
from typing import Annotated, Any

import typer

from sendtrail.cli.connecting import connected
from sendtrail.cli.options import Json, Limit
from sendtrail.cli.output import plain, print_json, print_listing
from sendtrail.domain.journeys.journey import read_journey
from sendtrail.domain.journeys.store import Stored, apply_journey, stored_journeys

app = typer.Typer()


@app.command()
def apply(
    file: Annotated[Path, typer.Argument(help="A journey, in TOML.")], as_json: Json = False
) -> None:
    """Create a journey, or replace the one with its id."""
    journey = read_journey(file)
    with connected() as (db, settings):
        created, stopped = apply_journey(db, settings, journey)
        summary = _summary(stored_journeys(db, journey.id)[journey.id])
    if as_json:
        print_json(summary | {"created": created, "canceled_messages": stopped})
        return
    print(f"{'Created' if created else 'Updated'} {journey.id}, which is {journey.status}.")
    print(f"Its variables: {plain(summary['variables'])}")
    if stopped:
        print(f"Canceled {stopped} messages that were not yet due.")


@app.command("list")
def list_(limit: Limit = None, as_json: Json = False) -> None:
    """List the journeys."""
    with connected() as (db, _):
        rows = list(map(_summary, stored_journeys(db).values()))
    columns = ["id", "trigger_key", "name", "status", "tenant", "steps", "variables", "locked_by"]
    empty = "There is no journey yet. `journeys apply FILE` makes one."
    print_listing(lambda most: rows[:most], columns, limit=limit, as_json=as_json, empty=empty)


def _summary(stored: "Stored") -> dict[str, Any]:
    journey = stored.journey
    return {
        **journey.model_dump(include={"id", "trigger_key", "name", "status", "tenant"}),
        "steps": len(journey.steps),
        "variables": journey.variables(),
        "locked_by": stored.locked_by,
        "updated_at": stored.updated_at,
    }
