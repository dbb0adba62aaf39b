from dataclasses import replace
from datetime import datetime
from typing import Annotated

import typer

from sendtrail.cli.calling import calling
from sendtrail.cli.jobs import run_to_end
from sendtrail.cli.options import DryRun, Json, Yes, time_option
from sendtrail.cli.output import confirm, note, plain, print_json
from sendtrail.operations import merging


def merge(
    name: Annotated[str, typer.Argument(metavar="FROM", help="The tenant that gives them up.")],
    into: Annotated[str, typer.Argument(metavar="INTO", help="The tenant that gets them.")],
    as_of: Annotated[datetime | None, time_option("After a restore, when it was merged")] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Give a tenant's past and future events to another, each once."""
    request = merging.MergeTenant.parse({"name": name, "into": into, "as_of": as_of})
    with calling() as context:
        count = merging.count_merge(context, request)
        note(plain(f"{name} has {count.events:,} events in the archive."))
        if not dry_run:
            question = f"Give them, and all its later ones, to {into}? This cannot be undone."
            confirm(plain(question), assume_yes=yes)
            job = merging.merge_tenant(context, request).job
            count = replace(count, events=run_to_end(context, job, "Merging").done)
    if as_json:
        print_json({"name": name, "into": into, "events": count.events, "merged": not dry_run})
    elif not dry_run:
        print(plain(f"Merged {name} into {into}, and moved {count.events:,} past events."))
