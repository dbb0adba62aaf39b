from typing import Annotated, Literal

import typer

from sendtrail.cli.calling import calling
from sendtrail.cli.options import Json, Limit
from sendtrail.cli.output import note, print_json, print_listing, print_outcome
from sendtrail.operations import sign_ins
from sendtrail.operations.operation import Request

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
    with calling() as context:
        made = sign_ins.add_sign_in(context, sign_ins.AddSignIn.parse({"name": name, "role": role}))
    if as_json:
        print_json(made)
    else:
        note("Whoever has this link can sign in with it, for the next 24 hours:")
        print(made.link)


@app.command("list")
def list_(limit: Limit = None, as_json: Json = False) -> None:
    """List the sign-ins."""
    columns = ["name", "role", "created_at", "last_used_at"]
    with calling() as context:
        rows = sign_ins.list_sign_ins(context, Request())
    empty = "There is none yet. `sign-ins add` makes one."
    print_listing(lambda most: rows[:most], columns, limit=limit, as_json=as_json, empty=empty)


@app.command()
def revoke(name: str, as_json: Json = False) -> None:
    """End a sign-in, with its links and its open sessions."""
    with calling() as context:
        revoked = sign_ins.revoke_sign_in(context, sign_ins.SignInName.parse({"name": name}))
    print_outcome(revoked, as_json=as_json)
