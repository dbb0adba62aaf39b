from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from sendtrail_cli.connecting import connected
from sendtrail_cli.options import Json, Limit
from sendtrail_cli.output import note, plain, print_json, print_listing, progress

app = typer.Typer(help="Addresses that are not mailed.", no_args_is_help=True)

Addresses = Annotated[list[str], typer.Argument(metavar="ADDRESS...")]


@app.command()
def add(addresses: Addresses, as_json: Json = False) -> None:
    """Suppress addresses, here and at Resend."""
    _change(addresses, suppress=True, as_json=as_json)


@app.command()
def remove(addresses: Addresses, as_json: Json = False) -> None:
    """Mail addresses again, here and at Resend."""
    _change(addresses, suppress=False, as_json=as_json)


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="CSV, or one address to a line.")],
    column: Annotated[str | None, typer.Option(help="The heading of the addresses.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only read and count.")] = False,
    as_json: Json = False,
) -> None:
    """Suppress every address in a file. If any row is in doubt, none is."""
    from sendtrail_sender.address_file import read_addresses

    addresses = read_addresses(file, column)
    if not dry_run:
        _change(addresses, suppress=True, as_json=as_json)
    elif as_json:
        print_json({"addresses": len(addresses)})
    else:
        print(
            f"{len(addresses)} addresses, from {plain(addresses[:1])} to {plain(addresses[-1:])}."
        )


@app.command("list")
def list_(
    address: Annotated[str | None, typer.Argument(help="Only this one.")] = None,
    reason: Annotated[
        Literal["bounce", "complaint", "manual"] | None, typer.Option(help="Only for this reason.")
    ] = None,
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """List the suppressed addresses."""
    from sendtrail_sender.suppressions import list_suppressions

    with connected() as (db, _):
        fetch = partial(list_suppressions, db, address=address, reason=reason)
        columns = ["address", "reason", "since", "email_id"]
        print_listing(fetch, columns, limit=limit, as_json=as_json, empty="None is suppressed.")


def _change(addresses: list[str], *, suppress: bool, as_json: bool) -> None:
    from sendtrail_sender.suppressing import change_suppressions

    with connected() as (db, settings), progress("Writing to Resend", len(addresses)) as advance:
        done = change_suppressions(db, settings, addresses, suppress=suppress, on_written=advance)
    if as_json:
        print_json(asdict(done))
    else:
        verb = "Suppressed" if suppress else "Lifted"
        print(f"{verb} {done.changed}; {done.addresses - done.changed} needed no change here.")
    if done.resend_error:
        unwritten = done.addresses - done.written_to_resend
        note(f"{unwritten} could not be written to Resend. {plain(done.resend_error)}")
        note("Its list is as it was for those. Run this again to finish.")
        raise typer.Exit(1 if settings.can_call_resend else 0)
