from dataclasses import asdict
from functools import partial
from typing import Annotated, Literal

import typer

from sendtrail.cli.connecting import connected
from sendtrail.cli.options import Json, Limit
from sendtrail.cli.output import note, print_json, print_listing
from sendtrail.domain.access.keys import create_key, list_keys, revoke_key
from sendtrail.domain.access.scopes import SENDING_SCOPES

app = typer.Typer()


@app.command()
def create(
    mode: Annotated[
        Literal["live", "test"], typer.Option(help="A test key records mail and delivers none.")
    ],
    scopes: Annotated[
        list[str] | None,
        typer.Option("--scope", help="email:send or email:read. Repeatable; both by default."),
    ] = None,
    tenant: Annotated[str | None, typer.Option(help="Bind it to this tenant.")] = None,
    name: Annotated[str | None, typer.Option(help="What it is for.")] = None,
    as_json: Json = False,
) -> None:
    """Make a key, and print it this once."""
    with connected() as (db, _):
        key, secret = create_key(
            db, mode, tenant=tenant, scopes=scopes or SENDING_SCOPES, name=name
        )
    if as_json:
        print_json(asdict(key) | {"key": secret})
    else:
        note(f"Made {key.id}. The key is shown only this once:")
        print(secret)


@app.command("list")
def list_(limit: Limit = None, as_json: Json = False) -> None:
    """List the keys."""
    columns = ["id", "name", "mode", "tenant", "scopes", "created_at", "revoked_at"]
    with connected() as (db, _):
        empty = "There is no key yet. `keys create` makes one."
        print_listing(partial(list_keys, db), columns, limit=limit, as_json=as_json, empty=empty)


@app.command()
def revoke(
    key: Annotated[str, typer.Argument(help="Its id, or the key itself.")], as_json: Json = False
) -> None:
    """Refuse a key from now on. Its idempotency keys stay used."""
    with connected() as (db, _):
        key_id = revoke_key(db, key)
    if as_json:
        print_json({"id": key_id, "revoked": True})
    else:
        print(f"Revoked {key_id}.")
