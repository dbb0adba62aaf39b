from collections.abc import Iterable
from typing import Annotated

import typer

from sendtrail.cli.calling import calling
from sendtrail.cli.options import Json, Limit
from sendtrail.cli.output import plain, print_json, print_listing, print_outcome
from sendtrail.domain.sending.holds import Pause
from sendtrail.operations import caps, dispatch
from sendtrail.operations.dispatch import PauseChange, PauseTarget
from sendtrail.operations.operation import Operation
from sendtrail.operations.paging import all_rows

app = typer.Typer()

Tenant = Annotated[str | None, typer.Option(help="Only this tenant's mail.")]
Journey = Annotated[str | None, typer.Option(metavar="ID", help="Only this journey's mail.")]
Tag = Annotated[str | None, typer.Option(metavar="NAME=VALUE", help="Only mail with this tag.")]


@app.command()
def pause(
    tenant: Tenant = None, journey: Journey = None, tag: Tag = None, as_json: Json = False
) -> None:
    """Hold all mail, or that of a tenant, a journey or a tag. --tenant narrows the other two."""
    _change(dispatch.pause_dispatch, as_json, tenant=tenant, journey=journey, tag=tag)


@app.command()
def resume(
    tenant: Tenant = None, journey: Journey = None, tag: Tag = None, as_json: Json = False
) -> None:
    """End a pause."""
    _change(dispatch.resume_dispatch, as_json, tenant=tenant, journey=journey, tag=tag)


@app.command()
def cap(tenant: str, emails_per_hour: int, as_json: Json = False) -> None:
    """Hold a tenant's mail above so many emails in any 60 minutes."""
    request = caps.SetCap.parse({"tenant": tenant, "emails_per_hour": emails_per_hour})
    with calling() as context:
        print_outcome(caps.set_cap(context, request), as_json=as_json)


@app.command()
def uncap(tenant: str, as_json: Json = False) -> None:
    """End a tenant's cap."""
    request = caps.RemoveCap.parse({"tenant": tenant})
    with calling() as context:
        print_outcome(caps.remove_cap(context, request), as_json=as_json)


@app.command("caps")
def list_caps(limit: Limit = None, as_json: Json = False) -> None:
    """List the caps, and how much of each the last 60 minutes have used."""
    with calling() as context:
        print_listing(
            lambda most: all_rows(caps.list_caps, context, caps.ListCaps.parse({}), most),
            ["tenant", "emails_per_hour", "used"],
            limit=limit,
            as_json=as_json,
            empty="No tenant has a cap.",
        )


def _change(
    operation: Operation[PauseTarget, PauseChange], as_json: bool, **fields: str | None
) -> None:
    with calling() as context:
        done = operation(context, PauseTarget.parse(fields))
        backlog = dispatch.get_backlog(context, dispatch.GetBacklog())
    if as_json:
        print_json(backlog)
    else:
        pauses = describe_pauses(backlog.pauses) or ["Nothing is paused."]
        print(plain(done.summary()), *pauses, sep="\n")


def describe_pauses(pauses: Iterable[Pause]) -> list[str]:
    return [
        plain(f"Paused since {plain(p.since)}: {p.target.describe()}. {p.reason or ''}".strip())
        for p in pauses
    ]
