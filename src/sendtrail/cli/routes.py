from dataclasses import asdict
from typing import Annotated, Any

import typer

from sendtrail.cli.connecting import connected
from sendtrail.cli.deleting import confirm_deletion
from sendtrail.cli.options import DeleteData, FormatChoice, Json, Yes
from sendtrail.cli.output import print_json, print_listing, print_table
from sendtrail.domain.routing.routes import Route, all_routes
from sendtrail.infra.kafka.topics import Topics
from sendtrail.infra.settings import Settings
from sendtrail.operations.routes import add_route, remove_route

app = typer.Typer()

_COLUMNS = ["name", "topic", "format", "tags", "types"]


@app.command()
def add(
    name: str,
    tags: Annotated[
        list[str] | None,
        typer.Option(
            "--tag", help="NAME=VALUE. All names must match, each with any of its values."
        ),
    ] = None,
    types: Annotated[
        list[str] | None,
        typer.Option("--type", help="Such as email.clicked or 'email.*'. Any will do."),
    ] = None,
    format: FormatChoice = None,
    as_json: Json = False,
) -> None:
    """Make a route, or give one a new filter."""
    with connected() as (db, settings):
        route = add_route(db, settings, name, tags=tags or [], types=types or [], format=format)
    if as_json:
        print_json(_row(route, settings))
    else:
        print_table([_row(route, settings)], _COLUMNS)


@app.command("list")
def list_(as_json: Json = False) -> None:
    """List the routes."""
    with connected() as (db, settings):
        rows = [_row(route, settings) for route in all_routes(db).values() if not route.removed]
    print_listing(
        lambda _: rows, _COLUMNS, limit=len(rows), as_json=as_json, empty="No routes yet."
    )


@app.command()
def remove(name: str, delete_data: DeleteData = False, yes: Yes = False) -> None:
    """Stop feeding a route's topic."""
    with connected() as (db, settings):
        if delete_data:
            topic = Topics(settings).of_route(name)
            confirm_deletion(db, settings, topic, tenant=None, assume_yes=yes)
        remove_route(db, settings, name, delete_data=delete_data)


def _row(route: "Route", settings: "Settings") -> dict[str, Any]:

    fields = asdict(route) | {"topic": Topics(settings).of_route(route.name)}
    return {column: fields[column] for column in _COLUMNS}
