from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from typing import Annotated, Any, Literal

import typer

from sendtrail.cli.calling import calling, print_pages
from sendtrail.cli.options import DryRun, Json, Limit, Tenant, Yes, time_option
from sendtrail.cli.output import (
    confirm,
    note,
    print_columns,
    print_email,
    print_json,
    print_outcome,
    print_table,
)
from sendtrail.domain.sending.states import State
from sendtrail.errors import SendtrailError
from sendtrail.infra.encoding import as_dict
from sendtrail.operations import messages
from sendtrail.operations.caller import Context
from sendtrail.operations.messages import MessagesCanceled, MessagesResolved

app = typer.Typer()

Ids = Annotated[list[str] | None, typer.Argument(help="Without any, all that the filters match.")]
Journey = Annotated[str | None, typer.Option(metavar="ID", help="Only this journey's.")]
To = Annotated[str | None, typer.Option(help="Only to this address.")]
Key = Annotated[str | None, typer.Option("--key", help="Only with this idempotency key.")]
Since = Annotated[datetime | None, time_option("Requested at or after")]
Until = Annotated[datetime | None, time_option("Requested before")]


@app.command("list")
def list_(
    state: Annotated[State | None, typer.Option(help="Only in this state.")] = None,
    tenant: Tenant = None,
    journey: Journey = None,
    to: To = None,
    idempotency_key: Key = None,
    mode: Annotated[Literal["live", "test"] | None, typer.Option(help="Only this mode's.")] = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """List messages, newest first."""
    filters = _filters(None, tenant, journey, to, idempotency_key, since, until)
    request = messages.ListMessages.parse(filters | {"state": state, "mode": mode})
    columns = [
        "created_at",
        "id",
        "state",
        "journey_id",
        "tenant",
        "recipient",
        "reason",
        "outcome",
    ]
    with calling() as context:
        empty = "No message matches."
        print_pages(messages.list_messages, context, request, columns, limit, as_json, empty)


@app.command()
def show(message_id: Annotated[str, typer.Argument(metavar="ID")], as_json: Json = False) -> None:
    """Show a message, its events, and its contents while they are kept."""
    with calling() as context:
        message = messages.get_message(context, messages.MessageId.parse({"id": message_id}))
    if as_json:
        print_json(message)
        return
    shown = as_dict(message) | {"bounce": message.bounce and as_dict(message.bounce)}
    print_columns(
        [(n.replace("_", " "), v) for n, v in shown.items() if n not in ("events", "email")]
    )
    if message.events:
        print()
        print_table(message.events, ["created_at", "type", "event_id"])
    if message.email:
        print()
        print_email(message.email)


@app.command()
def cancel(
    ids: Ids = None,
    state: Annotated[Literal["queued", "held"] | None, typer.Option(help="Only these.")] = None,
    tenant: Tenant = None,
    journey: Journey = None,
    to: To = None,
    idempotency_key: Key = None,
    since: Since = None,
    until: Until = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """End queued or held messages, so that they are never sent."""
    filters = _filters(ids, tenant, journey, to, idempotency_key, since, until)
    request = messages.CancelMessages.parse(filters | {"state": state, "all": not idempotency_key})
    states = [state] if state else ["queued", "held"]
    with calling() as context:
        act = partial(messages.cancel_messages, context, request)
        _settle(context, filters, states, act, "Cancel them?", dry_run, yes, as_json)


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
    idempotency_key: Key = None,
    since: Since = None,
    until: Until = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Settle messages of which it is unknown whether they were sent."""
    filters = _filters(ids, tenant, journey, to, idempotency_key, since, until)
    more = {"resolution": resolution, "all": not idempotency_key}
    request = messages.ResolveMessages.parse(filters | more)
    with calling() as context:
        act = partial(messages.resolve_messages, context, request)
        question = f"Resolve them as {resolution}?"
        _settle(context, filters, ["unknown"], act, question, dry_run, yes, as_json)


def _filters(ids: list[str] | None, *others: object) -> dict[str, Any]:
    names = ("tenant", "journey", "to", "idempotency_key", "since", "until")
    return {"ids": ids or None} | dict(zip(names, others, strict=True))


def _settle(
    context: Context,
    filters: dict[str, Any],
    states: Sequence[str],
    act: Callable[[], MessagesCanceled | MessagesResolved],
    question: str,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Messages that are named need no question, but all of them must be in one of the states."""
    requests = (messages.CountMessages.parse(filters | {"state": state}) for state in states)
    matching = sum(messages.count_messages(context, request).count for request in requests)
    ids, wanted = filters["ids"], " or ".join(states)
    note(f"{matching} messages are {wanted}.")
    if matching and not dry_run:
        confirm(question, assume_yes=yes or bool(ids))
        print_outcome(outcome := act(), as_json=as_json)
        if isinstance(outcome, MessagesResolved) and outcome.not_resent:
            raise SendtrailError(outcome.not_resent)
        matching = outcome.changed
    elif as_json:
        print_json({"matching": matching, "changed": 0})
    if ids and (left_out := len(set(ids)) - matching):
        raise SendtrailError(f"{left_out} of those are not {wanted}. `messages show` says more.")
