from typing import Annotated

import typer

from sendtrail.cli.calling import calling, print_pages
from sendtrail.cli.jobs import run_to_end
from sendtrail.cli.options import DryRun, Json, Limit, Tenant, Until, Yes
from sendtrail.cli.output import confirm, note, print_counts, print_json
from sendtrail.domain.routing.unrouted_events import Reason
from sendtrail.operations import unrouted

app = typer.Typer()

Dead = Annotated[
    bool | None,
    typer.Option("--dead/--no-dead", help="Only bodies that could not be read, or only others."),
]
ForReason = Annotated[Reason | None, typer.Option(help="Only for this reason.")]
Type = Annotated[str | None, typer.Option(help="Only of this type.")]


@app.command("list")
def list_(
    reason: ForReason = None,
    tenant: Tenant = None,
    type: Type = None,
    until: Until = None,
    dead: Dead = None,
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """List the events that have reached no tenant, roughly the newest first."""
    chosen = {"reason": reason, "tenant": tenant, "type": type, "until": until, "dead": dead}
    columns = ["received_at", "event_id", "type", "reason", "obstacle", "tenants", "domains"]
    request, empty = unrouted.ListUnrouted.parse(chosen), "No unrouted event matches."
    with calling() as context:
        print_pages(unrouted.list_unrouted, context, request, columns, limit, as_json, empty)


@app.command()
def dismiss(
    reason: ForReason = None,
    tenant: Tenant = None,
    type: Type = None,
    until: Until = None,
    dead: Dead = None,
    event_id: Annotated[str | None, typer.Option(help="Only this event.")] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """End the warning for events that will never have a tenant. The archive keeps them."""
    chosen = {"reason": reason, "tenant": tenant, "type": type, "until": until, "dead": dead}
    chosen |= {"event_id": event_id}
    dismissed = 0
    with calling() as context:
        count = unrouted.count_unrouted(context, unrouted.CountUnrouted.parse(chosen))
        note(f"{count.events:,} unrouted events match.")
        print_counts(count.by_reason)
        if count.events and not dry_run:
            question = f"Dismiss these {count.events:,}? `replay --unrouted` will leave them out."
            confirm(question, assume_yes=yes)
            request = unrouted.DismissUnrouted.parse(chosen | {"counted_at": count.counted_at})
            job = unrouted.dismiss_unrouted(context, request).job
            dismissed = run_to_end(context, job, "Dismissing").done
    if as_json:
        print_json({"events": count.events, "by_reason": count.by_reason, "dismissed": dismissed})
    elif dismissed:
        print(f"Dismissed {dismissed:,} events. The archive keeps them.")
