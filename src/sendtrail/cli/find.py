from dataclasses import asdict
from typing import Annotated

import typer

from sendtrail.cli.connecting import connected
from sendtrail.cli.options import Json, Since, Subject, Tenant, Until
from sendtrail.cli.output import note, plain, print_columns, print_json, print_table
from sendtrail.domain.archive.queries import Filter, find_event
from sendtrail.errors import SendtrailError
from sendtrail.operations.search import resolve
from sendtrail.operations.timeline import History, Timeline, history, timeline


def find(
    search: Annotated[
        str,
        typer.Argument(help="An address, an email, event or message id, or an idempotency key."),
    ],
    subject: Subject = "",
    tenant: Tenant = None,
    since: Since = None,
    until: Until = None,
    as_json: Json = False,
) -> None:
    """Say what happened to an email, or to the mail for an address. Filters narrow the latter."""
    with connected() as (db, _):
        answers: list[History | Timeline | None] = []
        for hit in resolve(db, search):
            if hit.kind == "address":
                answers.append(history(db, Filter(tenant, None, {}, since, until, hit.id), subject))
            elif hit.kind == "message":
                answers.append(timeline(db, message_id=hit.id))
            elif hit.kind == "email":
                answers.append(timeline(db, email_id=hit.id))
            elif email_id := (find_event(db, hit.id) or {}).get("email_id"):
                answers.append(timeline(db, email_id=email_id))
            else:
                raise SendtrailError("That event is of no email. `events show` shows it.")
    if not any(answers):
        raise SendtrailError(f"Nothing has the id or key {plain(search)}.")
    for answer in filter(None, answers):
        if as_json:
            print_json(asdict(answer))
        elif isinstance(answer, History):
            _print_history(answer)
        else:
            _print_timeline(answer)


def _print_history(found: "History") -> None:
    if cause := found.suppression:
        print(f"Suppressed since {plain(cause['since'])}: {plain(cause['reason'])}.\n")
    if found.mail:
        rows = [asdict(m) | {"id": m.email_id or m.message_id or m.event_id} for m in found.mail]
        print_table(rows, ["at", "outcome", "reason", "tenant", "id", "subject"])
    else:
        print(f"No mail for {plain(found.address)} matches.")
    if found.older_than:
        note(f"There is more. Add --until {found.older_than.isoformat()}")
    until = found.completeness.complete_until
    note(
        f"The archive is proven complete up to {plain(until)}."
        if until
        else "Not checked against Resend."
    )


def _print_timeline(found: "Timeline") -> None:
    facts = [("subject", found.subject), ("from", found.sender), ("tenant", found.tenant)]
    ids = [("email", found.email_id), ("message", found.message and found.message["id"])]
    print_columns([*facts, *ids, *found.outcomes.items()])
    print()
    rows = [asdict(entry) | {"detail": entry.detail or entry.link} for entry in found.entries]
    print_table(rows, ["at", "what", "recipients", "event_id", "detail"])
    for gap in found.gaps:
        print(f"A gap is open for {plain([gap['recipient'], gap['kind'], gap['diagnosis']])}.")
    print()
