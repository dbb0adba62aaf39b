from functools import partial
from typing import Annotated

import typer

from sendtrail.cli.calling import calling, print_pages
from sendtrail.cli.deleting import confirm_deletion
from sendtrail.cli.handover import CloseCluster, print_handover
from sendtrail.cli.options import DeleteData, FormatChoice, Json, Yes
from sendtrail.cli.output import plain, print_outcome
from sendtrail.operations import routes
from sendtrail.operations.paging import PageRequest
from sendtrail.operations.tenants import NewAccount

app = typer.Typer()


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
    close_cluster: CloseCluster = False,
    as_json: Json = False,
) -> None:
    """Make a route and print its account's settings, or give a route a new filter."""
    given = {"name": name, "tags": tags, "types": types, "format": format}
    request = routes.AddRoute.parse(given | {"close_cluster": close_cluster})
    with calling() as context:
        _print(routes.add_route(context, request), as_json=as_json)


@app.command("list")
def list_(as_json: Json = False) -> None:
    """List the routes."""
    columns, most = ["name", "topic", "format", "tags", "types", "account"], routes.MAX_ROUTES
    with calling() as context:
        print_pages(
            routes.list_routes,
            context,
            PageRequest.parse({}),
            columns,
            most,
            as_json,
            "No routes yet.",
        )


@app.command()
def rotate(name: str, close_cluster: CloseCluster = False, as_json: Json = False) -> None:
    """Give a route a new account, cutting off the old one's connections."""
    request = NewAccount.parse({"name": name, "close_cluster": close_cluster})
    with calling() as context:
        _print(routes.rotate_route(context, request), as_json=as_json)


@app.command()
def remove(
    name: str, delete_data: DeleteData = False, yes: Yes = False, as_json: Json = False
) -> None:
    """Stop feeding a route's topic, and cut off its account."""
    request = routes.RemoveRoute.parse({"name": name, "delete_data": delete_data})
    with calling() as context:
        if delete_data:
            confirm_deletion(partial(routes.count_route_data, context, request), assume_yes=yes)
        print_outcome(routes.remove_route(context, request), as_json=as_json)


def _print(route: routes.RouteHandover, *, as_json: bool) -> None:
    tags = [f"{name}={value}" for name, values in route.tags.items() for value in values]
    takes = f"Tags: {plain(tags or 'any')}. Types: {plain(route.types or 'any')}."
    heading = f"Route {route.name} feeds {route.topic}, in {route.format}. {takes}"
    print_handover(heading, route, as_json=as_json)
