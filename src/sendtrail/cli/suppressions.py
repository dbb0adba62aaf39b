from contextlib import closing
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from sendtrail.cli.connecting import connected
from sendtrail.cli.options import Json, Limit
from sendtrail.cli.output import note, plain, print_json, print_listing, progress
from sendtrail.domain.suppressions.address_file import read_addresses
from sendtrail.domain.suppressions.address_set import AddressSet
from sendtrail.domain.suppressions.store import list_suppressions
from sendtrail.domain.suppressions.suppressing import change_suppressions, typed_addresses

app = typer.Typer()

Addresses = Annotated[list[str], typer.Argument(metavar="ADDRESS...")]


@app.command()
def add(addresses: Addresses, as_json: Json = False) -> None:
    """Suppress addresses, here and at Resend."""
    _change_typed(addresses, suppress=True, as_json=as_json)


@app.command()
def remove(addresses: Addresses, as_json: Json = False) -> None:
    """Mail addresses again, here and at Resend."""
    _change_typed(addresses, suppress=False, as_json=as_json)


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="CSV, or one address to a line.")],
    column: Annotated[str | None, typer.Option(help="The heading of the addresses.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only read and count.")] = False,
    skip_invalid: Annotated[
        bool, typer.Option("--skip-invalid", help="List the rows in doubt, and import the rest.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Suppress every address in a file. If any row is in doubt, none is."""
    skipped = 0

    def skip(fault: str) -> None:
        nonlocal skipped
        skipped += 1
        note(f"Skipped {plain(fault)}")

    def note_title(title: str) -> None:
        note(f"Taken as a title or heading: {plain(title)}")

    found = read_addresses(file, column, skip if skip_invalid else None, note_title)
    with closing(AddressSet(found)) as addresses:
        if skipped:
            note(f"Skipped {skipped} in all.")
        more = {"skipped": skipped} if skip_invalid else {}
        if not dry_run:
            _change(addresses, suppress=True, as_json=as_json, **more)
        elif as_json:
            print_json({"addresses": len(addresses)} | more)
        else:
            first, last = map(plain, addresses.ends())
            print(f"{len(addresses)} addresses, from {first} to {last}.")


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
    with connected() as (db, _):
        fetch = partial(list_suppressions, db, address=address, reason=reason)
        columns = ["address", "reason", "since", "email_id"]
        print_listing(fetch, columns, limit=limit, as_json=as_json, empty="None is suppressed.")


def _change_typed(given: list[str], *, suppress: bool, as_json: bool) -> None:

    with closing(typed_addresses(given, suppress=suppress)) as addresses:
        _change(addresses, suppress=suppress, as_json=as_json)


def _change(addresses: "AddressSet", *, suppress: bool, as_json: bool, **more: int) -> None:

    with connected() as (db, settings):
        done = change_suppressions(db, settings, addresses, suppress=suppress, progress=progress)
    if as_json:
        print_json(asdict(done) | more)
    else:
        verb = "Suppressed" if suppress else "Lifted"
        print(f"{verb} {done.changed}; {done.addresses - done.changed} needed no change here.")
    if done.resend_error:
        unwritten = done.addresses - done.written_to_resend
        note(f"{unwritten} could not be written to Resend. {plain(done.resend_error)}")
        note("Its list is as it was for those. Run this again to finish.")
        raise typer.Exit(1 if settings.can_call_resend else 0)
