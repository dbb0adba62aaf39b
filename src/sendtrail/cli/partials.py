import json
from pathlib import Path
from typing import Annotated

import typer

from sendtrail.cli.calling import calling, print_pages
from sendtrail.cli.options import Json, Limit, Tenant
from sendtrail.cli.output import print_json, print_outcome
from sendtrail.domain.journeys.files import read_toml
from sendtrail.domain.journeys.partials import Partial
from sendtrail.operations import partials

app = typer.Typer()

Id = Annotated[str, typer.Argument(metavar="ID", help="A partial's id.")]
Owner = Annotated[str | None, typer.Option(help="This tenant's own, and not the shared one.")]


@app.command()
def apply(
    file: Annotated[Path, typer.Argument(help="A layout or a partial, in TOML.")],
    as_json: Json = False,
) -> None:
    """Create a layout or a partial, or replace the one with its id."""
    request = partials.ApplyPartial.parse(read_toml(Partial, file).as_written())
    with calling() as context:
        print_outcome(partials.apply_partial(context, request), as_json=as_json)


@app.command("list")
def list_(tenant: Tenant = None, limit: Limit = None, as_json: Json = False) -> None:
    """List the layouts and partials."""
    columns = ["id", "tenant", "is_layout", "locales", "updated_at"]
    empty = "No partial. `partials apply FILE` makes one."
    request = partials.ListPartials.parse({"tenant": tenant})
    with calling() as context:
        print_pages(partials.list_partials, context, request, columns, limit, as_json, empty)


@app.command()
def show(partial_id: Id, tenant: Owner = None, as_json: Json = False) -> None:
    """Print a layout or a partial."""
    request = partials.PartialId.parse({"id": partial_id, "tenant": tenant})
    with calling() as context:
        found = partials.get_partial(context, request)
    if as_json:
        print_json(found)
    else:
        print(json.dumps(found.definition.as_written(), indent=2))


@app.command()
def delete(partial_id: Id, tenant: Owner = None, as_json: Json = False) -> None:
    """Delete a layout or a partial, unless an active journey needs it."""
    request = partials.PartialId.parse({"id": partial_id, "tenant": tenant})
    with calling() as context:
        print_outcome(partials.delete_partial(context, request), as_json=as_json)
