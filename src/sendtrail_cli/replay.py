import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sendtrail.errors import SendtrailError
from sendtrail.invocation import command
from sendtrail_cli.connecting import connected
from sendtrail_cli.options import Json, Since, Tenant, Until
from sendtrail_cli.output import note, plain, print_json, progress

if TYPE_CHECKING:
    from sendtrail.database import Database
    from sendtrail.settings import Settings
    from sendtrail_ops.replay_store import Replay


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
    restart: Annotated[
        bool, typer.Option("--restart", help="Do not go on with an interrupted one.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    as_json: Json = False,
) -> None:
    """Send archived events through the router again, oldest first."""
    from sendtrail_ops.replay import plan_replay
    from sendtrail_ops.replay_store import Selection

    lists = (types or [], email_ids or [], event_ids or [])
    selection = Selection(tenant, since, until, *lists, unrouted, dead, route)
    with connected() as (db, settings):
        plan = plan_replay(db, selection, resume=resume, restart=restart)
        result = carry_out(db, settings, plan, rate=rate, dry_run=dry_run, assume_yes=yes)
    if as_json:
        print_json(result)
    elif result["replay_id"]:
        print(f"Handed {result['sent']} events to the router as {plan.id}.")


def carry_out(
    db: "Database",
    settings: "Settings",
    plan: "Replay",
    *,
    rate: float | None = None,
    dry_run: bool = False,
    assume_yes: bool,
) -> dict[str, Any]:
    """Say what the replay would send, ask, and send it."""
    from sendtrail_ops.replay import archive_has_caught_up, run_replay
    from sendtrail_ops.replay_store import count_remaining

    if not archive_has_caught_up(db, plan):
        note("The archiver is stopped or behind, so the newest events may be left out.")
    if sent_before := plan.sent:
        note(f"Going on with {plan.id}, which has sent {sent_before}. --restart sends all again.")
    counts = {kind or "unreadable": count for kind, count in count_remaining(db, plan).items()}
    total = sum(counts.values())
    note(f"{total} events to replay.")
    for kind, count in counts.items():
        note(f"  {count:>9}  {plain(kind)}")
    if sending := not dry_run and bool(total or sent_before):
        _confirm(assume_yes=assume_yes)
        again = command("replay", "--resume", plan.id, data_dir=settings.data_dir)
        note(f"If this is interrupted, go on with:\n  {again}")
        with progress("Replaying", total) as advance:
            run_replay(db, settings, plan, rate=rate, on_sent=advance)
    replay_id = plan.id if sending else None
    return {
        "replay_id": replay_id,
        "events": total,
        "by_type": counts,
        "sent": plan.sent - sent_before,
    }


def _confirm(*, assume_yes: bool) -> None:
    if assume_yes:
        return
    if not sys.stdin.isatty():
        raise SendtrailError("There is no terminal to ask at. Add --yes to send them.")
    typer.confirm("Send them?", abort=True, err=True)
