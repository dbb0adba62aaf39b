import sys
from typing import Annotated

import typer

from sendtrail.errors import SendtrailError
from sendtrail.invocation import command
from sendtrail_cli.connecting import connected
from sendtrail_cli.options import Json, Since, Tenant, Until
from sendtrail_cli.output import note, plain, print_json, progress


def replay(
    tenant: Tenant = None,
    since: Since = None,
    until: Until = None,
    types: Annotated[list[str] | None, typer.Option("--type", help="Repeatable.")] = None,
    email_ids: Annotated[list[str] | None, typer.Option("--email-id", help="Repeatable.")] = None,
    event_ids: Annotated[list[str] | None, typer.Option("--event-id", help="Repeatable.")] = None,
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
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    as_json: Json = False,
) -> None:
    """Send archived events through the router again, oldest first."""
    from sendtrail_ops.replay import archive_has_caught_up, plan_replay, run_replay
    from sendtrail_ops.replay_store import Selection, count_remaining

    lists = (types or [], email_ids or [], event_ids or [])
    selection = Selection(tenant, since, until, *lists, unrouted, dead, route)
    with connected() as (db, settings):
        plan = plan_replay(db, selection, resume)
        if not archive_has_caught_up(db, plan):
            note("The archiver is stopped or behind, so the newest events may be left out.")
        counts = {kind or "unreadable": n for kind, n in count_remaining(db, plan).items()}
        total, sent_before = sum(counts.values()), plan.sent
        note(
            f"{total} events to replay"
            + (f", after {sent_before} already sent." if sent_before else ".")
        )
        for kind, count in counts.items():
            note(f"  {count:>9}  {plain(kind)}")
        sending = not dry_run and bool(total or sent_before)
        if sending:
            _confirm(assume_yes=yes)
            again = command("replay", "--resume", plan.id, data_dir=settings.data_dir)
            note(f"If this is interrupted, go on with:\n  {again}")
            with progress("Replaying", total) as advance:
                run_replay(db, settings, plan, rate=rate, on_sent=advance)
    sent = plan.sent - sent_before
    if as_json:
        replay_id = plan.id if sending else None
        print_json({"replay_id": replay_id, "events": total, "by_type": counts, "sent": sent})
    elif sending:
        print(f"Handed {sent} events to the router as {plan.id}.")


def _confirm(*, assume_yes: bool) -> None:
    if assume_yes:
        return
    if not sys.stdin.isatty():
        raise SendtrailError("There is no terminal to ask at. Add --yes to send them.")
    typer.confirm("Send them?", abort=True, err=True)
