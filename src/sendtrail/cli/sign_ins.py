from functools import partial
from typing import Annotated, Literal

import typer

from sendtrail.cli.connecting import connected
from sendtrail.cli.options import Json, Limit
from sendtrail.cli.output import note, print_json, print_listing
from sendtrail.domain.access import sign_ins
from sendtrail.domain.access.sign_ins import issue_link, list_sign_ins

app = typer.Typer()


@app.command()
def add(
    name: str,
    role: Annotated[
        Literal["admin", "viewer"],
        typer.Option(help="A viewer changes nothing, and sees no secret."),
    ],
    as_json: Json = False,
) -> None:
    """Print a link that signs a person in. A change of role ends their links and sessions."""
    with connected() as (db, settings):
        link = issue_link(db, settings, name, role)
    if as_json:
        print_json({"name": name, "role": role, "link": link})
    else:
        note("Whoever has this link can sign in with it, for the next 24 hours:")
        print(link)


@app.command("list")
def list_(limit: Limit = None, as_json: Json = False) -> None:
    """List the sign-ins."""
    columns = ["name", "role", "created_at", "last_used_at"]
    with connected() as (db, _):
        empty = "There is none yet. `sign-ins add` makes one."
        print_listing(
            partial(list_sign_ins, db), columns, limit=limit, as_json=as_json, empty=empty
        )


@app.command()
def revoke(name: str, as_json: Json = False) -> None:
    """End a sign-in, with its links and its open sessions."""
    with connected() as (db, _):
        sign_ins.revoke(db, name)
    if as_json:
        print_json({"name": name, "revoked": True})
    else:
        print("Revoked.")
