import sys
from dataclasses import asdict
from itertools import islice
from typing import Annotated, Any

import typer

from sendtrail_cli.options import Json
from sendtrail_cli.output import note, plain, print_json, progress


def simulate(
    emails: Annotated[int, typer.Option(min=1, help="How many emails.")] = 100,
    tenants: Annotated[int, typer.Option(min=1, max=100_000, help="Over how many tenants.")] = 3,
    lose: Annotated[int, typer.Option(min=0, help="How many of them get no outcome.")] = 0,
    repeat: Annotated[float, typer.Option(min=0, max=1, help="Share of events sent twice.")] = 0.1,
    rate: Annotated[float | None, typer.Option(min=0.01, help="Emails a second, at most.")] = None,
    trickle: Annotated[
        bool, typer.Option("--trickle", help="Play on until stopped, slowly, losing one outcome.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Post signed sample traffic to a sandbox."""
    from sendtrail.environment import load_settings
    from sendtrail_sandbox import simulation

    if trickle:
        plan = simulation.Plan(None, tenants, lose or 1, repeat, rate or 0.5)
    else:
        plan = simulation.Plan(emails, tenants, lose, repeat, rate)
    with progress("Emails", plan.emails) as advance:
        played = simulation.simulate(load_settings(), plan, advance)
    if as_json:
        print_json(asdict(played))
    else:
        print(
            f"Posted {played.events} events of {played.emails} emails, {played.repeats} of them "
            f"twice. Emails left without an outcome: {played.lost_outcomes}."
        )


def tail(
    tenant: Annotated[
        str | None, typer.Argument(help="Without one: every tenant, unrouted and dead.")
    ] = None,
    unrouted: Annotated[bool, typer.Option("--unrouted", help="The unrouted topic.")] = False,
    dead: Annotated[bool, typer.Option("--dead", help="The dead topic.")] = False,
    route: Annotated[str | None, typer.Option(help="A named route's topic.")] = None,
    from_start: Annotated[
        bool, typer.Option("--from-start", help="Begin with what the topics already hold.")
    ] = False,
    stored: Annotated[
        bool, typer.Option("--stored", help="Print what the topics hold, and exit.")
    ] = False,
    limit: Annotated[int | None, typer.Option(min=1, help="Exit after this many.")] = None,
    as_json: Json = False,
) -> None:
    """Watch routed events live."""
    from sendtrail.environment import load_settings
    from sendtrail.topics import Topics
    from sendtrail_ops.tail import Tail

    settings = load_settings()
    topics = Topics(settings)
    choices = {topics.unrouted: unrouted, topics.dead: dead}
    if tenant:
        choices[topics.of_tenant(tenant)] = True
    if route:
        choices[topics.of_route(route)] = True
    chosen = [topic for topic, is_chosen in choices.items() if is_chosen]

    def wanted(topic: str) -> bool:
        if chosen:
            return topic in chosen
        return topic in choices or topic.startswith(topics.tenant_prefix)

    watch = Tail(settings, wanted)
    records = watch.stored() if stored else watch.live(from_start=from_start, on_news=note)
    show = print_json if as_json else _print_record
    for record in islice(records, limit):
        show(record)
        sys.stdout.flush()


def _print_record(record: dict[str, Any]) -> None:
    whose = f"({record['reason']})" if record["reason"] else record["tenant"]
    print(
        f"{plain(record.get('received_at')):20}  {plain(record['event_id'])}  "
        f"{plain(record.get('type')):22}  {plain(whose):12}  {plain(record.get('recipients'))}"
        + ("  (replay)" if record.get("replay_id") else "")
    )
