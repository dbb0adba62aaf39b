from typing import Annotated, Literal

import typer

from sendtrail.cli.calling import calling, print_pages
from sendtrail.cli.options import Json, Limit, Tenant
from sendtrail.cli.output import note, plain, print_json, print_outcome
from sendtrail.operations import keys

app = typer.Typer()

_SCOPE_HELP = "Such as admin or events:read. Repeatable; email:send and email:read by default."


@app.command()
def create(
    mode: Annotated[
        Literal["live", "test"], typer.Option(help="A test key records mail and delivers none.")
    ],
    scopes: Annotated[list[str] | None, typer.Option("--scope", help=_SCOPE_HELP)] = None,
    tenant: Annotated[str | None, typer.Option(help="Bind it to this tenant.")] = None,
    name: Annotated[str | None, typer.Option(help="What it is for.")] = None,
    as_json: Json = False,
) -> None:
    """Make a key, and print it this once."""
    fields = {"mode": mode, "scopes": scopes or None, "tenant": tenant, "name": name}
    with calling() as context:
        made = keys.create_key(context, keys.CreateKey.parse(fields))
    if as_json:
        print_json(made)
    else:
        note(f"{plain(made.summary())} It is shown only this once:")
        print(made.key)


@app.command("list")
def list_(tenant: Tenant = None, limit: Limit = None, as_json: Json = False) -> None:
    """List the keys."""
    columns = ["id", "name", "mode", "tenant", "scopes", "created_at", "revoked_at"]
    request, empty = keys.ListKeys.parse({"tenant": tenant}), "No key. `keys create` makes one."
    with calling() as context:
        print_pages(keys.list_keys, context, request, columns, limit, as_json, empty)


@app.command()
def revoke(
    key: Annotated[str, typer.Argument(help="Its id, or the key itself.")], as_json: Json = False
) -> None:
    """Refuse a key from now on. Its idempotency keys stay used."""
    with calling() as context:
        print_outcome(keys.revoke_key(context, keys.RevokeKey.parse({"id": key})), as_json=as_json)
