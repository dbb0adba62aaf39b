import io
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from datetime import datetime
from typing import Annotated, Any, Literal

import typer

from sendtrail.cli.connecting import connected
from sendtrail.cli.options import DryRun, Json, Limit, Since, Subject, Tags, Tenant, Until, Yes
from sendtrail.cli.output import (
    confirm,
    note,
    plain,
    print_columns,
    print_json,
    print_listing,
    progress,
)
from sendtrail.domain.archive.export import body_as_json, write_csv, write_json_lines
from sendtrail.domain.archive.queries import Filter, find_event
from sendtrail.errors import SendtrailError
from sendtrail.infra.database import Database
from sendtrail.operations import erasure
from sendtrail.operations.search import find_events, full_type, narrowed_to, parse_tags

app = typer.Typer()

Search = Annotated[
    str | None,
    typer.Argument(help="An address, an email, event or message id, or an idempotency key."),
]
Type = Annotated[str | None, typer.Option("--type", help="Such as email.bounced.")]
EmailId = Annotated[str | None, typer.Option(help="Only this email's.")]

_WHAT_REMAINS = (
    "What remains: the events on Kafka's topics, until their retention ends; the deleted rows in "
    "Postgres's files, until their space is used again, and in its write-ahead log (WAL); backups "
    "and WAL archives; what tenants have read; and what Resend holds."
)


@app.command("list")
def list_(
    search: Search = None,
    tenant: Tenant = None,
    event_type: Type = None,
    tags: Tags = None,
    subject: Subject = "",
    email_id: EmailId = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """List archived events, the last received first."""
    with connected() as (db, _):
        chosen = _filter(db, search, tenant, event_type, tags, email_id, since, until)

        def fetch(most: int | None) -> Iterator[dict[str, Any]]:
            for event in find_events(db, most, chosen, subject):
                del event["body"]
                yield event

        columns = ["received_at", "event_id", "type", "tenant", "recipients", "subject"]
        print_listing(fetch, columns, limit=limit, as_json=as_json, empty="No event matches.")


@app.command()
def export(
    search: Search = None,
    format: Annotated[
        Literal["jsonl", "csv"],
        typer.Option(case_sensitive=False, help="Only jsonl has the bodies."),
    ] = "jsonl",
    tenant: Tenant = None,
    event_type: Type = None,
    tags: Tags = None,
    subject: Subject = "",
    email_id: EmailId = None,
    since: Since = None,
    until: Until = None,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --format jsonl.")] = False,
) -> None:
    """Write archived events to standard output, oldest first."""
    with connected() as (db, _), progress("Events", None) as advance:
        chosen = _filter(db, search, tenant, event_type, tags, email_id, since, until)
        events = _counted(find_events(db, None, chosen, subject, oldest_first=True), advance)
        if as_json or format == "jsonl":
            write_json_lines(events, sys.stdout.buffer)
        else:
            # With the mark, by which Excel knows UTF-8.
            text = io.TextIOWrapper(sys.stdout.buffer, "utf-8-sig", newline="")
            write_csv(events, text)
            text.detach()


@app.command()
def show(
    event_id: Annotated[str, typer.Argument(help="The webhook's svix-id.")],
    raw: Annotated[bool, typer.Option("--raw", help="Write only the body, byte for byte.")] = False,
    as_json: Json = False,
) -> None:
    """Show one archived event with its body."""
    with connected() as (db, _):
        event = find_event(db, event_id.strip())
    if not event:
        raise SendtrailError(f"The archive has no event {plain(event_id)}.")
    body = event.pop("body")
    if raw:
        sys.stdout.buffer.write(body)
    elif as_json:
        print_json(event | body_as_json(body))
    else:
        print_columns(list(event.items()))
        lines = body.decode(errors="backslashreplace").splitlines()
        print("", *(line and plain(line) for line in lines), sep="\n")


@app.command()
def erase(
    address: str,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Remove a person from the archive, the gap state and the message log, for good."""
    with connected() as (db, _):
        with progress("Reading the whole archive", None):
            plan = erasure.plan_erasure(db, address)
        result = {"events_found": len(plan.event_ids), "messages_found": plan.messages}
        note("{events_found} events and {messages_found} messages name it.".format_map(result))
        if not dry_run:
            confirm("Erase them? That cannot be undone.", assume_yes=yes)
            with progress("Erasing", None):
                result |= asdict(erased := erasure.erase(db, plan))
            note(
                "Events removed: {events_removed}. Redacted: {events_redacted}.".format_map(result)
            )
            if erased.messages_in_flight:
                note("Mail to it was on its way to Resend. Run this again once that is settled.")
            note(_WHAT_REMAINS)
    if as_json:
        print_json(result)


def _filter(
    db: "Database",
    search: str | None,
    tenant: str | None,
    event_type: str | None,
    tags: list[str] | None,
    email_id: str | None,
    since: datetime | None,
    until: datetime | None,
) -> "Filter":

    email_ids = None if email_id is None else [email_id]
    chosen = Filter(
        tenant, full_type(event_type), parse_tags(tags or []), since, until, email_ids=email_ids
    )
    return chosen if search is None else narrowed_to(db, chosen, search)


def _counted(
    rows: Iterable[dict[str, Any]], advance: Callable[[int], None]
) -> Iterator[dict[str, Any]]:
    for number, row in enumerate(rows, 1):
        if number % 1000 == 0:
            advance(1000)
        yield row
