from typing import Annotated

import typer

from sendtrail.cli.options import Json
from sendtrail.cli.output import note, print_json, progress
from sendtrail.cli.sandbox import Delay, Drop, Reorder, Repeat, given_options
from sendtrail.infra.environment import load_settings
from sendtrail.sandbox import simulation


def simulate(
    emails: Annotated[int, typer.Option(min=1, help="How many emails.")] = 100,
    tenants: Annotated[int, typer.Option(min=1, max=100_000, help="Over how many tenants.")] = 3,
    lose: Annotated[int, typer.Option(min=0, help="How many of them never get an outcome.")] = 0,
    drop: Drop = None,
    repeat: Repeat = 0.1,
    delay: Delay = None,
    reorder: Reorder = None,
    rate: Annotated[float | None, typer.Option(min=0.01, help="Emails a second, at most.")] = None,
    as_json: Json = False,
) -> None:
    """Have a sandbox's stand-in play sample traffic."""
    switches = given_options(drop=drop, repeat=repeat, delay=delay, reorder=reorder)
    with progress("Emails", emails) as advance:
        plan = simulation.Plan(emails, tenants, lose, rate, switches)
        played = simulation.simulate(load_settings(), plan, advance)
    if as_json:
        print_json(played)
    else:
        print(
            "Played {events} events of {emails} emails: {repeats} twice, {dropped} dropped. "
            "Emails left without an outcome: {lost_outcomes}.".format_map(played)
        )
    if played["retrying"]:
        note(f"The gateway did not take {played['retrying']}. The stand-in will try them again.")
        raise typer.Exit(1)
