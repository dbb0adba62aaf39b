from dataclasses import asdict
from typing import Annotated

import typer

from sendtrail.cli.options import Json, Limit
from sendtrail.cli.output import note, plain, print_json, print_listing
from sendtrail.domain.recovery.subscription import connect_to_resend, our_webhook, sync_webhook
from sendtrail.infra.environment import load_settings
from sendtrail.infra.settings import WEBHOOK_SECRET
from sendtrail.resend.webhooks import list_webhooks

app = typer.Typer()


@app.command()
def sync(
    url: Annotated[str, typer.Argument(help="The gateway's public address.")],
    webhook_id: Annotated[
        str | None, typer.Option("--id", help="Take over this webhook, though it is not ours.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what it would do.")] = False,
    as_json: Json = False,
) -> None:
    """Create or mend the webhook. A secret that we do not hold yet is printed as a setting."""
    synced = sync_webhook(load_settings(), url, webhook_id, dry_run=dry_run)
    if as_json:
        print_json(asdict(synced) | {"dry_run": dry_run})
        return
    headlines = {
        "create": "Would create a webhook" if dry_run else f"Created webhook {synced.id}",
        "update": f"{'Would update' if dry_run else 'Updated'} webhook {synced.id}",
        "none": f"Nothing to change in webhook {synced.id}",
    }
    note(plain(f"{headlines[synced.action]}, for {synced.endpoint}"))
    if synced.former_endpoint:
        note(f"  in place of {plain(synced.former_endpoint)}")
    if synced.enables:
        note("  enabled again")
    if synced.subscribes_to:
        note(f"  subscribed to {plain(synced.subscribes_to)}")
    if synced.signing_secret:
        note("Give its secret to the gateway and the reconciler:")
        print(f"{WEBHOOK_SECRET}={plain(synced.signing_secret)}")


@app.command("list")
def list_(limit: Limit = None, as_json: Json = False) -> None:
    """List the account's webhooks, and say which is ours."""
    settings = load_settings()
    with connect_to_resend(settings) as resend:
        ours, webhooks = our_webhook(resend, settings), list_webhooks(resend)
    columns = ["id", "status", "created_at", "endpoint"]
    rows = [
        {name: getattr(webhook, name) for name in columns}
        | {"events": webhook.events, "ours": bool(ours and ours.id == webhook.id)}
        for webhook in webhooks
    ]
    empty = "The account has no webhook."
    print_listing(lambda n: rows[:n], [*columns, "ours"], limit=limit, as_json=as_json, empty=empty)
