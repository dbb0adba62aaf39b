from typing import Annotated, Any, Literal

import typer

from sendtrail.cli.connecting import connected
from sendtrail.cli.options import DryRun, Json, Since, Tenant, Until, Yes
from sendtrail.cli.output import confirm, note, print_counts, print_json, progress
from sendtrail.domain.routing.replay import plan_replay, run_replay
from sendtrail.domain.routing.replay_store import Replay, Selection, count_remaining
from sendtrail.infra.consuming.positions import await_watermark
from sendtrail.infra.database import Database
from sendtrail.infra.invocation import command
from sendtrail.infra.settings import Settings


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
    lists = (types or [], email_ids or [], event_ids or [])
    selection = Selection(tenant, since, until, *lists, unrouted, dead, route, source)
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
    if not await_watermark(db, "archiver", plan.started_at, 3):
        note("The archiver is stopped or behind, so the newest events may be left out.")
    if sent_before := plan.sent:
        note(f"Going on with {plan.id}, which has sent {sent_before}. --restart sends all again.")
    counts = {kind or "unreadable": count for kind, count in count_remaining(db, plan).items()}
    total = sum(counts.values())
    note(f"{total} events to replay.")
    print_counts(counts)
    if sending := not dry_run and bool(total or sent_before):
        confirm("Send them?", assume_yes=assume_yes)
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
