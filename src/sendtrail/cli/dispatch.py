from collections.abc import Iterable
from typing import Annotated

import typer

from sendtrail.cli.calling import calling
from sendtrail.cli.options import Json
from sendtrail.cli.output import plain, print_json
from sendtrail.domain.sending.holds import Pause
from sendtrail.operations import dispatch
from sendtrail.operations.dispatch import PauseChange, PauseTarget
from sendtrail.operations.operation import Operation

app = typer.Typer()

Tenant = Annotated[str | None, typer.Option(help="Only this tenant's mail.")]
Journey = Annotated[str | None, typer.Option(metavar="ID", help="Only this journey's mail.")]


@app.command()
def pause(tenant: Tenant = None, journey: Journey = None, as_json: Json = False) -> None:
    """Hold all mail, or a tenant's, or a journey's."""
    _change(dispatch.pause_dispatch, tenant, journey, as_json)


@app.command()
def resume(tenant: Tenant = None, journey: Journey = None, as_json: Json = False) -> None:
    """End a pause."""
    _change(dispatch.resume_dispatch, tenant, journey, as_json)


def _change(
    operation: Operation[PauseTarget, PauseChange],
    tenant: str | None,
    journey: str | None,
    as_json: bool,
) -> None:
    with calling() as context:
        done = operation(context, PauseTarget.parse({"tenant": tenant, "journey": journey}))
        backlog = dispatch.get_backlog(context, dispatch.GetBacklog())
    if as_json:
        print_json(backlog)
    else:
        pauses = describe_pauses(backlog.pauses) or ["Nothing is paused."]
        print(plain(done.summary()), *pauses, sep="\n")


def describe_pauses(pauses: Iterable[Pause]) -> list[str]:
    return [plain(f"Paused since {plain(p.since)}: {p.scope} {p.name}".strip()) for p in pauses]
