from typing import Annotated

import typer

from sendtrail.cli.calling import calling, print_pages
from sendtrail.cli.options import Json, Limit
from sendtrail.cli.output import print_outcome
from sendtrail.operations import senders
from sendtrail.operations.paging import PageRequest

app = typer.Typer()

Tenant = Annotated[str, typer.Argument(help="A tenant's name.")]


@app.command("set")
def set_(
    tenant: Tenant,
    address: Annotated[str, typer.Option("--from", help="Such as 'Acme <hello@acme.example>'.")],
    reply_to: Annotated[str | None, typer.Option(help="Where answers go.")] = None,
    as_json: Json = False,
) -> None:
    """Set what a tenant's journeys send as."""
    request = senders.SetSender.parse({"name": tenant, "from": address, "reply_to": reply_to})
    with calling() as context:
        print_outcome(senders.set_sender(context, request), as_json=as_json)


@app.command("list")
def list_(limit: Limit = None, as_json: Json = False) -> None:
    """List the tenants that have a sender."""
    columns = ["tenant", "sender", "reply_to", "problem"]
    empty = "No tenant has a sender. `senders set TENANT --from ADDRESS` gives it one."
    with calling() as context:
        print_pages(
            senders.list_senders, context, PageRequest.parse({}), columns, limit, as_json, empty
        )


@app.command()
def remove(tenant: Tenant, as_json: Json = False) -> None:
    """Let a tenant send as each journey's `from` says."""
    request = senders.SenderOwner.parse({"name": tenant})
    with calling() as context:
        print_outcome(senders.remove_sender(context, request), as_json=as_json)
