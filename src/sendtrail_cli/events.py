import base64
import sys
from functools import partial
from typing import Annotated, Any

import typer

from sendtrail.errors import SendtrailError
from sendtrail_cli.connecting import connected
from sendtrail_cli.options import Json, Limit, Since, Tenant, Until
from sendtrail_cli.output import plain, print_columns, print_json, print_listing

app = typer.Typer(help="Look into the archive.", no_args_is_help=True)


@app.command("list")
def list_(
    tenant: Tenant = None,
    event_type: Annotated[str | None, typer.Option("--type", help="Such as email.bounced.")] = None,
    email_id: Annotated[str | None, typer.Option(help="Only this email's.")] = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """List archived events, the last received first."""
    from sendtrail_archiver.store import list_events

    with connected() as (db, _):
        fetch = partial(
            list_events,
            db,
            tenant=tenant,
            event_type=event_type,
            email_id=email_id,
            since=since,
            until=until,
        )
        columns = ["received_at", "event_id", "type", "tenant", "recipients"]
        print_listing(fetch, columns, limit=limit, as_json=as_json, empty="No event matches.")


@app.command()
def show(
    event_id: Annotated[str, typer.Argument(help="The webhook's svix-id.")],
    raw: Annotated[bool, typer.Option("--raw", help="Write only the body, byte for byte.")] = False,
    as_json: Json = False,
) -> None:
    """Show one archived event with its body."""
    from sendtrail_archiver.store import find_event

    with connected() as (db, _):
        event = find_event(db, event_id.strip())
    if not event:
        raise SendtrailError(f"The archive has no event {plain(event_id)}.")
    body = event.pop("body")
    if raw:
        sys.stdout.buffer.write(body)
    elif as_json:
        print_json(event | _body_as_json(body))
    else:
        print_columns(list(event.items()))
        lines = body.decode(errors="backslashreplace").splitlines()
        print("", *(line and plain(line) for line in lines), sep="\n")


def _body_as_json(body: bytes) -> dict[str, Any]:
    try:
        return {"body": body.decode()}
    except UnicodeDecodeError:
        return {"body": None, "body_base64": base64.b64encode(body).decode()}
