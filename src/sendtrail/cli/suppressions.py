from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from sendtrail.cli.calling import calling, print_pages
from sendtrail.cli.jobs import run_to_end
from sendtrail.cli.options import Json, Limit
from sendtrail.cli.output import note, plain, print_json
from sendtrail.domain.suppressions.address_file import read_addresses
from sendtrail.domain.suppressions.address_set import AddressSet
from sendtrail.errors import SendtrailError
from sendtrail.infra.encoding import as_dict
from sendtrail.operations import jobs, suppressions
from sendtrail.operations.caller import Context
from sendtrail.operations.suppressions import Reason, SuppressionsChanged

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
            _import(addresses, as_json=as_json, **more)
        elif as_json:
            print_json({"addresses": len(addresses)} | more)
        else:
            first, last = map(plain, addresses.ends())
            print(f"{len(addresses)} addresses, from {first} to {last}.")


@app.command("list")
def list_(
    address: Annotated[str | None, typer.Argument(help="An address, its start or domain.")] = None,
    reason: Annotated[Reason | None, typer.Option(help="Only for this reason.")] = None,
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """List the suppressed addresses."""
    request = suppressions.ListSuppressions.parse({"search": address, "reason": reason})
    columns = ["address", "reason", "since", "email_id"]
    empty = "No suppression matches." if address or reason else "None is suppressed."
    with calling() as context:
        print_pages(
            suppressions.list_suppressions, context, request, columns, limit, as_json, empty
        )


def _change_typed(given: list[str], *, suppress: bool, as_json: bool) -> None:
    request = suppressions.ChangeSuppressions.parse({"addresses": given, "suppress": suppress})
    with calling() as context:
        _report(context, suppressions.change_suppressions(context, request), as_json=as_json)


def _import(addresses: AddressSet, *, as_json: bool, **more: int) -> None:
    with calling() as context:
        request = suppressions.ImportAddressSet(addresses=addresses)
        job = suppressions.import_address_set(context, request).job
        try:
            job = run_to_end(context, job, "Importing")
        except SendtrailError:
            job = jobs.get_job(context, jobs.JobId(id=job.id))
            if not job.error or "written_to_resend" not in job.result:
                raise
        counts = job.result["changed"], job.result["written_to_resend"]
        done = SuppressionsChanged(len(addresses), *counts, job.error, suppressed=True)
        going_on = f"The reconciler service goes on with the job {job.id}."
        _report(
            context, done, going_on if job.state == "running" else None, as_json=as_json, **more
        )


def _report(
    context: Context,
    done: SuppressionsChanged,
    advice: str | None = None,
    *,
    as_json: bool,
    **more: int,
) -> None:
    if as_json:
        print_json(as_dict(done) | more)
    if done.resend_error:
        note(f"{plain(done.summary())}\n{advice or 'Run this again to finish.'}")
        raise typer.Exit(1 if context.settings.can_call_resend else 0)
    if not as_json:
        print(plain(done.summary()))
