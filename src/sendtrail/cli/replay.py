from typing import Annotated, Literal

import typer

from sendtrail.cli.calling import calling
from sendtrail.cli.jobs import run_to_end
from sendtrail.cli.options import DryRun, Json, Since, Tenant, Until, Yes
from sendtrail.cli.output import confirm, note, print_counts, print_json
from sendtrail.infra.invocation import command
from sendtrail.operations import replays
from sendtrail.operations.caller import Context
from sendtrail.operations.replays import StartedReplay

_ARCHIVER_BEHIND = "The archiver is stopped or behind, so the newest events may be left out."


def replay(
    tenant: Tenant = None,
    since: Since = None,
    until: Until = None,
    types: Annotated[list[str] | None, typer.Option("--type", help="Repeatable.")] = None,
    email_ids: Annotated[list[str] | None, typer.Option("--email-id", help="Repeatable.")] = None,
    event_ids: Annotated[list[str] | None, typer.Option("--event-id", help="Repeatable.")] = None,
    source: Annotated[
        Literal["webhook", "fetched", "backfill"] | None,
        typer.Option(help="Only events that came in this way."),
    ] = None,
    unrouted: Annotated[
        bool, typer.Option("--unrouted", help="Only events that have reached no tenant.")
    ] = False,
    dead: Annotated[
        bool, typer.Option("--dead", help="Only bodies that could not be read.")
    ] = False,
    route: Annotated[str | None, typer.Option(help="Send only to this named route.")] = None,
    rate: Annotated[float | None, typer.Option(min=0.1, help="Events a second, at most.")] = None,
    resume: Annotated[
        str | None, typer.Option(metavar="ID", help="Go on with an interrupted replay.")
    ] = None,
    restart: Annotated[
        bool, typer.Option("--restart", help="Do not go on with an interrupted one.")
    ] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Send archived events through the router again, oldest first."""
    chosen = {
        "tenant": tenant,
        "since": since,
        "until": until,
        "source": source,
        "route": route,
        "types": types,
        "email_ids": email_ids,
        "event_ids": event_ids,
        "unrouted": unrouted,
        "dead": dead,
        "resume": resume,
        "restart": restart,
    }
    replay_id, sent = None, 0
    with calling() as context:
        count = replays.count_replay(context, replays.ChooseReplay.parse(chosen))
        if count.archiver_behind:
            note(_ARCHIVER_BEHIND)
        if count.sent:
            note(
                f"Going on with {count.replay_id}, which has sent {count.sent}. "
                "--restart sends all again."
            )
        note(f"{count.events} events to replay.")
        print_counts(count.by_type)
        if count.routable < count.judged:
            which = "these" if count.judged == count.events else f"the oldest {count.judged:,}"
            note(f"Of {which}, {count.routable:,} would reach a tenant today.")
        if not dry_run and (count.events or count.replay_id):
            confirm(f"Send these {count.events:,} events?", assume_yes=yes)
            asked = chosen | {"rate": rate, "counted_at": count.counted_at}
            started = replays.start_replay(context, replays.StartReplay.parse(asked))
            replay_id, sent = started.replay_id, _run(context, started)
    if as_json:
        counted = {"events": count.events, "by_type": count.by_type}
        print_json({"replay_id": replay_id, **counted, "sent": sent})
    elif replay_id:
        print(f"Handed {sent} events to the router as {replay_id}.")


def follow(context: Context, started: StartedReplay) -> None:
    """Run a replay that another operation has started."""
    note(f"{started.events} events to replay.")
    _run(context, started)


def _run(context: Context, started: StartedReplay) -> int:
    again = command("replay", "--resume", started.replay_id, data_dir=context.settings.data_dir)
    note(f"If this is interrupted, go on with:\n  {again}")
    return run_to_end(context, started.job, "Replaying").done - started.sent
