from typing import Annotated, Literal

import typer

from sendtrail.cli.calling import calling
from sendtrail.cli.options import Json
from sendtrail.cli.output import note, plain, print_json, print_outcome
from sendtrail.operations import portal
from sendtrail.operations.tenants import TenantName

app = typer.Typer()

Name = Annotated[str, typer.Argument(metavar="TENANT")]


@app.command()
def link(
    name: Name,
    role: Annotated[
        Literal["admin", "viewer"], typer.Option(help="A viewer changes nothing, and sees no body.")
    ] = "admin",
    keys: Annotated[bool, typer.Option("--keys", help="Include the tenant's API keys.")] = False,
    return_url: Annotated[str | None, typer.Option(help="Where its link back leads.")] = None,
    expires_after: Annotated[str, typer.Option(metavar="DURATION", help="At most 1d.")] = "15m",
    as_json: Json = False,
) -> None:
    """Print a short-lived link that signs whoever opens it in to a tenant's portal."""
    fields = {"name": name, "role": role, "keys": keys, "return_url": return_url}
    request = portal.CreatePortalLink.parse(fields | {"expires_after": expires_after})
    with calling() as context:
        made = portal.create_portal_link(context, request)
    if as_json:
        print_json(made)
    else:
        note(f"{plain(made.summary())} It works until {plain(made.expires_at)}:")
        print(made.url)


@app.command()
def revoke(name: Name, as_json: Json = False) -> None:
    """End all links to a tenant's portal, and sign out its visitors."""
    with calling() as context:
        ended = portal.revoke_portal_links(context, TenantName.parse({"name": name}))
    print_outcome(ended, as_json=as_json)
