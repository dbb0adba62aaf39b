import io
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Literal

import typer

from sendtrail.cli.calling import calling, print_pages
from sendtrail.cli.jobs import run_to_end
from sendtrail.cli.options import DryRun, Json, Limit, Since, Subject, Tags, Tenant, Until, Yes
from sendtrail.cli.output import confirm, note, plain, print_columns, print_json, progress
from sendtrail.domain.archive.export import write_csv, write_json_lines
from sendtrail.domain.archive.model import EventWithBody
from sendtrail.infra.encoding import as_dict
from sendtrail.operations import erasure, events
from sendtrail.operations.caller import Context
from sendtrail.operations.paging import all_rows

app = typer.Typer()

Search = Annotated[
    str | None,
    typer.Argument(help="An address, its start or domain, an id, or an idempotency key."),
]
Type = Annotated[str | None, typer.Option("--type", help="Such as email.bounced.")]
EmailId = Annotated[str | None, typer.Option(help="Only this email's.")]

_ERASED = (
    "Deleted {events_removed:,} events and {messages:,} messages, and took the address out of "
    "{events_redacted:,} events that others share."
)
_WHAT_REMAINS = (
    "What remains: the events on Kafka's topics, until their retention ends; the deleted rows in "
    "Postgres's files, until their space is used again, and in its write-ahead log (WAL); backups "
    "and WAL archives; what tenants have read; and what Resend holds."
)


@app.command("list")
def list_(
    search: Search = None,
    tenant: Tenant = None,
    type: Type = None,
    tags: Tags = None,
    subject: Subject = "",
    email_id: EmailId = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """List archived events, the last received first."""
    request = _listing(locals())
    columns = ["received_at", "event_id", "type", "tenant", "recipients", "subject"]
    with calling() as context:
        empty = "No event matches."
        print_pages(events.list_events, context, request, columns, limit, as_json, empty)


@app.command()
def export(
    search: Search = None,
    format: Annotated[
        Literal["jsonl", "csv"],
        typer.Option(case_sensitive=False, help="Only jsonl has the bodies."),
    ] = "jsonl",
    tenant: Tenant = None,
    type: Type = None,
    tags: Tags = None,
    subject: Subject = "",
    email_id: EmailId = None,
    since: Since = None,
    until: Until = None,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --format jsonl.")] = False,
) -> None:
    """Write archived events to standard output, oldest first."""
    request = _listing(locals())
    with calling() as context, progress("Events", None) as advance:
        found = _counted(all_rows(events.export_events, context, request), advance)
        if as_json or format == "jsonl":
            write_json_lines(found, sys.stdout.buffer)
        else:
            # With the mark, by which Excel knows UTF-8.
            text = io.TextIOWrapper(sys.stdout.buffer, "utf-8-sig", newline="")
            write_csv(found, text)
            text.detach()


@app.command()
def show(
    event_id: Annotated[str, typer.Argument(help="The webhook's svix-id.")],
    raw: Annotated[bool, typer.Option("--raw", help="Write only the body, byte for byte.")] = False,
    as_json: Json = False,
) -> None:
    """Show one archived event with its body."""
    with calling() as context:
        event = events.get_event(context, events.EventId.parse({"id": event_id}))
    body = event.raw_body() or b""
    if raw:
        sys.stdout.buffer.write(body)
    elif as_json:
        print_json(event)
    else:
        print_columns([item for item in as_dict(event).items() if not item[0].startswith("body")])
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
    request = erasure.StartErasure.parse({"address": address})
    with calling() as context:
        if dry_run or not yes:  # The job counts too, so without a question one reading will do.
            result = _count(context, request.address)
            note(
                "{events_found:,} events and {messages_found:,} messages name it.".format(**result)
            )
        if not dry_run:
            confirm("Erase them? That cannot be undone.", assume_yes=yes)
            result = run_to_end(
                context, erasure.start_erasure(context, request).job, "Erasing"
            ).result
            note(_ERASED.format(**result))
            note(_WHAT_REMAINS)
    if as_json:
        print_json(result)


def _listing(parameters: dict[str, object]) -> events.ListEvents:
    filters = events.ListEvents.model_fields.keys() - {"limit"}
    return events.ListEvents.parse({name: parameters.get(name) for name in filters})


def _count(context: Context, address: str) -> dict[str, int]:
    found, after = Counter[str](), None
    with progress("Reading the whole archive", None) as advance:
        while after or not found:
            request = erasure.CountErasure(address=address, after=after)
            part = erasure.count_erasure(context, request)
            found.update(events_found=part.events_found, messages_found=part.messages_found)
            advance(part.events_read, total=part.events_stored)
            after = part.next
    return found


def _counted(
    rows: Iterable[EventWithBody], advance: Callable[[int], None]
) -> Iterator[EventWithBody]:
    for number, row in enumerate(rows, 1):
        if number % 1000 == 0:
            advance(1000)
        yield row
