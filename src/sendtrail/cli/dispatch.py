from dataclasses import asdict
from typing import Annotated

import typer

from sendtrail.cli.connecting import connected
from sendtrail.cli.options import Json
from sendtrail.cli.output import note, plain, print_json
from sendtrail.domain.journeys.store import stored_journeys
from sendtrail.domain.sending import holds
from sendtrail.domain.sending.backlog import read_backlog
from sendtrail.domain.sending.holds import Scope
from sendtrail.domain.sending.log import Filter, list_messages
from sendtrail.domain.tenants import store as tenants
from sendtrail.errors import SendtrailError
from sendtrail.infra.database import Database

app = typer.Typer()

Tenant = Annotated[str | None, typer.Option(help="Only this tenant's mail.")]
Journey = Annotated[str | None, typer.Option(metavar="ID", help="Only this journey's mail.")]


@app.command()
def pause(tenant: Tenant = None, journey: Journey = None, as_json: Json = False) -> None:
    """Hold all mail, or a tenant's, or a journey's."""
    with connected() as (db, _):
        if journey is not None and not stored_journeys(db, journey):
            raise SendtrailError(f"There is no journey with the id {journey!r}.")
        if tenant and not (
            tenants.find(db, [tenant]) or list(list_messages(db, 1, Filter(tenant=tenant)))
        ):
            note(f"No tenant or message has the name {tenant!r} so far. Check its spelling.")
        holds.pause(db, *_scope(tenant, journey))
        _report(db, as_json=as_json)


@app.command()
def resume(tenant: Tenant = None, journey: Journey = None, as_json: Json = False) -> None:
    """End a pause."""
    with connected() as (db, _):
        was_paused = holds.resume(db, *_scope(tenant, journey))
        _report(db, as_json=as_json)
    if not was_paused:
        raise SendtrailError("There was no such pause.")


def _scope(tenant: str | None, journey: str | None) -> tuple["Scope", str]:
    match tenant, journey:
        case None, None:
            return "all", ""
        case str(name), None if name:
            return "tenant", name
        case None, str(name):
            return "journey", name
    raise SendtrailError("Name a tenant or a journey, but not both.")


def _report(db: "Database", *, as_json: bool) -> None:

    backlog = read_backlog(db)
    if as_json:
        print_json(asdict(backlog))
    else:
        print(*describe_pauses(backlog.pauses) or ["Nothing is paused."], sep="\n")


def describe_pauses(pauses: list[dict[str, str]]) -> list[str]:
    return [
        plain(f"Paused since {plain(pause['since'])}: {pause['scope']} {pause['name']}".strip())
        for pause in pauses
    ]
