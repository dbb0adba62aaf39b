from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Annotated

import typer

from sendtrail.cli.calling import calling
from sendtrail.cli.options import Json, Limit
from sendtrail.cli.output import note, plain, print_json, print_listing
from sendtrail.errors import SendtrailError
from sendtrail.infra.environment import load_settings
from sendtrail.infra.settings import WEBHOOK_SECRET
from sendtrail.operations import webhook
from sendtrail.operations.caller import Context
from sendtrail.operations.paging import PageRequest, all_rows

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
    request = webhook.SyncWebhook.parse({"url": url, "webhook_id": webhook_id})
    with _calling_if_installed() as context:
        if context:
            operation = webhook.plan_webhook_sync if dry_run else webhook.sync_webhook
            synced = operation(context, request)
        else:
            synced = webhook.sync(load_settings(), request, dry_run=dry_run)
    if as_json:
        print_json(synced)
        return
    note(plain(synced.summary()))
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
    with _calling_if_installed() as context:
        if context:
            rows = list(all_rows(webhook.list_webhooks, context, PageRequest.parse({})))
        else:
            rows = webhook.read_webhooks(load_settings())
    columns = ["id", "status", "created_at", "endpoint", "ours"]
    empty = "The account has no webhook."
    print_listing(lambda most: rows[:most], columns, limit=limit, as_json=as_json, empty=empty)


@contextmanager
def _calling_if_installed() -> Iterator[Context | None]:
    """The first webhook is made before there is a database."""
    with ExitStack() as stack:
        try:
            context = stack.enter_context(calling())
        except SendtrailError:
            context = None
        yield context
