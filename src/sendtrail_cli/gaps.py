from functools import partial
from typing import Annotated, Literal

import typer

from sendtrail_cli.connecting import connected
from sendtrail_cli.options import Json, Limit, Tenant
from sendtrail_cli.output import note, plain, print_listing

app = typer.Typer(help="Emails whose events are missing.", no_args_is_help=True)


@app.command("list")
def list_(
    tenant: Tenant = None,
    kind: Annotated[
        Literal["no_outcome", "no_sent", "delayed"] | None, typer.Option(help="Only this kind.")
    ] = None,
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """List the open gaps, oldest first."""
    from sendtrail.consuming.positions import is_stale, read_watermark
    from sendtrail_gap_monitor.store import list_gaps

    with connected() as (db, _):
        fetch = partial(list_gaps, db, tenant=tenant, kind=kind)
        columns = ["since", "kind", "tenant", "email_id", "recipient"]
        print_listing(fetch, columns, limit=limit, as_json=as_json, empty="No open gap matches.")
        watermark = read_watermark(db, "gap-monitor")
    if is_stale(watermark):
        reached = f"only up to {plain(watermark)}" if watermark else "nothing yet"
        note(f"The gap monitor is stopped or behind: it has judged {reached}.")
