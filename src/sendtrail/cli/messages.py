from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Annotated, Literal

import typer

from sendtrail.cli.connecting import connected
from sendtrail.cli.options import DryRun, Json, Limit, Tenant, Yes, time_option
from sendtrail.cli.output import (
    confirm,
    note,
    print_columns,
    print_email,
    print_json,
    print_listing,
    print_table,
)
from sendtrail.domain.sending import log
from sendtrail.domain.sending.log import Filter, find_message, list_messages
from sendtrail.domain.sending.states import State
from sendtrail.errors import SendtrailError

app = typer.Typer()

Ids = Annotated[list[str] | None, typer.Argument(help="Without any, all that the filters match.")]
Journey = Annotated[str | None, typer.Option(metavar="ID", help="Only this journey's.")]
To = Annotated[str | None, typer.Option(help="Only to this address.")]
Since = Annotated[datetime | None, time_option("Requested at or after")]
Until = Annotated[datetime | None, time_option("Requested before")]


@app.command("list")
def list_(
    state: Annotated[State | None, typer.Option(help="Only in this state.")] = None,
    tenant: Tenant = None,
    journey: Journey = None,
    to: To = None,
    key: Annotated[str | None, typer.Option(help="Only with this idempotency key.")] = None,
    mode: Annotated[Literal["live", "test"] | None, typer.Option(help="Only this mode's.")] = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """List messages, newest first."""
    chosen = Filter(None, state, tenant, journey, to, key, mode, since, until)
    columns = ["created_at", "id", "state", "journey_id", "tenant", "recipient", "reason"]
    with connected() as (db, _):
        fetch = partial(list_messages, db, chosen=chosen)
        print_listing(fetch, columns, limit=limit, as_json=as_json, empty="No message matches.")


@app.command()
def show(message_id: Annotated[str, typer.Argument(metavar="ID")], as_json: Json = False) -> None:
    """Show a message, its events, and its contents while they are kept."""
    with connected() as (db, _):
        if not (message := find_message(db, message_id)):
            raise SendtrailError(f"There is no message {message_id!r}.")
    if as_json:
        print_json(message)
        return
    events, email = message.pop("events"), message.pop("email")
    print_columns([(name.replace("_", " "), value) for name, value in message.items()])
    if events:
        print()
        print_table(events, ["created_at", "type", "event_id"])
    if email:
        print()
        print_email(email)


@app.command()
def cancel(
    ids: Ids = None,
    state: Annotated[Literal["queued", "held"] | None, typer.Option(help="Only these.")] = None,
    tenant: Tenant = None,
    journey: Journey = None,
    to: To = None,
    since: Since = None,
    until: Until = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """End queued or held messages, so that they are never sent."""
    chosen = log.Filter(ids, state, tenant, journey, to, since=since, until=until)
    with connected() as (db, _):
        act = partial(log.cancel, db, chosen)
        _settle(act, chosen, "queued or held", "Cancel them?", dry_run, yes, as_json)


@app.command()
def resolve(
    resolution: Annotated[
        Literal["sent", "failed", "resend"],
        typer.Option("--as", help="What became of them. `resend` risks a second email."),
    ],
    ids: Ids = None,
    tenant: Tenant = None,
    journey: Journey = None,
    to: To = None,
    since: Since = None,
    until: Until = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Settle messages of which it is unknown whether they were sent."""
    chosen = log.Filter(ids, None, tenant, journey, to, since=since, until=until)
    with connected() as (db, _):
        act = partial(log.resolve, db, chosen, resolution)
        _settle(act, chosen, "unknown", f"Resolve them as {resolution}?", dry_run, yes, as_json)
        if resolution == "resend" and (refusal := log.why_not_resent(db, chosen)):
            raise SendtrailError(refusal)


def _settle(
    act: Callable[..., int],
    chosen: "Filter",
    state: str,
    question: str,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Messages that are named need no question, but all of them must be in the state."""
    matching, changed = act(dry_run=True), 0
    note(f"{matching} messages are {state}.")
    if matching and not dry_run:
        confirm(question, assume_yes=yes or bool(chosen.ids))
        changed = act()
    if as_json:
        print_json({"matching": matching, "changed": changed})
    elif changed:
        print(f"Changed {changed}.")
    if chosen.ids and (left_out := len(set(chosen.ids)) - matching):
        raise SendtrailError(f"{left_out} of those are not {state}. `messages show` says more.")
